"""Links an optimizer to the reducers that reduce its parameters, and tracks which rounds its steps have consumed."""

from __future__ import annotations

import contextlib
import weakref

from torch import Tensor
from torch.optim import Optimizer

from ringfuse.torch._backward import uncompiled
from ringfuse.torch._buckets import Groups, ParameterEntry
from ringfuse.torch._context import context
from ringfuse.torch._gradient_reducer import GradientReducer
from ringfuse.torch._model_check import check_unsharded
from ringfuse.torch._optimizer_state import parameters_of
from ringfuse.torch._process_sets import id_of
from ringfuse.torch._reduction import Reduction, Sum


def default_names(optimizer: Optimizer) -> dict[Tensor, str]:
    return {
        parameter: f"allreduce.noname.{number}.{index}"
        for number, group in enumerate(optimizer.param_groups)
        for index, parameter in enumerate(group["params"])
    }


class OptimizerGradients:
    def __init__(
        self,
        optimizer: Optimizer,
        names: dict[Tensor, str],
        entries: list[ParameterEntry],
        reduction: Reduction,
        passes: int,
        groups: Groups,
        sparse_as_dense: bool,
    ) -> None:
        name = context().next_optimizer(id_of(reduction.process_set))
        self.reducer = GradientReducer(name, reduction, passes, groups, sparse_as_dense, self.find_parameters)
        self.optimizer = weakref.ref(optimizer)  # Without a cycle, all ranks free an optimizer at the same point.
        self._names = names
        self._known = {id(entry.parameter): entry.parameter for entry in entries}
        self._consumed: dict[GradientReducer, int] = {}
        self._synchronized: dict[GradientReducer, int] = {}
        self._steps = 0
        self._progress_at_join = 0
        self.reducer.add(entries)
        all_optimizers.add(self)

    def find_parameters(self) -> None:
        """Programs add parameters with `add_param_group`, and also by appending to a group."""
        optimizer = self.optimizer()
        if optimizer is None or self._known.keys() >= set(map(id, parameters_of(optimizer))):
            return
        added = [
            ParameterEntry(self._names.setdefault(parameter, name), parameter)
            for parameter, name in default_names(optimizer).items()
            if id(parameter) not in self._known
        ]
        check_unsharded(added)
        self._known.update((id(entry.parameter), entry.parameter) for entry in added)
        self.reducer.add(added)

    def entries(self) -> list[ParameterEntry]:
        """The parameters of the next step, in the same order on all ranks."""
        entries = (entry for reducer in self._reducers_for_step() for entry in reducer.entries)
        return [entry for entry in entries if id(entry.parameter) in self._known]

    def ensure_reduced(self) -> None:
        for reducer in self._reducers():
            reducer.ensure_reduced(self._is_consumed(reducer, self._consumed))

    def synchronize(self) -> None:
        # A second call means that a step was skipped, and the gradients may have been written by hand since.
        for reducer in self._reducers():
            reducer.ensure_reduced(
                self._is_consumed(reducer, self._consumed) or self._is_consumed(reducer, self._synchronized)
            )
            self._synchronized[reducer] = reducer.rounds

    def enter_no_sync(self) -> contextlib.ExitStack:
        """Returns the context manager that ends it."""
        with contextlib.ExitStack() as entered:
            for reducer in self._reducers():
                reducer.enter_no_sync()
                entered.callback(uncompiled(reducer.exit_no_sync))
            return entered.pop_all()

    def prepare_step(self, skips_synchronize: bool) -> None:
        reducers = self._reducers_for_step()
        for reducer in reducers:
            if not skips_synchronize:
                # As in Horovod, what a rank has added since `synchronize` is averaged. A sum cannot be taken again.
                is_repeated = self._synchronized.get(reducer) == reducer.rounds and reducer.reduction.op != Sum
                reducer.ensure_reduced(is_repeated or self._is_consumed(reducer, self._consumed), is_late=True)
            elif reducer.is_pending():
                reducer.ensure_reduced(is_stale=False, is_late=True)
        for reducer in reducers:
            reducer.prepare_step()
            self._consumed[reducer] = reducer.rounds

    def record_step(self) -> None:
        self._steps += 1
        for reducer in self._consumed:
            reducer.record_step()

    def discard(self) -> None:
        """Called before `zero_grad`. A reducer that also has other parameters keeps its state."""
        for reducer in self._reducers():
            if reducer is self.reducer or all(id(entry.parameter) in self._known for entry in reducer.entries):
                reducer.discard()
            self._consumed[reducer] = reducer.rounds

    def take_progress(self) -> int:
        """The number of steps and rounds since the last call."""
        before, self._progress_at_join = self._progress_at_join, self._steps + self.reducer.rounds
        return self._progress_at_join - before

    def _reducers(self) -> list[GradientReducer]:
        """The reducers that reduce the optimizer's parameters."""
        self.find_parameters()
        found = self.reducer.with_successors()
        found = {each for each in found if any(id(entry.parameter) in self._known for entry in each.entries)}
        return sorted(found, key=lambda reducer: reducer.name)

    def _reducers_for_step(self) -> list[GradientReducer]:
        reducers, own = self._reducers(), self.reducer.reduction
        if any((each.reduction.op, each.reduction.process_set) != (own.op, own.process_set) for each in reducers):
            raise ValueError(
                "a newer DistributedOptimizer has some of this one's parameters, with another op or process_set, "
                "but a parameter has only one gradient. Give both the same"
            )
        return reducers

    @staticmethod
    def _is_consumed(reducer: GradientReducer, uses: dict[GradientReducer, int]) -> bool:
        return uses.get(reducer, 0) == reducer.rounds


all_optimizers: weakref.WeakSet[OptimizerGradients] = weakref.WeakSet()

"""Links an optimizer to the exchanges that reduce its parameters, and tracks which rounds its steps have consumed."""

from __future__ import annotations

import weakref

from torch import Tensor
from torch.optim import Optimizer

from ringfuse.torch._buckets import Groups, ParameterEntry
from ringfuse.torch._context import context
from ringfuse.torch._gradient_exchange import GradientExchange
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
        self.exchange = GradientExchange(name, reduction, passes, groups, sparse_as_dense, self.find_parameters)
        self.optimizer = weakref.ref(optimizer)  # Without a cycle, all ranks free an optimizer at the same point.
        self._names = names
        self._known = {id(entry.parameter): entry.parameter for entry in entries}
        self._consumed: dict[GradientExchange, int] = {}
        self._synchronized: dict[GradientExchange, int] = {}
        self._steps = 0
        self._progress_at_join = 0
        self.exchange.add(entries)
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
        self.exchange.add(added)

    def ensure_reduced(self) -> None:
        for exchange in self._exchanges():
            exchange.ensure_reduced(self._is_consumed(exchange, self._consumed))

    def synchronize(self) -> None:
        # A second call means that a step was skipped, and the gradients may have been written by hand since.
        for exchange in self._exchanges():
            exchange.ensure_reduced(
                self._is_consumed(exchange, self._consumed) or self._is_consumed(exchange, self._synchronized)
            )
            self._synchronized[exchange] = exchange.rounds

    def prepare_step(self, skips_synchronize: bool) -> None:
        exchanges = self._exchanges()
        for exchange in exchanges:
            if (exchange.reduction.op, exchange.reduction.process_set) != (
                self.exchange.reduction.op,
                self.exchange.reduction.process_set,
            ):
                raise ValueError(
                    "a newer DistributedOptimizer has some of this one's parameters, with another op or process_set, "
                    "but a parameter has only one gradient. Give both the same"
                )
        for exchange in exchanges:
            if not skips_synchronize:
                # As in Horovod, what a rank has added since `synchronize` is averaged. A sum cannot be taken again.
                is_repeated = self._synchronized.get(exchange) == exchange.rounds and exchange.reduction.op != Sum
                exchange.ensure_reduced(is_repeated or self._is_consumed(exchange, self._consumed), is_late=True)
            elif exchange.is_pending():
                exchange.ensure_reduced(is_stale=False, is_late=True)
        for exchange in exchanges:
            exchange.prepare_step()
            self._consumed[exchange] = exchange.rounds

    def record_step(self) -> None:
        self._steps += 1
        for exchange in self._consumed:
            exchange.record_step()

    def discard(self) -> None:
        """Called before `zero_grad`. An exchange that also has other parameters keeps its state."""
        for exchange in self._exchanges():
            if exchange is self.exchange or all(id(entry.parameter) in self._known for entry in exchange.entries):
                exchange.discard()
            self._consumed[exchange] = exchange.rounds

    def take_progress(self) -> int:
        """The number of steps and rounds since the last call."""
        before, self._progress_at_join = self._progress_at_join, self._steps + self.exchange.rounds
        return self._progress_at_join - before

    def _exchanges(self) -> list[GradientExchange]:
        """The exchanges that reduce the optimizer's parameters."""
        self.find_parameters()
        found = self.exchange.with_successors()
        found = {each for each in found if any(id(entry.parameter) in self._known for entry in each.entries)}
        return sorted(found, key=lambda exchange: exchange.name)

    @staticmethod
    def _is_consumed(exchange: GradientExchange, uses: dict[GradientExchange, int]) -> bool:
        return uses.get(exchange, 0) == exchange.rounds


all_optimizers: weakref.WeakSet[OptimizerGradients] = weakref.WeakSet()

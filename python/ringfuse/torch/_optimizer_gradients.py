"""An optimizer's side of the exchange: which parameters it has, and which rounds its steps have used up."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from torch import Tensor
from torch.optim import Optimizer

from ringfuse.errors import UnsupportedError
from ringfuse.torch._gradient_exchange import GradientExchange
from ringfuse.torch._gradient_plan import Groups, Slot
from ringfuse.torch._job import job
from ringfuse.torch._optimizer_state import parameters_of
from ringfuse.torch._process_sets import id_of
from ringfuse.torch._reduction import Reduction, Sum


def default_names(optimizer: Optimizer) -> dict[Tensor, str]:
    return {
        parameter: f"allreduce.noname.{number}.{place}"
        for number, group in enumerate(optimizer.param_groups)
        for place, parameter in enumerate(group["params"])
    }


def require_replicas(slots: Sequence[Slot]) -> None:
    for slot in slots:
        is_dtensor = any(kind.__name__ == "DTensor" for kind in type(slot.parameter).__mro__)
        if is_dtensor or any(getattr(slot.parameter, mark, False) for mark in ("_is_flat_param", "_fsdp_flattened")):
            raise UnsupportedError(
                f"the parameter {slot.name!r} is {'a DTensor' if is_dtensor else 'sharded by FSDP'}, but "
                "DistributedOptimizer needs a plain copy on each rank. FSDP and tensor parallelism reduce their own "
                "gradients: give such parameters to a plain optimizer"
            )


class OptimizerGradients:
    def __init__(
        self,
        optimizer: Optimizer,
        names: dict[Tensor, str],
        slots: list[Slot],
        how: Reduction,
        passes: int,
        groups: Groups,
        sparse_as_dense: bool,
    ) -> None:
        name = job().next_optimizer(id_of(how.process_set))
        self.exchange = GradientExchange(name, how, passes, groups, sparse_as_dense, self.find_parameters)
        self.optimizer = weakref.ref(optimizer)  # Without a cycle, all ranks free an optimizer at the same point.
        self._names = names
        self._known = {id(slot.parameter): slot.parameter for slot in slots}
        self._used: dict[GradientExchange, int] = {}
        self._synchronized: dict[GradientExchange, int] = {}
        self._steps = 0
        self._progress_at_join = 0
        self.exchange.add(slots)
        all_optimizers.add(self)

    def find_parameters(self) -> None:
        """Programs add parameters with `add_param_group`, and also by appending to a group."""
        optimizer = self.optimizer()
        if optimizer is None or self._known.keys() >= set(map(id, parameters_of(optimizer))):
            return
        added = [
            Slot(self._names.setdefault(parameter, name), parameter)
            for parameter, name in default_names(optimizer).items()
            if id(parameter) not in self._known
        ]
        require_replicas(added)
        self._known.update((id(slot.parameter), slot.parameter) for slot in added)
        self.exchange.add(added)

    def settle(self) -> None:
        for exchange in self._exchanges():
            exchange.settle(self._is_used_up(exchange, self._used))

    def synchronize(self) -> None:
        # After a second call, a step was left out, and the gradients may have been written by hand since.
        for exchange in self._exchanges():
            exchange.settle(self._is_used_up(exchange, self._used) or self._is_used_up(exchange, self._synchronized))
            self._synchronized[exchange] = exchange.rounds

    def prepare_step(self, skips_synchronize: bool) -> None:
        exchanges = self._exchanges()
        for exchange in exchanges:
            if (exchange.how.op, exchange.how.process_set) != (self.exchange.how.op, self.exchange.how.process_set):
                raise ValueError(
                    "a newer DistributedOptimizer has some of this one's parameters, with another op or process_set, "
                    "but a parameter has only one gradient. Give both the same"
                )
        for exchange in exchanges:
            if not skips_synchronize:
                # As in Horovod, what a rank has added since `synchronize` is averaged. A sum cannot be taken again.
                is_repeated = self._synchronized.get(exchange) == exchange.rounds and exchange.how.op != Sum
                exchange.settle(is_repeated or self._is_used_up(exchange, self._used), is_late=True)
            elif exchange.is_pending():
                exchange.settle(is_stale=False, is_late=True)
        for exchange in exchanges:
            exchange.prepare_step()
            self._used[exchange] = exchange.rounds

    def note_step(self) -> None:
        self._steps += 1
        for exchange in self._used:
            exchange.note_step()

    def discard(self) -> None:
        """Before `zero_grad`. An exchange that has other parameters too goes on with those."""
        for exchange in self._exchanges():
            if exchange is self.exchange or all(id(slot.parameter) in self._known for slot in exchange.slots):
                exchange.discard()
            self._used[exchange] = exchange.rounds

    def take_progress(self) -> int:
        """Steps and rounds since the last call."""
        before, self._progress_at_join = self._progress_at_join, self._steps + self.exchange.rounds
        return self._progress_at_join - before

    def _exchanges(self) -> list[GradientExchange]:
        """Those that reduce the optimizer's parameters."""
        self.find_parameters()
        found = self.exchange.with_successors()
        found = {each for each in found if any(id(slot.parameter) in self._known for slot in each.slots)}
        return sorted(found, key=lambda exchange: exchange.name)

    @staticmethod
    def _is_used_up(exchange: GradientExchange, uses: dict[GradientExchange, int]) -> bool:
        return uses.get(exchange, 0) == exchange.rounds


all_optimizers: weakref.WeakSet[OptimizerGradients] = weakref.WeakSet()

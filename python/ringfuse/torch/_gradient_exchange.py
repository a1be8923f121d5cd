"""Reduces an optimizer's gradients in place, bucket by bucket, while backward goes on.

A round reduces them all once. It ends with the backward pass that completes it, so whatever reads gradients next
(clipping, a GradScaler) sees the same values on every rank. A census travels with each round, and says on how many
ranks each gradient was dense, and on how many sparse.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from ringfuse.errors import MismatchError
from ringfuse.torch import _settings, _submit
from ringfuse.torch._asynchronous import sparse_allreduce_async
from ringfuse.torch._backward import AfterBackward, accumulator_of, thawed
from ringfuse.torch._gradient_plan import Bucket, Groups, Slot, plan_buckets
from ringfuse.torch._handles import merged, synchronize
from ringfuse.torch._process_sets import size_of
from ringfuse.torch._reduction import Reduction, Sum

# A census entry has three counters of this many bits: dense gradients, sparse ones, and their sparse dimensions.
_BITS = 20
_MASK = (1 << _BITS) - 1


def _census_entry(gradient: Tensor | None) -> int:
    if gradient is None:
        return 0
    return 1 << _BITS | gradient.sparse_dim() << 2 * _BITS if gradient.is_sparse else 1


def _no_entries(parameter: Tensor, sparse_dimensions: int) -> Tensor:
    indices = torch.empty((sparse_dimensions, 0), dtype=torch.int64, device=parameter.device)
    values = parameter.new_empty((0, *parameter.shape[sparse_dimensions:]))
    return torch.sparse_coo_tensor(indices, values, parameter.shape, check_invariants=False)


class GradientExchange:
    def __init__(
        self, name: str, slots: list[Slot], how: Reduction, passes: int, groups: Groups, sparse_as_dense: bool
    ) -> None:
        """`slots` are in the model's order, and `name` tells the exchange from the job's others."""
        self.passes = passes
        self._name = name
        self._slots = slots
        self._how = how._replace(travels_alone=True)
        self._groups = groups
        self._sparse_as_dense = sparse_as_dense
        self._bucket_bytes = _settings.fusion_bytes()
        self._buckets: list[Bucket] = []
        self._hooks: dict[Slot, list[Any]] = {}
        self._follows_backward = True
        self._waits_in_backward = _settings.waits_in_backward()
        self._lock = threading.Lock()  # Autograd has a thread for each device.
        self._round = 0  # Since the last step. It is in every name, so ranks that count differently get an error.
        self._census: int | None = None
        self._is_due = False
        self._results: list[
            Tensor | None
        ] = []  # Each slot's gradient as the last round left it, until the next begins.
        for other in self._rivals():
            other._stop_following()
        _exchanges.add(self)
        self._follow_all()
        self.replan()

    def add(self, slots: Iterable[Slot]) -> None:
        """The next round finds that they have gradients, and gives them buckets."""
        self._slots.extend(slots)
        self._follow_all()

    def replan(self) -> None:
        self._plan([slot for slot in self._slots if slot.parameter.requires_grad])

    def settle(self) -> None:
        """Makes the gradients the same on all ranks, unless they are."""
        # A gradient that was assigned since may be this rank's own. Averaging it again does no harm, but summing would.
        if not self._results or (self._how.op != Sum and len(self._kept_results()) < len(self._slots)):
            self.reduce()

    def reduce(self) -> None:
        self._launch_rest()
        self._finish()

    def restart(self) -> None:
        """After a step, and before the gradients are cleared."""
        if any(bucket.handle is not None for bucket in self._buckets):
            self.reduce()  # Backward has failed half-way, and the engine is at work on the gradients.
        self._clear_round()
        self._round = 0
        self._results = []

    def _rivals(self) -> list[GradientExchange]:
        """Other optimizers' exchanges that have some of the same parameters."""
        mine = {id(slot.parameter) for slot in self._slots}
        others = (other for other in _exchanges if other is not self)
        return [other for other in others if any(id(slot.parameter) in mine for slot in other._slots)]

    def _kept_results(self) -> list[Tensor | None]:
        return [result for slot, result in zip(self._slots, self._results) if slot.parameter.grad is result]

    def _plan(self, dense: list[Slot]) -> None:
        self._buckets = plan_buckets(dense[::-1], self._groups, self._bucket_bytes)
        for slot in self._slots:
            slot.bucket = None
        for bucket in self._buckets:
            for slot in bucket.slots:
                slot.bucket = bucket

    def _follow_all(self) -> None:
        for slot in self._slots if self._follows_backward else ():
            if slot not in self._hooks and slot.parameter.is_floating_point():
                self._follow(slot)

    def _follow(self, slot: Slot) -> None:
        with thawed(slot.parameter):
            accumulator = accumulator_of(slot.parameter)
            # The first outlasts a change of the parameter's type or device, but PyTorch 2.0 lacks it.
            register = getattr(slot.parameter, "register_post_accumulate_grad_hook", accumulator.register_hook)
            hooks = [register(_weak_hook(self._on_gradient, weakref.ref(slot)))]
        if self._how.op == Sum:
            hooks.append(accumulator.register_prehook(_weak_hook(self._share_out_sums)))
        self._hooks[slot] = [accumulator, *hooks]

    def _stop_following(self) -> None:
        """A newer optimizer has its parameters. This one may be garbage, which ranks collect at different times."""
        self._follows_backward = False
        for _, *hooks in self._hooks.values():
            for hook in hooks:
                hook.remove()
        self._hooks.clear()

    def _share_out_sums(self) -> None:
        """Gradients that were summed already would count once for each rank in another round."""
        for gradient in self._kept_results() if self._how.op == Sum else ():
            if gradient is not None:
                gradient.detach().div_(size_of(self._how.process_set))
        self._results = []

    def _on_gradient(self, reference: weakref.ref[Slot]) -> None:
        slot = reference()
        assert slot is not None
        with self._lock:
            self._results = []
            slot.passes += 1
            bucket = slot.bucket
            if bucket is not None and bucket.handle is not None:
                raise RuntimeError(
                    f"the gradient of {slot.name!r} was added to while it was being reduced. With a weight that "
                    "several checkpointed segments share, pass use_reentrant=False, or raise backward_passes_per_step"
                )
            if slot.passes != self.passes:
                return
            if self._waits_in_backward:
                self._is_due = True
                _after_backward.request()
            if bucket is not None:
                bucket.ready += 1
                if bucket.ready == len(bucket.slots):
                    self._launch(bucket)

    def _name_of(self, subject: str) -> str:
        return f"{self._name}.round{self._round}.{subject}"

    def _dense_part(self, slot: Slot) -> Tensor:
        gradient = slot.parameter.grad
        if gradient is not None and not gradient.is_sparse:
            slot.dense = gradient
        else:
            slot.dense = torch.zeros_like(slot.parameter)
            if gradient is not None and self._sparse_as_dense:
                slot.dense.add_(gradient.detach())
        return slot.dense

    def _launch(self, bucket: Bucket) -> None:
        first, last = bucket.slots[0].name, bucket.slots[-1].name
        name = self._name_of(f"gradients from {first} to {last}" if first != last else f"gradient of {first}")
        bucket.handle = _submit.all_reduce_group(list(map(self._dense_part, bucket.slots)), name, self._how, True)

    def _launch_rest(self) -> None:
        self._share_out_sums()
        for other in () if self._follows_backward or self._how.op != Sum else self._rivals():
            other._share_out_sums()
        for bucket in self._buckets:
            if bucket.handle is None:
                self._launch(bucket)
        entries = torch.tensor([_census_entry(slot.parameter.grad) for slot in self._slots], device="cpu")
        how = Reduction(Sum, process_set=self._how.process_set)
        self._census = _submit.all_reduce(entries, self._name_of("census"), how, True)

    def _finish(self) -> None:
        handles = [handle for handle in (*(bucket.handle for bucket in self._buckets), self._census) if handle]
        try:
            census = synchronize(merged(handles))[-1].tolist()
            self._place_results(census)
        finally:
            self._clear_round()
            self._round += 1
        self._results = [slot.parameter.grad for slot in self._slots]

    def _place_results(self, census: list[int]) -> None:
        """Most gradients were reduced in place. One that no rank has stays None, as it would in one process."""
        moved: set[Slot] = set()
        for slot, entry in zip(self._slots, census):
            if entry == 0 or (entry <= _MASK and slot.bucket is not None and slot.dense is slot.parameter.grad):
                continue
            self._place_unusual(slot, entry)
            if (slot.bucket is not None) != (entry & _MASK > 0 or self._sparse_as_dense):
                moved.add(slot)
        if moved:
            self._plan([slot for slot in self._slots if (slot.bucket is not None) != (slot in moved)])

    def _place_unusual(self, slot: Slot, entry: int) -> None:
        """For a gradient that this rank lacks, that is sparse on some rank, or that has no bucket yet."""
        parameter, own = slot.parameter, slot.parameter.grad
        dense_ranks, sparse_ranks = entry & _MASK, entry >> _BITS & _MASK
        if slot.bucket is None and (dense_ranks or self._sparse_as_dense):
            name = self._name_of(f"gradient of {slot.name}")
            synchronize(_submit.all_reduce(self._dense_part(slot), name, self._how, True))
        if not sparse_ranks:
            parameter.grad = slot.dense
            return
        dimensions = (entry >> 2 * _BITS) // sparse_ranks
        if self._sparse_as_dense:
            assert slot.dense is not None
            parameter.grad = slot.dense if dense_ranks else slot.dense.to_sparse(dimensions)
            return
        sent = own.coalesce() if own is not None and own.is_sparse else _no_entries(parameter, dimensions)
        sparse = sparse_allreduce_async(sent, self._name_of(slot.name), self._how.op, self._how.process_set)()
        parameter.grad = slot.dense.add_(sparse) if dense_ranks and slot.dense is not None else sparse

    def _clear_round(self) -> None:
        self._is_due, self._census = False, None
        for bucket in self._buckets:
            bucket.ready, bucket.handle = 0, None
        for slot in self._slots:
            slot.passes, slot.dense = 0, None


def _weak_hook(method: Any, *arguments: object) -> Callable[..., None]:
    """Autograd must not keep an exchange alive, which would go on reducing after its optimizer has gone."""
    reference = weakref.WeakMethod(method)

    def hook(*_gradients: object) -> None:
        if (bound := reference()) is not None:
            bound(*arguments)

    return hook


def _finish_due_rounds() -> None:
    # All are launched before any is waited for, since another rank may need them in another order.
    due = sorted((exchange for exchange in _exchanges if exchange._is_due), key=lambda exchange: exchange._name)
    for exchange in due:
        exchange._launch_rest()
    try:
        for exchange in due:
            exchange._finish()
    except MismatchError as error:
        raise MismatchError(
            f"{error}. If the ranks run different backward passes, set RINGFUSE_WAIT_IN_STEP=1"
        ) from None


def replan_all() -> None:
    for exchange in list(_exchanges):
        exchange.restart()
        exchange.replan()


_exchanges: weakref.WeakSet[GradientExchange] = weakref.WeakSet()
_after_backward = AfterBackward(_finish_due_rounds)

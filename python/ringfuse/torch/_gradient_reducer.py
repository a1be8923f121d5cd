"""Reduces gradients in place, bucket by bucket.

A round reduces them all once. A census travels with it, and says on how many ranks each gradient was dense, on how
many sparse, and how the ranks came to the round.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ringfuse.errors import MismatchError
from ringfuse.torch import _settings, _submit
from ringfuse.torch._asynchronous import sparse_allreduce_async
from ringfuse.torch._gradient_plan import Bucket, Groups, Slot, plan_buckets
from ringfuse.torch._handles import merged, synchronize
from ringfuse.torch._reduction import Reduction, Sum

# A census entry has three counters of this many bits: dense gradients, sparse ones, and their sparse dimensions.
_BITS = 20
_MASK = (1 << _BITS) - 1


class Census(NamedTuple):
    """Counts of ranks. Each sends 0 or 1, and gets the sums."""

    ranks: int = 1  # Those that have joined send zeros.
    done: int = 0  # They are about to step, and expect no further round.
    late: int = 0  # They reduce only within `step`, so their program has not seen the result.
    idle: int = 0  # They are late, and have run no backward pass.
    changed: int = 0  # Their own gradients have changed unseen.


def _census_entry(gradient: Tensor | None) -> int:
    if gradient is None:
        return 0
    return 1 << _BITS | gradient.sparse_dim() << 2 * _BITS if gradient.is_sparse else 1


def _no_entries(parameter: Tensor, sparse_dimensions: int) -> Tensor:
    indices = torch.empty((sparse_dimensions, 0), dtype=torch.int64, device=parameter.device)
    values = parameter.new_empty((0, *parameter.shape[sparse_dimensions:]))
    return torch.sparse_coo_tensor(indices, values, parameter.shape, check_invariants=False)


def _unlike_passes(census: Census) -> MismatchError:
    return MismatchError(
        f"the ranks have run different backward passes: {census.done} of {census.ranks} called optimizer.step(), "
        "while the others had further gradients to reduce. For a gradient on one rank alone, such as a saliency map, "
        "use torch.autograd.grad. Between the passes of a step, use `.grad` on all ranks or on none. If the ranks "
        "accumulate over unlike numbers of passes, give the largest as backward_passes_per_step"
    )


class GradientReducer:
    def __init__(self, name: str, how: Reduction, groups: Groups, sparse_as_dense: bool) -> None:
        self.slots: list[Slot] = []  # In the model's order.
        self._name = name
        self._how = how._replace(travels_alone=True)
        self._groups = groups
        self._sparse_as_dense = sparse_as_dense
        self._bucket_bytes = _settings.fusion_bytes()
        self._buckets: list[Bucket] = []
        self._census = 0

    def replan(self) -> None:
        self._plan([slot for slot in self.slots if slot.parameter.requires_grad])

    def is_in_flight(self) -> bool:
        return any(bucket.handle is not None for bucket in self._buckets)

    def count_gradient(self, slot: Slot, passes: int) -> bool:
        """Returns whether it has had its `passes`. A bucket starts when all of its gradients have."""
        bucket = slot.bucket
        if bucket is not None and bucket.handle is not None:
            raise RuntimeError(
                f"the gradient of {slot.name!r} was added to while it was being reduced. Raise "
                "backward_passes_per_step, or pass use_reentrant=False if checkpointed segments share the weight"
            )
        slot.passes += 1
        if slot.passes != passes:
            return False
        if bucket is not None:
            bucket.ready += 1
            if bucket.ready == len(bucket.slots):
                self._launch(bucket)
        return True

    def start_round(self, own: Census) -> None:
        self._launch_rest()
        self._census = self._send_census(own, [_census_entry(slot.parameter.grad) for slot in self.slots])

    def finish_round(self) -> Census:
        try:
            census, entries = _split(self._wait(self._census))
            if census.done:
                raise _unlike_passes(census)
            self._place_results(entries)
            return census
        finally:
            self.clear_round()

    def agree_to_step(self) -> None:
        """Meets the other ranks' census, so one that is a backward pass ahead or behind is found before the update."""
        census, _ = _split(synchronize(self._send_census(Census(done=1), [0] * len(self.slots))))
        if census.done < census.ranks:
            try:
                self._launch_rest()  # The others' buckets must end before they can raise too.
                self._wait()
            finally:
                self.clear_round()
            raise _unlike_passes(census)

    def clear_round(self) -> None:
        for bucket in self._buckets:
            bucket.ready, bucket.handle = 0, None
        for slot in self.slots:
            slot.passes, slot.dense = 0, None

    def _plan(self, dense: list[Slot]) -> None:
        self._buckets = plan_buckets(dense[::-1], self._groups, self._bucket_bytes)
        for slot in self.slots:
            slot.bucket = None
        for bucket in self._buckets:
            for slot in bucket.slots:
                slot.bucket = bucket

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
        subject = f"gradients from {first} to {last}" if first != last else f"gradient of {first}"
        gradients = list(map(self._dense_part, bucket.slots))
        bucket.handle = _submit.all_reduce_group(gradients, f"{self._name}.{subject}", self._how, True)

    def _launch_rest(self) -> None:
        for bucket in self._buckets:
            if bucket.handle is None:
                self._launch(bucket)

    def _send_census(self, own: Census, entries: list[int]) -> int:
        counts = torch.tensor([*own, *entries], dtype=torch.int64, device="cpu")
        how = Reduction(Sum, process_set=self._how.process_set)
        return _submit.all_reduce(counts, f"{self._name}.census", how, True)

    def _wait(self, *others: int) -> Tensor:
        """Waits for the buckets and for other handles. Returns the last result."""
        results = synchronize(merged([*(bucket.handle for bucket in self._buckets if bucket.handle), *others]))
        return results[-1] if results else None

    def _place_results(self, entries: list[int]) -> None:
        """Most gradients were reduced in place. One that no rank has stays None, as it would in one process."""
        moved: set[Slot] = set()
        for slot, entry in zip(self.slots, entries):
            if entry == 0 or (entry <= _MASK and slot.bucket is not None and slot.dense is slot.parameter.grad):
                continue
            self._place_unusual(slot, entry)
            if (slot.bucket is not None) != (entry & _MASK > 0 or self._sparse_as_dense):
                moved.add(slot)
        if moved:
            self._plan([slot for slot in self.slots if (slot.bucket is not None) != (slot in moved)])

    def _place_unusual(self, slot: Slot, entry: int) -> None:
        """For a gradient that this rank lacks, that is sparse on some rank, or that has no bucket yet."""
        parameter, own = slot.parameter, slot.parameter.grad
        dense_ranks, sparse_ranks = entry & _MASK, entry >> _BITS & _MASK
        if slot.bucket is None and (dense_ranks or self._sparse_as_dense):
            name = f"{self._name}.gradient of {slot.name}"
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
        sparse = sparse_allreduce_async(sent, f"{self._name}.{slot.name}", self._how.op, self._how.process_set)()
        sparse = sparse.coalesce()  # A GPU adds repeated indices in any order, and the replicas would round apart.
        parameter.grad = slot.dense.add_(sparse) if dense_ranks and slot.dense is not None else sparse


def _split(counts: Tensor) -> tuple[Census, list[int]]:
    numbers, length = counts.tolist(), len(Census._fields)
    return Census(*numbers[:length]), numbers[length:]

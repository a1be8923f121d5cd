"""Reduces gradients in place, bucket by bucket.

A round reduces them all once. A small all-reduce of status counters goes with it. It tells on how many ranks each
gradient was dense or sparse, and in which state the ranks entered the round.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ringfuse.errors import MismatchError
from ringfuse.torch import _settings, _submit
from ringfuse.torch._asynchronous import sparse_allreduce_async
from ringfuse.torch._buckets import Bucket, Groups, ParameterEntry, plan_buckets
from ringfuse.torch._handles import merge_handles, synchronize
from ringfuse.torch._reduction import Reduction, Sum

# A gradient's usage packs three counters of this many bits: dense gradients, sparse ones, and their sparse dimensions.
_BITS = 20
_MASK = (1 << _BITS) - 1


class RankCounts(NamedTuple):
    """How many ranks are in each state. Each rank sends 0 or 1, and gets the sums."""

    ranks: int = 1  # All but those that have joined, which send zeros.
    at_step: int = 0  # About to step, and expecting no further round.
    reduced_in_step: int = 0  # Reducing only within `step`, so their program has not seen the result.
    had_no_backward: int = 0  # Reducing within `step`, without having run a backward pass.
    changed_early: int = 0  # Their unreduced gradients were changed through another tensor.


def _encode_usage(gradient: Tensor | None) -> int:
    if gradient is None:
        return 0
    return 1 << _BITS | gradient.sparse_dim() << 2 * _BITS if gradient.is_sparse else 1


def _empty_sparse(parameter: Tensor, sparse_dimensions: int) -> Tensor:
    indices = torch.empty((sparse_dimensions, 0), dtype=torch.int64, device=parameter.device)
    values = parameter.new_empty((0, *parameter.shape[sparse_dimensions:]))
    return torch.sparse_coo_tensor(indices, values, parameter.shape, check_invariants=False)


def _pass_mismatch_error(counts: RankCounts) -> MismatchError:
    return MismatchError(
        f"the ranks have run different backward passes: {counts.at_step} of {counts.ranks} called optimizer.step(), "
        "while the others had further gradients to reduce. For a gradient on one rank alone, such as a saliency map, "
        "use torch.autograd.grad. Between the passes of a step, use `.grad` on all ranks or on none. If the ranks "
        "accumulate over different numbers of passes, give the largest as backward_passes_per_step"
    )


class GradientExchange:
    def __init__(self, name: str, reduction: Reduction, groups: Groups, sparse_as_dense: bool) -> None:
        self.entries: list[ParameterEntry] = []  # In the model's order.
        self._name = name
        self._reduction = reduction._replace(travels_alone=True)
        self._groups = groups
        self._sparse_as_dense = sparse_as_dense
        self._bucket_bytes = _settings.fusion_bytes()
        self._buckets: list[Bucket] = []
        self._status_handle = 0

    def replan(self) -> None:
        self._plan([entry for entry in self.entries if entry.parameter.requires_grad])

    def is_in_flight(self) -> bool:
        return any(bucket.handle is not None for bucket in self._buckets)

    def count_gradient(self, entry: ParameterEntry, passes: int) -> bool:
        """Returns whether the gradient has had all its `passes`. A bucket starts once all of its gradients have."""
        bucket = entry.bucket
        if bucket is not None and bucket.handle is not None:
            raise RuntimeError(
                f"the gradient of {entry.name!r} was added to while it was being reduced. Raise "
                "backward_passes_per_step, or pass use_reentrant=False if checkpointed segments share the weight"
            )
        entry.passes += 1
        if entry.passes != passes:
            return False
        if bucket is not None:
            bucket.ready += 1
            if bucket.ready == len(bucket.entries):
                self._launch(bucket)
        return True

    def start_round(self, own: RankCounts) -> None:
        self._launch_rest()
        self._status_handle = self._send_status(own, [_encode_usage(entry.parameter.grad) for entry in self.entries])

    def finish_round(self) -> RankCounts:
        try:
            counts, usages = _parse_status(self._wait(self._status_handle))
            if counts.at_step:
                raise _pass_mismatch_error(counts)
            self._store_results(usages)
            return counts
        finally:
            self.clear_round()

    def check_all_ranks_step(self) -> None:
        """Exchanges the status, so that a rank which is a backward pass ahead or behind is found before the update."""
        counts, _ = _parse_status(synchronize(self._send_status(RankCounts(at_step=1), [0] * len(self.entries))))
        if counts.at_step < counts.ranks:
            try:
                self._launch_rest()  # The others' buckets must end before they can raise too.
                self._wait()
            finally:
                self.clear_round()
            raise _pass_mismatch_error(counts)

    def clear_round(self) -> None:
        for bucket in self._buckets:
            bucket.ready, bucket.handle = 0, None
        for entry in self.entries:
            entry.passes, entry.dense = 0, None

    def _plan(self, dense: list[ParameterEntry]) -> None:
        self._buckets = plan_buckets(dense[::-1], self._groups, self._bucket_bytes)
        for entry in self.entries:
            entry.bucket = None
        for bucket in self._buckets:
            for entry in bucket.entries:
                entry.bucket = bucket

    def _dense_part(self, entry: ParameterEntry) -> Tensor:
        gradient = entry.parameter.grad
        if gradient is not None and not gradient.is_sparse:
            entry.dense = gradient
        else:
            entry.dense = torch.zeros_like(entry.parameter)
            if gradient is not None and self._sparse_as_dense:
                entry.dense.add_(gradient.detach())
        return entry.dense

    def _launch(self, bucket: Bucket) -> None:
        first, last = bucket.entries[0].name, bucket.entries[-1].name
        subject = f"gradients from {first} to {last}" if first != last else f"gradient of {first}"
        gradients = list(map(self._dense_part, bucket.entries))
        bucket.handle = _submit.all_reduce_group(gradients, f"{self._name}.{subject}", self._reduction, True)

    def _launch_rest(self) -> None:
        for bucket in self._buckets:
            if bucket.handle is None:
                self._launch(bucket)

    def _send_status(self, own: RankCounts, usages: list[int]) -> int:
        status = torch.tensor([*own, *usages], dtype=torch.int64, device="cpu")
        reduction = Reduction(Sum, process_set=self._reduction.process_set)
        return _submit.all_reduce(status, f"{self._name}.status", reduction, True)

    def _wait(self, *others: int) -> Tensor:
        """Waits for the buckets and for other handles. Returns the last result."""
        results = synchronize(merge_handles([*(bucket.handle for bucket in self._buckets if bucket.handle), *others]))
        return results[-1] if results else None

    def _store_results(self, usages: list[int]) -> None:
        """Most gradients were reduced in place. One that no rank has stays None, as it would in one process."""
        moved: set[ParameterEntry] = set()
        for entry, usage in zip(self.entries, usages):
            if usage == 0 or (usage <= _MASK and entry.bucket is not None and entry.dense is entry.parameter.grad):
                continue
            self._store_special_case(entry, usage)
            if (entry.bucket is not None) != (usage & _MASK > 0 or self._sparse_as_dense):
                moved.add(entry)
        if moved:
            self._plan([entry for entry in self.entries if (entry.bucket is not None) != (entry in moved)])

    def _store_special_case(self, entry: ParameterEntry, usage: int) -> None:
        """Handles a gradient that this rank lacks, that is sparse on some rank, or that has no bucket yet."""
        parameter, own = entry.parameter, entry.parameter.grad
        dense_ranks, sparse_ranks = usage & _MASK, usage >> _BITS & _MASK
        if entry.bucket is None and (dense_ranks or self._sparse_as_dense):
            name = f"{self._name}.gradient of {entry.name}"
            synchronize(_submit.all_reduce(self._dense_part(entry), name, self._reduction, True))
        if not sparse_ranks:
            parameter.grad = entry.dense
            return
        dimensions = (usage >> 2 * _BITS) // sparse_ranks
        if self._sparse_as_dense:
            assert entry.dense is not None
            parameter.grad = entry.dense if dense_ranks else entry.dense.to_sparse(dimensions)
            return
        sent = own.coalesce() if own is not None and own.is_sparse else _empty_sparse(parameter, dimensions)
        name = f"{self._name}.{entry.name}"
        sparse = sparse_allreduce_async(sent, name, self._reduction.op, self._reduction.process_set)()
        sparse = sparse.coalesce()  # A GPU adds repeated indices in any order, and the replicas would round apart.
        parameter.grad = entry.dense.add_(sparse) if dense_ranks and entry.dense is not None else sparse


def _parse_status(status: Tensor) -> tuple[RankCounts, list[int]]:
    numbers, length = status.tolist(), len(RankCounts._fields)
    return RankCounts(*numbers[:length]), numbers[length:]

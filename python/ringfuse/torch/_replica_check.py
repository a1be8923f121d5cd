"""Compares the ranks' weights from time to time, by their checksums.

It sends only sums, since a rank that has joined takes part in nothing else.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from ringfuse.errors import MismatchError
from ringfuse.torch import _settings, _submit
from ringfuse.torch._buckets import ParameterEntry
from ringfuse.torch._buffers import has_own_memory
from ringfuse.torch._handles import synchronize
from ringfuse.torch._process_sets import ProcessSet, size_of
from ringfuse.torch._reduction import Reduction, Sum

# Most mistakes show at once, and a short run should learn of them too.
_EARLY_CHECKS = (0, 1, 4, 16)
_PRIME = 2097143  # Below 2^21, so the squares of a million ranks' checksums add up within 64 bits.
_UNUSED_ELEMENTS = 1 << 16
_HOW_TO_DISABLE = (
    "If the ranks are meant to differ, or their processors round differently, set RINGFUSE_CHECK_REPLICAS=0"
)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _part_to_compare(parameter: Tensor, turn: int) -> Tensor:
    """Of a large parameter without a dense gradient only a part is compared, since a step spends no time on it."""
    weights, gradient = parameter.detach(), parameter.grad
    if weights.numel() <= _UNUSED_ELEMENTS or (gradient is not None and not gradient.is_sparse):
        return weights
    if gradient is not None:
        return weights[tuple(gradient._indices())]
    pieces = min(len(weights), weights.numel() // _UNUSED_ELEMENTS)
    piece = turn % pieces
    return weights[piece * len(weights) // pieces : (piece + 1) * len(weights) // pieces]


def _checksums(tensors: Sequence[Tensor]) -> list[int]:
    """Sums of the bits, which do not depend on the order of the additions. A GPU is waited for once for each type."""
    sums: defaultdict[object, dict[int, Tensor]] = defaultdict(dict)
    for index, tensor in enumerate(tensors):
        integer = _INTEGERS[tensor.element_size()]
        sums[tensor.device, integer][index] = tensor.view(integer).sum(dtype=integer)
    found: dict[int, int] = {}
    for group in sums.values():
        found.update(zip(group, torch.stack(list(group.values())).tolist()))
    return [found[index] % _PRIME for index in range(len(tensors))]


def _is_comparable(parameter: Tensor) -> bool:
    is_plain = parameter.layout is torch.strided and not (parameter.is_meta or parameter.is_quantized)
    return is_plain and has_own_memory(parameter) and parameter.element_size() in _INTEGERS


def _values_of(gradient: Tensor | None) -> Tensor:
    if gradient is None:
        return torch.empty(0, device="cpu")
    return (gradient._values() if gradient.is_sparse else gradient).detach()


class ReplicaCheck:
    def __init__(self, name: str, process_set: ProcessSet, has_local_gradients: bool = False) -> None:
        """`has_local_gradients`: gradients differ between the ranks, so only whole weights can be compared."""
        self.steps = 0
        self.has_matched = False
        self.must_compare_gradients = True  # Before the next step.
        self._name = f"{name}.replica check"
        self._process_set = process_set
        self._has_local_gradients = has_local_gradients
        self._interval = _settings.replica_check_interval()

    def before_step(self, entries: Sequence[ParameterEntry]) -> None:
        steps, self.steps = self.steps, self.steps + 1
        if not self._interval:
            return
        if self.must_compare_gradients and not self._has_local_gradients:
            self.must_compare_gradients = False
            self._compare_gradients([entry for entry in entries if _is_comparable(entry.parameter)])
        if steps % self._interval == 0 or steps in _EARLY_CHECKS:
            self._compare_weights([entry for entry in entries if _is_comparable(entry.parameter)], steps)

    def _compare_gradients(self, entries: list[ParameterEntry]) -> None:
        if difference := self._first_difference(entries, [_values_of(entry.parameter.grad) for entry in entries]):
            raise MismatchError(
                f"the ranks would take different steps: the gradient of {difference}. Clip only parameters that a "
                "DistributedOptimizer has. If a rank's backward pass may miss an optimizer, call synchronize() on each "
                f"before clipping. {_HOW_TO_DISABLE}"
            )

    def _compare_weights(self, entries: list[ParameterEntry], steps: int) -> None:
        turn = steps // self._interval
        weights = [entry.parameter for entry in entries]
        parts = [each.detach() if self._has_local_gradients else _part_to_compare(each, turn) for each in weights]
        difference = self._first_difference(entries, parts)
        if difference is None:
            self.has_matched = True
        elif self.has_matched:
            raise MismatchError(
                f"the replicas have drifted apart: after step {steps}, {difference}. Give all ranks the same learning "
                f"rate and optimizer state, and change weights and gradients equally on all. {_HOW_TO_DISABLE}"
            )
        elif steps >= _EARLY_CHECKS[-1]:  # Horovod's programs may take their first steps before they broadcast.
            raise MismatchError(
                f"the replicas have differed from the start: after step {steps}, {difference}. Call "
                "hvd.broadcast_parameters(model.state_dict(), root_rank=0) before training"
            )

    def _first_difference(self, entries: list[ParameterEntry], tensors: list[Tensor]) -> str | None:
        own = _checksums(tensors)
        ranks, *totals = self._sum([1, *own, *(checksum**2 for checksum in own)])
        # The variance over the ranks is zero only if all have the same. Every rank finds the same from the totals.
        for entry, checksum, total, squares in zip(entries, own, totals, totals[len(own) :]):
            if ranks * squares != total**2:
                return f"{entry.name!r} {self._describe_outlier(checksum)}"
        return None

    def _describe_outlier(self, checksum: int) -> str:
        own = [0] * size_of(self._process_set)
        own[self._process_set.rank() or 0] = checksum + 1  # A rank that has joined sends zero.
        by_rank = {rank: value for rank, value in zip(self._process_set.ranks or (), self._sum(own)) if value}
        ((usual, count),) = Counter(by_rank.values()).most_common(1)
        reference = next(rank for rank, value in by_rank.items() if value == usual)
        outlier = next(rank for rank, value in by_rank.items() if value != usual)
        return (
            f"on rank {outlier} differs from that on rank {reference}, with which {count} of {len(by_rank)} ranks agree"
        )

    def _sum(self, numbers: list[int]) -> list[int]:
        tensor = torch.tensor(numbers, dtype=torch.int64, device="cpu")
        reduction = Reduction(Sum, process_set=self._process_set)
        return list(synchronize(_submit.all_reduce(tensor, self._name, reduction, True)).tolist())

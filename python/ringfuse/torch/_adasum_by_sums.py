"""Adasum while some ranks have joined. Those take part only in sums, and count as zeros here.

A leaf of Adasum's tree is a rank, or the average of a node's ranks. Each leaf that is still training sends its tensors
through a sum to which the others add zeros. That costs an all-reduce for each leaf, but only in the last uneven steps.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from ringfuse.torch import _submit
from ringfuse.torch._context import context
from ringfuse.torch._handles import synchronize
from ringfuse.torch._process_sets import ProcessSet
from ringfuse.torch._reduction import Reduction, Sum, averages_within_nodes


def _combine_pair(a: Tensor, b: Tensor) -> Tensor:
    wide = [each.double().flatten() for each in (a, b)]
    dot = wide[0].dot(wide[1])
    first, second = (torch.where((square := each.dot(each)) > 0, 1 - dot / (2 * square), 1) for each in wide)
    return (first * wide[0] + second * wide[1]).view(a.shape).to(a.dtype)


def _leaves_of(process_set: ProcessSet, is_on_gpu: bool) -> list[list[int]]:
    by_node = averages_within_nodes(is_on_gpu)
    leaves: dict[int, list[int]] = {}
    for rank in process_set.ranks or ():
        leaves.setdefault(context().nodes[rank] if by_node else rank, []).append(rank)
    return list(leaves.values())


def adasum_by_sums(tensors: Sequence[Tensor], name: str, training: Collection[int], process_set: ProcessSet) -> None:
    """Reduces in place. `training` are the ranks that have not joined, which all call this."""

    def average(sent: Sequence[Tensor], senders: list[int]) -> list[Tensor]:
        own = [torch.empty_like(like) for like in tensors]  # The ranks' memory layouts must match.
        for buffer, tensor in zip(own, sent):
            buffer.copy_(tensor if context().rank in senders else 0)
        reduction = Reduction(Sum, 1 / len(senders), process_set=process_set, travels_alone=True)
        return list(synchronize(_submit.all_reduce_group(own, name, reduction, True)))

    def tree(leaves: list[list[int]]) -> list[Tensor]:
        """Empty if all of these ranks have joined."""
        if len(leaves) == 1:
            return average(tensors, leaves[0]) if any(rank in training for rank in leaves[0]) else []
        half = 1 << ((len(leaves) - 1).bit_length() - 1)
        left, right = tree(leaves[:half]), tree(leaves[half:])
        return list(map(_combine_pair, left, right)) if left and right else left or right

    # All take one rank's result, since dot products round differently with the number of threads.
    results = average(tree(_leaves_of(process_set, tensors[0].is_cuda)), [min(training)])
    for tensor, result in zip(tensors, results):
        tensor.copy_(result)

"""torch.distributed's collectives and transfers on any tensors. Each function returns its operation in flight."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ringfuse._library import library
from ringfuse.torch._distributed.group import Group, packed_counts
from ringfuse.torch._distributed.operation import Operation
from ringfuse.torch._distributed.reductions import engine_op, reduce_bitwise
from ringfuse.torch._distributed.tensors import all_writable, apart_from, concatenated, dense, room_for, writable

Parts = Sequence[Tensor]


def _counts_of(group: Group, parts: Parts, role: str) -> list[int]:
    if len(parts) != group.size:
        raise ValueError(
            f"the {role} list has {len(parts)} tensors, but the group has {group.size} ranks. Give one for each"
        )
    return [part.numel() for part in parts]


def all_reduce(group: Group, tensor: Tensor, op: Any, waits: bool) -> Operation:
    target, finish = writable(tensor)
    if (how := engine_op(op, target)) is None:
        return reduce_bitwise(group, target, op, tensor.copy_)
    return group.submit(library.ringfuse_group_all_reduce, ([target], [target]), (1,), waits, finish, *how)


def all_reduce_many(group: Group, tensors: Parts, op: Any) -> list[Operation]:
    """The tensors of each type and device are reduced as one."""
    kinds: dict[object, list[Tensor]] = {}
    for tensor in tensors:
        kinds.setdefault((tensor.dtype, tensor.device), []).append(tensor)
    operations = []
    for alike in kinds.values():
        if (how := engine_op(op, alike[0])) is None:
            operations += [all_reduce(group, tensor, op, False) for tensor in alike]
            continue
        targets, finish = all_writable(alike)
        function = library.ringfuse_group_all_reduce
        operations.append(group.submit(function, (targets, targets), (len(targets),), False, finish, *how))
    return operations


def reduce(group: Group, tensor: Tensor, op: Any, root: int, waits: bool) -> Operation:
    target, finish = writable(tensor)
    is_root = group.member == root
    if (how := engine_op(op, target)) is None:
        return reduce_bitwise(group, target, op, tensor.copy_ if is_root else lambda _: None)
    function = library.ringfuse_group_reduce
    return group.submit(function, ([target], [target]), (root,), waits, finish if is_root else None, *how)


def reduce_scatter(group: Group, output: Tensor, source: Tensor | Parts, op: Any, waits: bool) -> Operation:
    target, finish = writable(output)
    counts = None if isinstance(source, Tensor) else _counts_of(group, source, "input")
    whole = dense(source) if isinstance(source, Tensor) else concatenated(source, target)
    if (how := engine_op(op, target)) is None:
        parts = counts or [target.numel()] * group.size
        return reduce_bitwise(
            group, whole, op, lambda total: output.copy_(total.view(-1).split(parts)[group.member].view(output.shape))
        )
    if _is_misplaced(group, target, whole):
        target = torch.empty_like(target)
        finish = functools.partial(output.copy_, target)
    arguments = (packed_counts(counts, target),)
    return group.submit(library.ringfuse_group_reduce_scatter, ([whole], [target]), arguments, waits, finish, *how)


def all_gather(group: Group, output: Tensor | Parts, tensor: Tensor, waits: bool) -> Operation:
    source = dense(tensor)
    counts = None if isinstance(output, Tensor) else _counts_of(group, output, "output")
    whole, finish = writable(output) if isinstance(output, Tensor) else room_for(output, source)
    if _is_misplaced(group, source, whole):
        source = source.detach().clone()
    arguments = (packed_counts(counts, source),)
    return group.submit(library.ringfuse_group_all_gather, ([source], [whole]), arguments, waits, finish)


def _is_misplaced(group: Group, part: Tensor, whole: Tensor) -> bool:
    """Whether the part lies within the whole, but not in this rank's place, where alone the engine can use it."""
    offset = part.data_ptr() - whole.data_ptr()
    return bool(-part.nbytes < offset < whole.nbytes and offset != group.member * part.nbytes)


def broadcast(group: Group, tensor: Tensor, root: int, waits: bool) -> Operation:
    target, finish = writable(tensor)
    return group.submit(
        library.ringfuse_group_broadcast, ([target],), (root,), waits, None if group.member == root else finish
    )


def gather(group: Group, output: Tensor | Parts, tensor: Tensor, root: int, waits: bool) -> Operation:
    if group.member == root and not isinstance(output, Tensor):
        _counts_of(group, output, "gather")
    targets, finish = all_writable([] if group.member != root else [output] if isinstance(output, Tensor) else output)
    buffers = (apart_from(targets, [tensor]), targets)
    return group.submit(library.ringfuse_group_gather, buffers, (len(targets), root), waits, finish)


def scatter(group: Group, output: Tensor, parts: Parts, root: int, waits: bool) -> Operation:
    if group.member == root:
        _counts_of(group, parts, "scatter")
    target, finish = writable(output)
    sources = apart_from([target], parts) if group.member == root else []
    return group.submit(library.ringfuse_group_scatter, (sources, [target]), (len(sources), root), waits, finish)


def _split_counts(group: Group, tensor: Tensor, rows: Sequence[int], role: str) -> bytes | None:
    length = tensor.shape[0] if tensor.dim() else 1
    if not rows and length % group.size == 0:
        return None
    if len(rows) != group.size or sum(rows) != length or min(rows) < 0:
        raise ValueError(
            f"the {role} has {length} rows, and its split sizes are {list(rows)}. Give {group.size} sizes that add "
            "up to the rows, or none if the rows divide evenly"
        )
    row = math.prod(tensor.shape[1:])
    return packed_counts([count * row for count in rows], tensor)


def all_to_all_single(
    group: Group, output: Tensor, tensor: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], waits: bool
) -> Operation:
    targets, finish = all_writable([output])
    counts = (_split_counts(group, tensor, input_rows, "input"), _split_counts(group, output, output_rows, "output"))
    buffers = (apart_from(targets, [tensor]), targets)
    return group.submit(library.ringfuse_group_all_to_all, buffers, (1, *counts), waits, finish)


def all_to_all(group: Group, outputs: Parts, inputs: Parts, waits: bool) -> Operation:
    _counts_of(group, inputs, "input")
    _counts_of(group, outputs, "output")
    targets, finish = all_writable(outputs)
    buffers = (apart_from(targets, inputs), targets)
    return group.submit(library.ringfuse_group_all_to_all, buffers, (group.size, None, None), waits, finish)


def barrier(group: Group, waits: bool) -> Operation:
    return group.submit(library.ringfuse_group_barrier, (), (), waits)


def send(group: Group, tensor: Tensor, destination: int, tag: int) -> Operation:
    return group.submit(library.ringfuse_group_send, ([dense(tensor)],), (destination, tag), False)


def receive(group: Group, tensor: Tensor, source: int, tag: int) -> Operation:
    target, finish = writable(tensor)
    return group.submit(library.ringfuse_group_receive, ([target],), (source, tag), False, finish)

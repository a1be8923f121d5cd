"""torch.distributed's reduce ops: those that the engine computes, and those built on an all-gather."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ringfuse._library import library
from ringfuse.errors import MismatchError, UnsupportedError
from ringfuse.torch._buffers import TYPE_CODES
from ringfuse.torch._distributed.group import Group, packed_counts
from ringfuse.torch._distributed.operation import Operation

_AVERAGE, _SUM, _MIN, _MAX, _PRODUCT = range(5)
_CODES = {
    ReduceOp.AVG: _AVERAGE,
    ReduceOp.SUM: _SUM,
    ReduceOp.MIN: _MIN,
    ReduceOp.MAX: _MAX,
    ReduceOp.PRODUCT: _PRODUCT,
}
_FOR_BOOL = {_SUM: _MAX, _PRODUCT: _MIN}
_BITWISE = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}


def kind_of(op: Any) -> Any:
    return op.op if type(op) is ReduceOp else op


def engine_op(op: Any, tensor: Tensor) -> tuple[int, float] | None:
    """The engine's op and its pre-scale, or None for a bitwise op."""
    kind, dtype, prescale = kind_of(op), tensor.dtype, 1.0
    code = _CODES.get(kind)
    if kind == ReduceOp.PREMUL_SUM and (dtype.is_floating_point or dtype.is_complex):
        code, prescale = _SUM, float(op.__getstate__()[1])
    if code is None:
        if kind in _BITWISE and not (dtype.is_floating_point or dtype.is_complex):
            return None
        raise UnsupportedError(
            f"ReduceOp.{kind.name} is not defined for {dtype}. Convert the tensor, or use another op"
        )
    if dtype not in TYPE_CODES and not (dtype.is_complex and code in (_SUM, _AVERAGE)):
        raise UnsupportedError(
            f"ringfuse cannot compute ReduceOp.{kind.name} of {dtype}. Convert the tensor, as to float32 or int64"
        )
    return (_FOR_BOOL.get(code, code) if dtype is torch.bool else code), prescale


def reduce_bitwise(group: Group, tensor: Tensor, op: Any, store: Callable[[Tensor], object]) -> Operation:
    """NCCL has no bitwise ops, and they are used on a few flags. So each rank folds everybody's values."""
    everyone = tensor.new_empty((group.size, *tensor.shape))
    return group.submit(
        library.ringfuse_group_all_gather,
        ([tensor], [everyone]),
        (None,),
        False,
        lambda: store(functools.reduce(_BITWISE[kind_of(op)], everyone)),
    )


def _gather_now(group: Group, own: Tensor, counts: Sequence[int]) -> Sequence[Tensor]:
    whole = own.new_empty(sum(counts))
    operation = group.submit(
        library.ringfuse_group_all_gather, ([own.contiguous()], [whole]), (packed_counts(counts, own),), True
    )
    group.wait(operation, group.timeout)
    operation.raise_error()
    parts: Sequence[Tensor] = whole.split_with_sizes(counts)
    return parts


def all_reduce_sparse(group: Group, tensor: Tensor, op: Any) -> None:
    """Sums a sparse tensor in place. It waits, since the sizes of the later calls come from the first."""
    if tensor.layout is not torch.sparse_coo or kind_of(op) != ReduceOp.SUM:
        raise UnsupportedError("a sparse all-reduce needs the COO layout and ReduceOp.SUM. Use to_dense() otherwise")
    own = tensor.detach().coalesce()
    dimensions, row = own.sparse_dim(), own.values().shape[1:]
    headers = _gather_now(group, torch.tensor([own._nnz(), dimensions, *own.shape]), [2 + own.dim()] * group.size)
    if any(not header[1:].equal(headers[0][1:]) for header in headers):
        shapes = ", ".join(f"rank {rank} has {header[2:].tolist()}" for rank, header in enumerate(headers))
        raise MismatchError(f"the sparse tensors differ in shape or in sparse_dim: {shapes}. Give all ranks the same")
    rows = [int(header[0]) for header in headers]
    indices = _gather_now(group, own.indices().T, [count * dimensions for count in rows])
    values = _gather_now(group, own.values(), [count * row.numel() for count in rows])
    total = torch.sparse_coo_tensor(
        torch.cat(indices).view(sum(rows), dimensions).T,
        torch.cat(values).view(sum(rows), *row),
        own.shape,
        check_invariants=False,
    )
    with torch.no_grad():
        tensor.copy_(total.coalesce())

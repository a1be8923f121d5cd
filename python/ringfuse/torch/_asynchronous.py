"""The collectives that return at once, with a handle for `synchronize` and `poll`.

Ranks match calls by `name`, in any order; calls without one are matched by their order. Leave the tensors alone until
the collective has ended. Functions that end in an underscore work in place.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ringfuse.torch import _submit
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._context import context
from ringfuse.torch._handles import merge_handles, synchronize
from ringfuse.torch._process_sets import ProcessSet, global_process_set, id_of, size_of
from ringfuse.torch._reduction import Average, Reduction, Sum, resolve_op


def full_name(kind: str, name: str | None, process_set: ProcessSet) -> str:
    return context().name_for(kind, name, id_of(process_set))


def allreduce_async(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `allreduce`."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _submit.all_reduce(tensor, full_name("allreduce", name, process_set), reduction, False)


def allreduce_async_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `allreduce_`."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _submit.all_reduce(tensor, full_name("allreduce", name, process_set), reduction, True)


def grouped_allreduce_async(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `grouped_allreduce`."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _submit.all_reduce_group(tensors, full_name("grouped_allreduce", name, process_set), reduction, False)


def grouped_allreduce_async_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `grouped_allreduce_`."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _submit.all_reduce_group(tensors, full_name("grouped_allreduce", name, process_set), reduction, True)


def sparse_allreduce_async(
    tensor: Tensor, name: str | None = None, op: int = Average, process_set: ProcessSet = global_process_set
) -> Callable[[], Tensor]:
    """Starts the sum or the average of sparse COO tensors. Returns a function that waits for it and returns it."""
    if resolve_op(op) not in (Average, Sum):
        raise ValueError("sparse tensors have only a sum and an average. Use to_dense() first")
    if not tensor.is_sparse:
        raise ValueError("the tensor is not a sparse COO tensor. Use allreduce, or to_sparse() first")
    name = full_name("sparse_allreduce", name, process_set)
    sent = tensor.detach()
    indices = _submit.all_gather(sent._indices().t(), f"{name}.indices", process_set)
    values = _submit.all_gather(sent._values(), f"{name}.values", process_set)

    def assembled(results: list[tuple[Tensor, list[int]]]) -> Tensor:
        (places, _), (terms, _) = results
        terms = terms if op == Sum else terms / size_of(process_set)
        return torch.sparse_coo_tensor(places.t(), terms, sent.shape, check_invariants=False)

    handle = merge_handles([indices, values], assembled)
    return lambda: synchronize(handle)


def allgather_async(tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set) -> int:
    """Starts `allgather`."""
    handle = _submit.all_gather(tensor, full_name("allgather", name, process_set), process_set)
    return merge_handles([handle], lambda results: results[0][0])


def grouped_allgather_async(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    """Starts `grouped_allgather`."""
    name = full_name("grouped_allgather", name, process_set)
    handles = [_submit.all_gather(tensor, f"{name}.{i}", process_set) for i, tensor in enumerate(tensors)]
    return merge_handles(handles, lambda results: [output for output, _ in results])


def broadcast_async(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    """Starts `broadcast`."""
    return _submit.broadcast(tensor, root_rank, full_name("broadcast", name, process_set), process_set, False)


def broadcast_async_(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    """Starts `broadcast_`."""
    return _submit.broadcast(tensor, root_rank, full_name("broadcast", name, process_set), process_set, True)


def _parse_splits(splits: Tensor | Sequence[int] | None) -> list[int]:
    if splits is None:
        return []
    try:
        return list(map(operator.index, splits.tolist() if isinstance(splits, Tensor) else splits))
    except TypeError:
        raise ValueError("splits is not a list of integers. Give a number of rows for each rank") from None


def alltoall_async(
    tensor: Tensor,
    splits: Tensor | Sequence[int] | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    """Starts `alltoall`. The result is the tensor and the received splits, whether or not splits were given."""
    device = splits.device if isinstance(splits, Tensor) else "cpu"
    handle = _submit.all_to_all(tensor, _parse_splits(splits), full_name("alltoall", name, process_set), process_set)
    return merge_handles([handle], lambda got: (got[0][0], torch.tensor(got[0][1], dtype=torch.int32, device=device)))


def reducescatter_async(
    tensor: Tensor,
    name: str | None = None,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `reducescatter`."""
    reduction = Reduction(resolve_op(op), prescale_factor, postscale_factor, process_set, compression)
    return _submit.reduce_scatter(tensor, full_name("reducescatter", name, process_set), reduction)


def grouped_reducescatter_async(
    tensors: Sequence[Tensor],
    name: str | None = None,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    *,
    compression: Compressor = Compression.none,
) -> int:
    """Starts `grouped_reducescatter`."""
    reduction = Reduction(resolve_op(op), prescale_factor, postscale_factor, process_set, compression)
    name = full_name("grouped_reducescatter", name, process_set)
    return merge_handles([_submit.reduce_scatter(tensor, f"{name}.{i}", reduction) for i, tensor in enumerate(tensors)])

"""The collectives that wait. Those that return new tensors are differentiable, by Horovod's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ringfuse.torch import _asynchronous as start
from ringfuse.torch import _submit
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._context import context
from ringfuse.torch._handles import merge_handles, synchronize
from ringfuse.torch._process_sets import ProcessSet, global_process_set, size_of
from ringfuse.torch._reduction import Average, Reduction, Sum, resolve_op

Tensors = Sequence[Tensor]


class _Collective(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[[], Tensors], backward: Callable[[Tensors], Tensors], *inputs: Tensor) -> Any:
        ctx.run_backward = backward
        outputs = tuple(run())
        ctx.mark_non_differentiable(*(output for output in outputs if not output.is_floating_point()))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, None, *ctx.run_backward(gradients)


def _differentiable(
    inputs: Tensors, run: Callable[[], Tensors], backward: Callable[[Tensors], Tensors]
) -> list[Tensor]:
    if torch.is_grad_enabled() and any(getattr(tensor, "requires_grad", False) for tensor in inputs):
        return list(_Collective.apply(run, backward, *inputs))
    return list(run())


def _require_linear(reduction: Reduction) -> None:
    if reduction.op not in (Average, Sum):
        raise RuntimeError("only a sum or an average over ranks has a gradient. Pass tensor.detach()")


def _allreduce(tensors: Tensors, kind: str, name: str | None, reduction: Reduction) -> list[Tensor]:
    def run() -> Any:
        full_name = start.full_name(kind, name, reduction.process_set)
        if kind == "allreduce":
            return [synchronize(_submit.all_reduce(tensors[0], full_name, reduction, False))]
        return synchronize(_submit.all_reduce_group(tensors, full_name, reduction, False))

    def backward(gradients: Tensors) -> Tensors:
        _require_linear(reduction)
        # Ranks' gradients may have different memory layouts.
        return _allreduce([gradient.contiguous() for gradient in gradients], kind, None, reduction)

    return _differentiable(tensors, run, backward)


def allreduce(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """Returns postscale_factor * op(prescale_factor * tensor) over the ranks; by default the average."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _allreduce([tensor], "allreduce", name, reduction)[0]


def allreduce_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> Tensor:
    """`allreduce` in place."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return synchronize(_submit.all_reduce(tensor, start.full_name("allreduce", name, process_set), reduction, True))


def grouped_allreduce(
    tensors: Tensors,
    average: bool | None = None,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> list[Tensor]:
    """`allreduce` of several tensors on one device, as one collective."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    return _allreduce(list(tensors), "grouped_allreduce", name, reduction)


def grouped_allreduce_(
    tensors: Tensors,
    average: bool | None = None,
    name: str | None = None,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    *,
    compression: Compressor = Compression.none,
) -> list[Tensor]:
    """`grouped_allreduce` in place."""
    reduction = Reduction(resolve_op(op, average), prescale_factor, postscale_factor, process_set, compression)
    name = start.full_name("grouped_allreduce", name, process_set)
    return list(synchronize(_submit.all_reduce_group(tensors, name, reduction, True)))


def _allgather(tensors: Tensors, names: Sequence[str], process_set: ProcessSet) -> list[Tensor]:
    row_counts: list[list[int]] = []
    shapes: list[Sequence[int]] = []

    def run() -> Tensors:
        handles = [_submit.all_gather(tensor, name, process_set) for tensor, name in zip(tensors, names)]
        results = synchronize(merge_handles(handles))
        row_counts.extend(counts for _, counts in results)
        shapes.extend(tensor.shape for tensor in tensors)
        return [output for output, _ in results]

    def backward(gradients: Tensors) -> Tensors:
        means = grouped_allreduce([gradient.contiguous() for gradient in gradients], process_set=process_set)
        parts = zip(means, row_counts, shapes)
        return [mean.split(counts)[process_set.rank()].reshape(shape) for mean, counts, shape in parts]

    return _differentiable(tensors, run, backward)


def allgather(tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set) -> Tensor:
    """Concatenates the ranks' tensors along the first dimension, in which they may differ."""
    return _allgather([tensor], [start.full_name("allgather", name, process_set)], process_set)[0]


def grouped_allgather(
    tensors: Tensors, name: str | None = None, process_set: ProcessSet = global_process_set
) -> list[Tensor]:
    """`allgather` of several tensors."""
    tensors, name = list(tensors), start.full_name("grouped_allgather", name, process_set)
    return _allgather(tensors, [f"{name}.{i}" for i in range(len(tensors))], process_set)


def broadcast(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Tensor:
    """Returns the tensor of `root_rank`, which is a global rank even within a process set."""

    def backward(gradients: Tensors) -> Tensors:
        mean = allreduce(gradients[0].contiguous(), process_set=process_set)
        return [mean if context().rank == root_rank else torch.zeros_like(mean)]

    return _differentiable(
        [tensor], lambda: [synchronize(start.broadcast_async(tensor, root_rank, name, process_set))], backward
    )[0]


def broadcast_(
    tensor: Tensor, root_rank: int, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Tensor:
    """`broadcast` in place."""
    return synchronize(start.broadcast_async_(tensor, root_rank, name, process_set))


def alltoall(
    tensor: Tensor,
    splits: Tensor | Sequence[int] | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Tensor | tuple[Tensor, Tensor]:
    """Sends each rank the next splits[rank] rows, or equal parts. Given splits, it returns the received ones too."""
    received: list[Tensor] = []

    def run() -> Tensors:
        output, counts = synchronize(start.alltoall_async(tensor, splits, name, process_set))
        received.append(counts)
        return [output]

    (output,) = _differentiable([tensor], run, lambda back: [alltoall(back[0], received[0], None, process_set)[0]])
    return output if splits is None else (output, received[0].clone())


def _reducescatter(tensors: Tensors, names: Sequence[str], reduction: Reduction) -> list[Tensor]:
    def run() -> Any:
        handles = [_submit.reduce_scatter(tensor, name, reduction) for tensor, name in zip(tensors, names)]
        return synchronize(merge_handles(handles))

    def backward(gradients: Tensors) -> Tensors:
        _require_linear(reduction)
        factor = (
            reduction.prescale * reduction.postscale * (size_of(reduction.process_set) if reduction.op == Sum else 1)
        )
        scaled = [gradient * factor if gradient.is_floating_point() else gradient for gradient in gradients]
        return grouped_allgather(scaled, process_set=reduction.process_set)

    return _differentiable(tensors, run, backward)


def reducescatter(
    tensor: Tensor,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    """Reduces, and returns this rank's part of the first dimension. The first ranks get the rows left over."""
    reduction = Reduction(resolve_op(op), prescale_factor, postscale_factor, process_set, compression)
    return _reducescatter([tensor], [start.full_name("reducescatter", name, process_set)], reduction)[0]


def grouped_reducescatter(
    tensors: Tensors,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[Tensor]:
    """`reducescatter` of several tensors."""
    reduction = Reduction(resolve_op(op), prescale_factor, postscale_factor, process_set, compression)
    tensors, name = list(tensors), start.full_name("grouped_reducescatter", name, process_set)
    return _reducescatter(tensors, [f"{name}.{i}" for i in range(len(tensors))], reduction)

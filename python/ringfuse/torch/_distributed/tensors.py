"""Turns the program's tensors into ones that the engine can use, and copies results back."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ringfuse.torch._buffers import TYPE_CODES, row_major

Finish = Callable[[], object]

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def dense(tensor: Tensor) -> Tensor:
    """The tensor, or a row-major copy of it."""
    if type(tensor) is not Tensor and hasattr(tensor, "trigger_wait"):  # The result of a functional collective.
        tensor = tensor.trigger_wait()
    return row_major(tensor.resolve_conj() if tensor.dtype.is_complex else tensor)


def writable(tensor: Tensor) -> tuple[Tensor, Finish | None]:
    """A dense tensor for the engine to write, and the copy that must follow if it is not the program's."""
    target = dense(tensor)
    return target, None if target is tensor else functools.partial(tensor.copy_, target)


def all_writable(tensors: Sequence[Tensor]) -> tuple[list[Tensor], Finish | None]:
    pairs = list(map(writable, tensors))
    copies = [copy for _, copy in pairs if copy is not None]
    return [target for target, _ in pairs], (lambda: [copy() for copy in copies]) if copies else None


def as_known_type(tensor: Tensor) -> Tensor:
    """Views a dense tensor, such as a complex or an fp8 one, as one whose bytes the engine can move."""
    if tensor.dtype in TYPE_CODES:
        return tensor
    return torch.view_as_real(tensor) if tensor.dtype.is_complex else tensor.view(_INTEGERS[tensor.element_size()])


def _require_alike(tensors: Sequence[Tensor], like: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype != like.dtype or tensor.device != like.device:
            raise ValueError(
                f"one tensor is {like.dtype} on {like.device}, but another is {tensor.dtype} on {tensor.device}. Give "
                "all of a call one type and device"
            )


def concatenated(tensors: Sequence[Tensor], like: Tensor) -> Tensor:
    _require_alike(tensors, like)
    with torch.no_grad():
        return torch.cat([dense(tensor).view(-1) for tensor in tensors])


def room_for(tensors: Sequence[Tensor], like: Tensor) -> tuple[Tensor, Finish]:
    """One tensor for the engine to write, and the copy that spreads it over the program's."""
    _require_alike(tensors, like)
    counts = [tensor.numel() for tensor in tensors]
    whole = torch.empty(sum(counts), dtype=like.dtype, device=like.device)

    def spread() -> None:
        for tensor, part in zip(tensors, whole.split_with_sizes(counts)):
            tensor.copy_(part.view(tensor.shape))

    return whole, spread


def apart_from(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Dense inputs, with a copy in place of each that may overlap one of the dense outputs."""
    starts = sorted((output.data_ptr(), output.nbytes) for output in outputs if output.nbytes)
    sources = list(map(dense, inputs))
    for index, source in enumerate(sources):
        start = source.data_ptr()
        before = bisect.bisect_left(starts, (start + source.nbytes, 0))
        if before and sum(starts[before - 1]) > start:
            sources[index] = source.detach().clone()
    return sources

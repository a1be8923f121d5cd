"""Describes tensors to the engine. This runs for every tensor of every step, so all that repeats is cached."""

from __future__ import annotations

import array
import functools
import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

TYPE_CODES = {
    torch.float32: 1,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.uint8: 4,
    torch.int32: 5,
    torch.float64: 6,
    torch.int8: 7,
    torch.int16: 8,
    torch.int64: 9,
    torch.bool: 10,
}

_ADDRESS = struct.Struct("P")
_BUFFER_TAIL = struct.Struct("PPiii0P")  # The fields of ringfuse_buffer after `data`.
_WORDS = (_ADDRESS.size + _BUFFER_TAIL.size) // _ADDRESS.size
_CALL = struct.Struct("NPddiiiiiq")  # ringfuse_call
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_PLAIN_CLASSES = {Tensor, torch.nn.Parameter}

_shape_of, _type_of = map(operator.attrgetter, ("shape", "dtype"))


class Descriptor(NamedTuple):
    """One or more packed ringfuse_buffers, without their data pointers. Keep it until the engine has read it."""

    packed: bytes
    gpu: int
    pointed_to: object  # The shapes and strides that `packed` points to.


@functools.lru_cache(maxsize=4096)
def _descriptor(
    shape: Sequence[int], strides: Sequence[int] | None, dtype: torch.dtype, device: torch.device
) -> Descriptor:
    if dtype not in TYPE_CODES:
        raise ValueError(f"a tensor of {dtype} cannot be sent. Convert it, or view it as a real or an integer type")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"a tensor on {device} cannot be sent. Move it to the CPU or to a CUDA device")
    numbers = array.array("q", [*shape, *(strides or ())])
    start = numbers.buffer_info()[0]
    gpu = device.index if device.type == "cuda" else -1
    strides_start = start + numbers.itemsize * len(shape) if strides else 0
    return Descriptor(_BUFFER_TAIL.pack(start, strides_start, len(shape), TYPE_CODES[dtype], gpu), gpu, numbers)


def descriptor_of(tensor: Tensor) -> Descriptor:
    return _descriptor(tensor.shape, None if tensor.is_contiguous() else tensor.stride(), tensor.dtype, tensor.device)


def buffer_of(tensor: Tensor, descriptor: Descriptor) -> bytes:
    return _ADDRESS.pack(tensor.data_ptr()) + descriptor.packed


def concatenate(descriptors: Sequence[Descriptor]) -> Descriptor:
    gap = bytes(_ADDRESS.size)
    return Descriptor(
        gap + gap.join([descriptor.packed for descriptor in descriptors]), descriptors[0].gpu, descriptors
    )


@functools.lru_cache(maxsize=256)
def _plain_descriptors(shapes: Sequence[Sequence[int]], dtype: torch.dtype, device: torch.device) -> Descriptor:
    return concatenate([_descriptor(shape, None, dtype, device) for shape in shapes])


def plain_descriptors_of(tensors: Sequence[Tensor]) -> Descriptor | None:
    """The fast path, with no Python code for each tensor. None unless all are row-major, aligned and of one kind."""
    if not set(map(type, tensors)) <= _PLAIN_CLASSES:
        return None
    try:
        is_plain = all(map(Tensor.is_contiguous, tensors)) and not any(map(Tensor.is_neg, tensors))
    except RuntimeError:  # A sparse tensor.
        return None
    if not is_plain or len(set(map(_type_of, tensors))) != 1 or len(set(map(Tensor.get_device, tensors))) != 1:
        return None
    if math.gcd(*map(Tensor.data_ptr, tensors)) % tensors[0].element_size():
        return None
    return _plain_descriptors(tuple(map(_shape_of, tensors)), tensors[0].dtype, tensors[0].device)


def buffers_of(tensors: Sequence[Tensor], descriptors: Descriptor) -> bytes:
    words = array.array("Q", descriptors.packed)
    words[::_WORDS] = array.array("Q", map(Tensor.data_ptr, tensors))
    return words.tobytes()


def has_own_memory(tensor: Tensor) -> bool:
    """False for a subclass that only wraps other tensors, such as DTensor."""
    return type(tensor) in _PLAIN_CLASSES or not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


def _is_directly_usable(tensor: Tensor) -> bool:
    """False if the engine needs a copy, as of unaligned weights that are mapped from a safetensors file."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"{type(tensor).__name__} is not a tensor. Use torch.tensor, broadcast_object or allgather_object"
        )
    if tensor.layout is not torch.strided:
        raise ValueError("this collective needs a dense tensor. Use sparse_allreduce_async, or to_dense() first")
    if not has_own_memory(tensor) and not tensor.data_ptr():
        raise ValueError(
            f"a {type(tensor).__name__} only wraps other tensors, and cannot be sent. Send a plain tensor, such as a "
            "DTensor's to_local() or full_tensor()"
        )
    return not tensor.is_neg() and tensor.data_ptr() % tensor.element_size() == 0


def _row_major_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def row_major(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if the engine cannot use its memory directly."""
    return tensor if _is_directly_usable(tensor) and tensor.is_contiguous() else _row_major_copy(tensor)


def reducible(tensor: Tensor) -> Tensor:
    """Like `row_major`, but for an all-reduce, which also takes channels-last tensors without a copy."""
    is_usable = _is_directly_usable(tensor)
    if tensor.is_contiguous() or (
        tensor.dim() in _CHANNELS_LAST and tensor.is_contiguous(memory_format=_CHANNELS_LAST[tensor.dim()])
    ):
        return tensor if is_usable else tensor.detach().clone()
    return _row_major_copy(tensor)


def stream_of(gpu: int) -> Any:
    return torch.cuda.current_stream(gpu).cuda_stream if gpu >= 0 else 0


def pack_call(
    gpu: int,
    set_id: int,
    op: int = 0,
    prescale: float = 1.0,
    postscale: float = 1.0,
    wire: int = 0,
    travels_alone: bool = False,
    waits_next: bool = False,
) -> bytes:
    return _CALL.pack(_CALL.size, stream_of(gpu), prescale, postscale, 1, set_id, op, wire, travels_alone, waits_next)

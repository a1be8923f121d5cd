"""Gradient compression: sending tensors in a narrower type."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol, runtime_checkable

import torch
from torch import Tensor

from ringfuse.torch._buffers import TYPE_CODES


@runtime_checkable
class Compressor(Protocol):
    """The interface of a custom compressor. The methods may be static."""

    def compress(self, tensor: Tensor) -> tuple[Tensor, Any]: ...

    def decompress(self, tensor: Tensor, ctx: Any) -> Tensor: ...


class NoneCompressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor, None

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return tensor


class _CastingCompressor:
    wire: ClassVar[torch.dtype]

    @classmethod
    def compress(cls, tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor.to(cls.wire) if tensor.is_floating_point() else tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return tensor.to(ctx)


class FP16Compressor(_CastingCompressor):
    wire = torch.float16


class BF16Compressor(_CastingCompressor):
    wire = torch.bfloat16


class Compression:
    """The engine converts while it packs, so these cost no pass over the tensor and no second copy of it."""

    none = NoneCompressor
    fp16 = FP16Compressor
    bf16 = BF16Compressor


def wire_code(compression: Compressor, dtype: torch.dtype) -> int | None:
    """The engine's code for the type on the wire, with 0 for the tensor's own. None if Python has to compress."""
    if compression is NoneCompressor:
        return 0
    if compression is FP16Compressor or compression is BF16Compressor:
        if dtype in (torch.float32, torch.float16, torch.bfloat16):
            return TYPE_CODES[torch.float16 if compression is FP16Compressor else torch.bfloat16]
        return None if dtype.is_floating_point else 0
    return None

"""Counts the FLOPs of matrix products, convolutions, attention and recurrent layers.

PyTorch's FlopCounterMode lacks the last two on the CPU, and hooks into every module.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_PRECISIONS = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32", torch.float64: "fp64"}


def _product(left: Tensor, right: Tensor) -> int:
    return int(2 * left.numel() * (right.shape[-1] if right.dim() > 1 else 1))


def _convolution(inputs: Tensor, weight: Tensor, outputs: Tensor, is_transposed: bool) -> int:
    return int(2 * (inputs if is_transposed else outputs).numel() * weight.shape[1:].numel())


def _attention(query: Tensor, key: Tensor, value: Tensor) -> int:
    return int(2 * query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1]))


def _recurrence(inputs: Tensor, weights: Sequence[Tensor]) -> int:
    return int(2 * inputs.shape[:-1].numel() * sum(weight.numel() for weight in weights if weight.dim() == 2))


def flops_of(name: str, arguments: Sequence[Any], result: Any) -> int:
    """`name` is that of an ATen operator. A fused backward pass counts as twice its forward pass."""
    is_backward = name.endswith("_backward")
    if name in ("mm", "bmm", "mv", "_scaled_mm"):
        return _product(*arguments[:2])
    if name in ("addmm", "baddbmm", "addmv"):
        return _product(*arguments[1:3])
    if name in ("convolution", "_convolution"):
        return _convolution(arguments[0], arguments[1], result, arguments[6])
    if name == "convolution_backward":
        return int(sum(arguments[10][:2])) * _convolution(arguments[1], arguments[2], arguments[0], arguments[7])
    if name.startswith("_scaled_dot_product_"):
        return 2 * _attention(*arguments[1:4]) if is_backward else _attention(*arguments[:3])
    if name.startswith(("mkldnn_rnn_layer", "_cudnn_rnn")) and "flatten" not in name:
        weights = arguments[1:3] if name.startswith("mkldnn") else arguments[1]
        return (1 + is_backward) * _recurrence(arguments[0], weights)
    return 0


class FlopCounter(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.is_paused = False
        self._by_type: collections.Counter[Any] = collections.Counter()

    @property
    def total(self) -> int:
        return sum(self._by_type.values())

    @property
    def precision(self) -> str:
        """The dtype of most of the FLOPs."""
        return next((_PRECISIONS.get(dtype, str(dtype)) for dtype, _ in self._by_type.most_common(1)), "")

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        kinds = {kind.__name__ for kind in types}
        if "DTensor" in kinds:
            return NotImplemented  # It then calls the operator again, on this rank's shard.
        result = operator(*arguments, **(options or {}))
        if self.is_paused or "FakeTensor" in kinds:  # A DTensor works out its shapes on those.
            return result
        is_dense = all(not each.is_nested and each.layout == torch.strided for each in _tensors(arguments))
        name = operator.overloadpacket.__name__ if getattr(operator, "namespace", "") == "aten" else ""
        if is_dense and (flops := flops_of(name, arguments, result)):
            self._by_type[_tensors(arguments)[0].dtype] += flops
        return result


def _tensors(arguments: Sequence[Any]) -> list[Tensor]:
    return [each for each in arguments if isinstance(each, Tensor)]

"""Batch normalisation over the samples of all ranks."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from ringfuse.torch._blocking import allreduce_
from ringfuse.torch._process_sets import ProcessSet, global_process_set, size_of
from ringfuse.torch._reduction import Sum


def _other_dimensions(values: Tensor) -> list[int]:
    return [0, *range(2, values.dim())]


def _per_channel(vector: Tensor, like: Tensor) -> Tensor:
    return vector.to(like.dtype).view(-1, *[1] * (like.dim() - 2))


def _widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _moments(values: Tensor, process_set: ProcessSet) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's count, mean and biased variance. They are made of sums, so a rank that has joined adds nothing."""
    sums = values.new_zeros((3, values.shape[1]), dtype=torch.float64)
    if values.numel() > 0:
        variance, mean = (part.double() for part in torch.var_mean(values, _other_dimensions(values), correction=0))
        sums = torch.stack([torch.ones_like(mean), mean, variance + mean * mean]) * (values.numel() // values.shape[1])
    count, total, squares = allreduce_(sums, name="SyncBatchNorm.forward", op=Sum, process_set=process_set)
    mean = total / count.clamp(min=1)
    return count, mean, (squares / count.clamp(min=1) - mean * mean).clamp(min=0)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        count: Tensor,
        mean: Tensor,
        invstd: Tensor,
        process_set: ProcessSet,
    ) -> Tensor:
        scale = invstd if weight is None else invstd * weight
        ctx.save_for_backward(values, count, mean, invstd, scale)
        ctx.process_set = process_set
        wide = _widened(values)
        result = (wide - _per_channel(mean, wide)).mul_(_per_channel(scale, wide))
        return (result if bias is None else result.add_(_per_channel(bias, wide))).to(values.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        values, count, mean, invstd, scale = ctx.saved_tensors
        wide, over = _widened(gradient), _other_dimensions(values)
        normal = (values - _per_channel(mean, wide)).mul_(_per_channel(invstd, wide))
        # The parameters' gradients stay this rank's own, for the optimizer to reduce.
        grad_weight, grad_bias = (wide * normal).sum(over), wide.sum(over)
        grad_input = None
        if ctx.needs_input_grad[0]:
            sums = torch.stack([grad_weight, grad_bias]).double()
            slope, shift = allreduce_(sums, name="SyncBatchNorm.backward", op=Sum, process_set=ctx.process_set) / count
            grad_input = normal.mul_(_per_channel(-slope, wide)).add_(wide).sub_(_per_channel(shift, wide))
            grad_input.mul_(_per_channel(scale, wide))
        _, needs_weight, needs_bias, *_ = ctx.needs_input_grad
        return (
            grad_input,
            grad_weight if needs_weight else None,
            grad_bias if needs_bias else None,
            None,
            None,
            None,
            None,
        )


class SyncBatchNorm(_BatchNorm):
    """`torch.nn.BatchNorm1d`, 2d or 3d with statistics over all ranks' samples, on a GPU or on the CPU.

    The ranks' batches may differ in size, and may be empty.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        process_set: ProcessSet | None = None,
        **placement: Any,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, **placement)
        self.process_set = process_set

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise ValueError(f"the input has the shape {list(input.shape)}. Give [samples, {self.num_features}, ...]")

    def forward(self, input: Tensor) -> Tensor:
        process_set = self.process_set or global_process_set
        if (not self.training and self.track_running_stats) or size_of(process_set) == 1:
            return super().forward(input)
        self._check_input_dim(input)
        count, mean, variance = _moments(_widened(input.detach()), process_set)
        if self.training and self.track_running_stats:
            self.num_batches_tracked.add_(1)
            momentum = 1 / float(self.num_batches_tracked) if self.momentum is None else self.momentum
            unbiased = variance * count / (count - 1).clamp(min=1)
            self.running_mean.lerp_(mean.to(self.running_mean.dtype), momentum)
            self.running_var.lerp_(unbiased.to(self.running_var.dtype), momentum)
        return _Normalise.apply(input, self.weight, self.bias, count, mean, (variance + self.eps).rsqrt(), process_set)

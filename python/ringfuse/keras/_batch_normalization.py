"""Batch normalisation on several ranks: `synchronized=True`, and the moving statistics of the other layers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Container
from typing import Any

import keras
import torch
from keras.layers import BatchNormalization
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from torch import Tensor

import ringfuse.torch as hvd
from ringfuse.keras._batch import Batch, current_batch
from ringfuse.torch._backward import uncompiled

# How a config spells synchronized=True. Plain Keras refuses True on PyTorch, but reads this as False.
_SYNCHRONIZED_IN_CONFIG = ""


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, terms: Tensor, batch: Batch) -> Tensor:
        ctx.batch = batch
        return hvd.allreduce(terms, name="keras.moments", op=hvd.Sum, process_set=batch.process_set)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        """Each rank's loss counts by its batch's weight. The optimizer applies this rank's weight later."""
        process_set, weight = ctx.batch
        weighted = (gradient * weight).contiguous()
        total = hvd.allreduce(weighted, name="keras.moments' gradient", op=hvd.Sum, process_set=process_set)
        return total / (weight or 1), None


def _moments_over_ranks(inputs: Tensor, mask: Tensor | None, axis: int, batch: Batch) -> tuple[Tensor, Tensor]:
    rows = inputs.movedim(axis, -1)
    rows = rows.reshape(-1, rows.shape[-1]) if mask is None else rows[mask.bool().expand(rows.shape[:-1])]
    if len(rows):
        variance, mean = (part.double() for part in torch.var_mean(rows, 0, correction=0))
    else:  # The sum keeps this rank in the backward pass, where the others wait for it.
        variance = mean = rows.sum(0).double()
    terms = torch.stack([torch.ones_like(mean), mean, variance + mean * mean]) * len(rows)
    count, total, squares = _SumOverRanks.apply(terms, batch)
    mean, mean_square = total / count.clamp(min=1), squares / count.clamp(min=1)
    return mean.to(inputs.dtype), (mean_square - mean * mean).clamp(min=0).to(inputs.dtype)


def allow_synchronized() -> None:
    """Gives Keras's own layer `synchronized=True`, which it has only on TensorFlow. Other layers run as before."""
    plain_init, plain_config = BatchNormalization.__init__, BatchNormalization.get_config
    plain_moments = BatchNormalization._moments

    @functools.wraps(plain_init)
    def init(layer: BatchNormalization, *arguments: Any, synchronized: Any = False, **options: Any) -> None:
        plain_init(layer, *arguments, **options)
        layer.synchronized = bool(synchronized) or synchronized == _SYNCHRONIZED_IN_CONFIG

    def get_config(layer: BatchNormalization) -> Any:
        return plain_config(layer) | {"synchronized": _SYNCHRONIZED_IN_CONFIG if layer.synchronized else False}

    @uncompiled
    def synchronized_moments(layer: BatchNormalization, inputs: Tensor, mask: Tensor | None) -> Any:
        batch = current_batch()
        is_real = not (inputs.is_meta or in_symbolic_scope())  # Keras also calls to find shapes.
        if is_real and hvd.is_initialized() and batch.process_set.included() and batch.process_set.size() != 1:
            return _moments_over_ranks(inputs, mask, layer.axis, batch)
        layer.synchronized = False
        try:
            return plain_moments(layer, inputs, mask)
        finally:
            layer.synchronized = True

    def moments(layer: BatchNormalization, inputs: Tensor, mask: Tensor | None) -> Any:
        return (synchronized_moments if layer.synchronized else plain_moments)(layer, inputs, mask)

    init.__dict__["__signature__"] = inspect.signature(plain_init)  # Keras reads it in ways that ignore `wraps`.
    BatchNormalization.__init__, BatchNormalization.get_config, BatchNormalization._moments = init, get_config, moments


def average_moving_statistics(model: keras.Model, local_ids: Container[int], process_set: hvd.ProcessSet) -> None:
    """They follow each rank's own batches. After this, all ranks validate and save one model."""
    statistics: list[Tensor] = []
    for layer in model._flatten_layers():
        if not layer.trainable or any(id(weight) in local_ids for weight in layer.weights):
            continue
        if isinstance(layer, BatchNormalization) and not layer.synchronized:
            statistics += [weight.value.detach() for weight in layer.non_trainable_weights]
        elif isinstance(layer, keras.layers.TorchModuleWrapper):
            buffers = layer.module.named_buffers()
            statistics += [buffer for name, buffer in buffers if name.endswith(("running_mean", "running_var"))]
    if statistics:
        hvd.grouped_allreduce_(statistics, name="keras.moving statistics", process_set=process_set)

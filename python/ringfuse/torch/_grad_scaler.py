"""Hooks into PyTorch's GradScaler, so that gradients are reduced before it checks them for overflow.

All ranks must skip the same steps, even one that has run no backward pass or whose gradients were assigned. A scaler
decides before it calls `optimizer.step` and offers no hook, so the method in which it reads the gradients is wrapped.
`unscale_` and `step` both go through that method, also for fused optimizers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ringfuse.torch._backward import uncompiled


def register_unscale_hook(optimizer_class: type, hook: Callable[[Any], None]) -> None:
    """Makes every GradScaler call `hook(optimizer)` before it reads the gradients of an `optimizer_class`."""
    # torch.amp.GradScaler is new in PyTorch 2.3.
    scaler_classes = [getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler]
    for scaler_class in scaler_classes:
        scaler_classes.extend(scaler_class.__subclasses__())  # A subclass may override the method, as FSDP's does.
        if "_unscale_grads_" in vars(scaler_class):
            _wrap_once(scaler_class, optimizer_class, hook)


@functools.cache
def _wrap_once(scaler_class: Any, optimizer_class: type, hook: Callable[[Any], None]) -> None:
    unscale, run_hook = scaler_class._unscale_grads_, uncompiled(hook)

    @functools.wraps(unscale)
    def hooked(scaler: Any, optimizer: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(optimizer, optimizer_class):
            run_hook(optimizer)
        return unscale(scaler, optimizer, *arguments, **options)

    scaler_class._unscale_grads_ = hooked

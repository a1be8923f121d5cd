"""Hooks into PyTorch's GradScaler, so that its check for overflow gives the same answer on all ranks.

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


def register_unscale_hooks(optimizer_class: type, before: Callable[..., None], after: Callable[..., None]) -> None:
    """Makes every GradScaler call two hooks around its check of the gradients of an `optimizer_class`.

    Both get the optimizer. `after` also gets the overflow flag of each device, which it may change, and the scaler's
    own device.
    """
    # torch.amp.GradScaler is new in PyTorch 2.3.
    scaler_classes = [getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler]
    for scaler_class in scaler_classes:
        scaler_classes.extend(scaler_class.__subclasses__())  # A subclass may override the method, as FSDP's does.
        if "_unscale_grads_" in vars(scaler_class):
            _wrap_once(scaler_class, optimizer_class, before, after)


@functools.cache
def _wrap_once(
    scaler_class: Any, optimizer_class: type, before: Callable[..., None], after: Callable[..., None]
) -> None:
    unscale, run_before, run_after = scaler_class._unscale_grads_, uncompiled(before), uncompiled(after)

    @functools.wraps(unscale)
    def hooked(scaler: Any, optimizer: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(optimizer, optimizer_class):
            return unscale(scaler, optimizer, *arguments, **options)
        run_before(optimizer)
        found = unscale(scaler, optimizer, *arguments, **options)
        run_after(optimizer, found, scaler._scale.device)
        return found

    scaler_class._unscale_grads_ = hooked

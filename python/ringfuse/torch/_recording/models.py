"""Finds the modules that a program calls itself."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_WRAPPERS = ("_orig_mod", "module")  # torch.compile's, and DDP's and FSDP's.


def live_objects(kind: type) -> list[Any]:
    # `isinstance` would read `__class__`, which proxies answer with imports and warnings.
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def name_of(model: nn.Module) -> str:
    for name in _WRAPPERS:
        if list(model._modules) == [name]:
            return name_of(model._modules[name])
    return type(model).__name__


class ModelFinder:
    """Watches every module for a step. A model is one with parameters that is called from outside all others.

    Global hooks would be simpler, but torch.compile warns of them.
    """

    def __init__(self, before: Callable[..., None], after: Callable[..., None]) -> None:
        self.models: list[nn.Module] = []  # In the order of their first calls.
        self._depth = 0
        self._handles: list[Any] = []
        for module in live_objects(nn.Module):
            with contextlib.suppress(RuntimeError, AttributeError):  # TorchScript's modules refuse hooks.
                hook = module.register_forward_hook(after)
                self._handles += [hook, module.register_forward_pre_hook(before, with_kwargs=True)]

    def enter(self, module: nn.Module) -> bool:
        """Returns whether the module is a model."""
        self._depth += 1
        if self._depth > 1 or torch._C._current_graph_task_id() != -1 or next(module.parameters(), None) is None:
            return False
        if all(module is not model for model in self.models):
            self.models.append(module)
        return True

    def leave(self) -> None:
        self._depth = max(self._depth - 1, 0)

    def stop(self) -> None:
        for handle in self._handles:
            handle.remove()

"""Finds the modules that a program calls itself, and the size of a batch."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

_WRAPPERS = ("_orig_mod", "module")  # torch.compile's, and DDP's and FSDP's.


def live_objects(kind: type) -> list[Any]:
    # `isinstance` would read `__class__`, which proxies answer with imports and warnings.
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def rows_of(value: Any) -> int:
    """The first dimension of the first tensor in it; 0 if it has none."""
    if isinstance(value, Tensor):
        return int(value.size(0)) if value.dim() > 0 else 0
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    return next(filter(None, map(rows_of, parts)), 0)


def size_of_batch(iterator: Any, batch: Any) -> int:
    """A DataLoader's own collate function may put the samples along any dimension."""
    stated = 0 if iterator._collate_fn is default_collate else getattr(iterator._index_sampler, "batch_size", 0)
    return stated or rows_of(batch)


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

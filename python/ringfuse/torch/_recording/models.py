"""Watches the calls of a program's models: the modules with parameters that it calls from outside all others.

It wraps `__call__` in their classes. A forward hook would be saved, copied and scripted with the model, and a global
one would slow every layer.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ringfuse.torch._backward import is_in_backward, uncompiled

is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling

_WRAPPERS = ("_orig_mod", "module")  # torch.compile's, and DDP's and FSDP's.


def name_of(model: nn.Module) -> str:
    for name in _WRAPPERS:
        if list(model._modules) == [name]:
            return name_of(model._modules[name])
    return type(model).__name__


class ModelWatcher:
    def __init__(self, before: Callable[[nn.Module, Any], bool], after: Callable[[], None]) -> None:
        """`before` gets a model and its arguments. `after` follows the call, if `before` has returned True."""
        self.trained: list[nn.Module] = []  # Those that `search` has seen called with gradients, in that order.
        self._before, self._after = before, uncompiled(after)
        self._enter_untraced = uncompiled(self._enter)
        self._models: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self._originals: dict[Any, Any] = {}  # None where the class only inherits its `__call__`.
        self._is_searching = self._is_in_model = False

    def search(self) -> None:
        """Watches every module, until `watch` is called."""
        self._is_searching = True
        self._wrap(nn.Module)

    def watch(self, is_wanted: bool) -> None:
        if self._is_searching or not is_wanted:
            self._is_searching, self.trained = False, []
            while self._originals:
                kind, original = self._originals.popitem()
                kind.__call__ = original
                if original is None:
                    del kind.__call__
        for kind in {type(model) for model in self._models} - set(self._originals) if is_wanted else ():
            self._wrap(kind)

    def _wrap(self, kind: Any) -> None:
        self._originals[kind], call = vars(kind).get("__call__"), kind.__call__

        @functools.wraps(call)
        def watched(module: nn.Module, /, *arguments: Any, **options: Any) -> Any:
            if is_compiling() or self._is_in_model or not self._enter_untraced(module, (arguments, options)):
                return call(module, *arguments, **options)
            try:
                return call(module, *arguments, **options)
            finally:
                self._is_in_model = False
                self._after()

        kind.__call__ = watched

    def _enter(self, module: nn.Module, inputs: Any) -> bool:
        is_model = next(module.parameters(), None) is not None if self._is_searching else module in self._models
        if not is_model or is_in_backward() or torch.jit.is_tracing() or not self._before(module, inputs):
            return False
        if self._is_searching:
            self._models.add(module)
            if torch.is_grad_enabled() and module not in self.trained:
                self.trained.append(module)
        self._is_in_model = True
        return True

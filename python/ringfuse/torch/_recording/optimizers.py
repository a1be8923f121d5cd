"""Finds the updates that end a step."""

from __future__ import annotations

import gc
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

# After this many updates by one other optimizer alone, the first one is taken to have been replaced.
_UPDATES_UNTIL_REPLACED = 20

# After this many updates within one of its own, that one is taken to have ended in an exception.
_MOST_NESTED_UPDATES = 3


def live_optimizers() -> list[Any]:
    # `isinstance` would read `__class__`, which proxies answer with imports and warnings.
    return [each for each in gc.get_objects() if issubclass(type(each), Optimizer)]


def restore_step_hooks(optimizer: Any) -> None:
    """In PyTorch 2.1, the first compilation takes the hooks off the built-in optimizers."""
    wrapper = Optimizer.profile_hook_step(restore_step_hooks).__code__
    kinds: tuple[Any, ...] = type(optimizer).__mro__
    for kind in kinds:
        if kind is not Optimizer and kind.__module__.startswith("torch.optim") and "step" in vars(kind):
            step = inspect.unwrap(kind.step, stop=lambda each: each.__code__ is wrapper)
            if step.__code__ is not wrapper:
                kind.step = Optimizer.profile_hook_step(kind.step)
                kind.step.hooked = True


class Updates:
    """A step ends with the update of the optimizer that stepped first. An update may run within another."""

    def __init__(self) -> None:
        self.running: Any = None
        self._depth = self._nested = 0
        self._first: Callable[[], Any] = lambda: None
        self._others: dict[int, int] = {}

    def enter(self, optimizer: Any) -> bool:
        """Returns whether this update is the outermost."""
        if self.running is None or (self.running is optimizer and self._nested == _MOST_NESTED_UPDATES):
            self.running, self._depth, self._nested = optimizer, 0, 0
            return True
        if self.running is optimizer:
            self._depth, self._nested = self._depth + 1, self._nested + 1
        return False

    def leave(self, optimizer: Any) -> bool:
        """Returns whether this update was the outermost."""
        if self.running is not optimizer:
            return False
        self._depth -= 1
        if self._depth < 0:
            self.running = None
        return self._depth < 0

    def ends_step(self, optimizer: Any) -> bool:
        if optimizer is not (first := self._first()):
            updates = self._others[id(optimizer)] = self._others.get(id(optimizer), 0) + 1
            if first is not None and updates <= _UPDATES_UNTIL_REPLACED:
                return False
            self._first = weakref.ref(optimizer)
        self._others.clear()
        return True

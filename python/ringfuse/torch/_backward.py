"""The two places where the package hooks into autograd: a gradient's arrival, and the end of a backward pass."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


def uncompiled(function: Callable[..., Any]) -> Any:
    """Keeps `torch.compile` from tracing a function that calls the engine. Imports dynamo lazily, as that is slow."""
    disable = importlib.import_module("torch._dynamo").disable
    try:
        return disable(function, reason="ringfuse's gradient exchange cannot be traced. Leave out fullgraph=True")
    except TypeError:  # Older releases take no reason.
        return disable(function)


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


@contextlib.contextmanager
def requiring_grad(parameter: Tensor) -> Iterator[None]:
    """PyTorch refuses hooks on a frozen parameter, but the program may unfreeze it before any backward pass."""
    is_trained = parameter.requires_grad
    if not is_trained:
        parameter.requires_grad_(True)
    try:
        yield
    finally:
        if not is_trained:
            parameter.requires_grad_(False)


def accumulator_of(parameter: Tensor) -> Any:
    """The node that adds to `parameter.grad`. Its hooks last only while a reference to it is kept."""
    with requiring_grad(parameter), torch.inference_mode(False), torch.enable_grad():
        return parameter.view_as(parameter).grad_fn.next_functions[0][0]


class GradientHooks:
    """Calls `after` when backward has added to a parameter's gradient, and on request `before` too."""

    def __init__(self, parameter: Tensor, before: Callable[..., None], after: Callable[..., None]) -> None:
        self._parameter, self._before, self._after = parameter, before, after
        self._kind: object = None
        self._accumulator: Any = None
        self._handles: list[Any] = []
        # This kind of hook survives a change of the parameter's dtype or device, but PyTorch 2.0 lacks it.
        self._has_post_accumulate_hook = hasattr(parameter, "register_post_accumulate_grad_hook")
        if self._has_post_accumulate_hook:
            with requiring_grad(parameter):
                self._handles.append(parameter.register_post_accumulate_grad_hook(after))

    def refresh(self, wants_before: bool) -> None:
        """A parameter that is converted gets a new accumulator, without the old one's hooks."""
        if self._has_post_accumulate_hook and not wants_before:
            return
        kind = (self._parameter.dtype, self._parameter.device)
        if kind != self._kind and (accumulator := accumulator_of(self._parameter)) is not self._accumulator:
            self._accumulator = accumulator
            self._handles.append(accumulator.register_prehook(self._before))
            if not self._has_post_accumulate_hook:
                self._handles.append(accumulator.register_hook(self._after))
        self._kind = kind

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()


def _is_compiled_autograd() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "in_compiled_autograd_region", False))


class AfterBackward:
    """Calls a function when the running backward pass ends, once however often it is asked to."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._queued_in = -1
        self._failure: Exception | None = None

    def request(self) -> None:
        task = torch._C._current_graph_task_id()
        if task == self._queued_in:
            return
        self._queued_in = task
        self.raise_failure()
        callback = self._on_end
        if _is_compiled_autograd():
            # Compiled autograd runs no callbacks, but frees them as `backward` returns.
            weakref.finalize(callback, uncompiled(self._on_compiled_end)).atexit = False
        torch.autograd.Variable._execution_engine.queue_callback(callback)

    def raise_failure(self) -> None:
        """Raises what went wrong at the end of a compiled pass, where nothing can be raised."""
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure

    @functools.cached_property
    def _uncompiled_function(self) -> Any:
        """Within a compiled function, the compiler would trace autograd's callback too."""
        return uncompiled(self._function)

    def _on_compiled_end(self) -> None:
        try:
            self._function()
        except Exception as failure:
            self._failure = failure

    def _on_end(self) -> None:
        outer = torch._C._current_autograd_node()
        if outer is None:
            self._uncompiled_function()
            return
        # This pass ran within a node of another, as under reentrant checkpointing. Wait for the outer pass.
        hooks: list[Any] = []

        def request_again(_gradients: object) -> None:
            for hook in hooks:
                hook.remove()
            self.request()

        hooks.extend(node.register_prehook(request_again) for node, _ in outer.next_functions if node is not None)

"""The two places where the package hooks into autograd: a gradient's arrival, and the end of a backward pass."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


@contextlib.contextmanager
def thawed(parameter: Tensor) -> Iterator[None]:
    """A frozen parameter takes no hook, but may be thawed for any backward pass."""
    is_trained = parameter.requires_grad
    if not is_trained:
        parameter.requires_grad_(True)
    try:
        yield
    finally:
        if not is_trained:
            parameter.requires_grad_(False)


def accumulator_of(parameter: Tensor) -> Any:
    """The node that adds to `parameter.grad`. Its hooks last only while it is kept."""
    with torch.inference_mode(False), torch.enable_grad():
        return parameter.view_as(parameter).grad_fn.next_functions[0][0]


class AfterBackward:
    """Calls a function when the running backward pass ends, once however often it is asked to."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._queued_in = -1

    def request(self) -> None:
        task = torch._C._current_graph_task_id()
        if task != self._queued_in:
            self._queued_in = task
            torch.autograd.Variable._execution_engine.queue_callback(self._on_end)

    def _on_end(self) -> None:
        outer = torch._C._current_autograd_node()
        if outer is None:
            self._function()
            return
        # This pass ran within a node of another, as under reentrant checkpointing. Ask again from the outer one.
        hooks: list[Any] = []

        def ask_again(_gradients: object) -> None:
            for hook in hooks:
                hook.remove()
            self.request()

        hooks.extend(node.register_prehook(ask_again) for node, _ in outer.next_functions if node is not None)

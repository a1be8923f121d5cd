"""Where the recording hooks into PyTorch. The hooks are plain functions, so a model that has one can be pickled."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.data import DataLoader, dataloader

from ringfuse.torch import _context
from ringfuse.torch._backward import is_in_backward, uncompiled
from ringfuse.torch._recording.steps import COMMUNICATION, Steps

_steps: Steps | None = None
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling


def start_recording() -> None:
    """It lasts as long as the running engine."""
    global _steps
    if _recording() is None:
        _install_hooks()
        _steps = Steps(_context.context(), _before_forward, _after_forward)


@contextlib.contextmanager
def updating(optimizer: object) -> Iterator[None]:
    """For the update of an optimizer that is not PyTorch's."""
    _before_update(optimizer)
    yield
    _after_update(optimizer)


def note_future() -> None:
    """DDP waits for its buckets' futures in C++, in a callback that it queues after this one."""
    if (steps := _recording()) and steps.is_timed and not steps.waits_for_futures and is_in_backward():
        steps.waits_for_futures = True
        torch.autograd.Variable._execution_engine.queue_callback(functools.partial(steps.enter, COMMUNICATION))


def _recording() -> Steps | None:
    return _steps if _steps is not None and _steps.context is _context.running else None


def _forget_in_child() -> None:
    global _steps
    _steps = None


@functools.cache
def _install_hooks() -> None:
    os.register_at_fork(after_in_child=_forget_in_child)
    register_optimizer_step_pre_hook(_hook(_before_update, _nothing))
    register_optimizer_step_post_hook(_hook(_after_update, _after_update))
    backward = torch.autograd.backward
    torch.autograd.backward = functools.wraps(backward)(_hook(functools.partial(_timed_backward, backward), backward))
    DataLoader.__iter__ = _timed_input(DataLoader.__iter__, yields_batch=False)
    dataloader._BaseDataLoaderIter.__next__ = _timed_input(dataloader._BaseDataLoaderIter.__next__, yields_batch=True)


def _hook(timed: Callable[..., None], counted: Callable[..., None]) -> Any:
    """Calls one of the two, by the kind of step. Compiled code must not trace the first."""
    guarded = uncompiled(lambda *arguments, **options: timed(*arguments, **options))

    def call(*arguments: Any, **options: Any) -> None:
        chosen = guarded if _is_compiling() else timed if _steps is not None and _steps.is_timed else counted
        chosen(*arguments, **options)

    return call


def _nothing(*_arguments: object) -> None:
    pass


def _before_update(optimizer: object, *_arguments: object) -> None:
    if (steps := _recording()) and steps.is_timed:
        steps.before_update(optimizer)


def _after_update(optimizer: object, *_arguments: object) -> None:
    if steps := _recording():
        steps.after_update(optimizer)


def _before_forward(module: torch.nn.Module, arguments: Any, options: Any) -> None:
    """Within compiled code both hooks do nothing, so they break no graph."""
    if not _is_compiling() and (steps := _recording()) and threading.get_ident() == steps.thread:
        steps.before_forward(module, (arguments, options))


def _after_forward(*_arguments: object) -> None:
    if not _is_compiling() and (steps := _recording()) and threading.get_ident() == steps.thread:
        steps.after_forward()


def _timed_backward(backward: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
    steps = _recording()
    if steps is None or not steps.is_timed or is_in_backward():
        return backward(*arguments, **options)
    steps.before_backward()
    backward(*arguments, **options)
    return steps.after_backward()


def _timed_input(method: Callable[[Any], Any], yields_batch: bool) -> Any:
    @functools.wraps(method)
    def timed(source: Any) -> Any:
        if (steps := _recording()) is None:
            return method(source)
        if holds_step := steps.is_timed and threading.get_ident() == steps.thread:
            steps.before_loading()
        result = method(source)
        if yields_batch:
            steps.samples.add_batch(source, result)
        if holds_step:
            steps.after_loading()
        return result

    return timed

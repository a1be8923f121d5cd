"""Where the recording hooks into PyTorch."""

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
from ringfuse.torch._recording.models import is_compiling
from ringfuse.torch._recording.steps import COMMUNICATION, Steps

_steps: Steps | None = None


def start_recording() -> None:
    """It lasts as long as the running engine, at most."""
    global _steps
    if _recording() is None:
        _forget()
        _install_hooks()
        _steps = Steps(_context.context())


def stop_recording() -> None:
    """Unless it is for a study."""
    if _steps is not None and not _steps.is_in_study:
        _forget()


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


def _forget() -> None:
    global _steps
    if _steps is not None:
        _steps.models.watch(False)
    _steps = None


@functools.cache
def _install_hooks() -> None:
    os.register_at_fork(after_in_child=_forget)
    register_optimizer_step_pre_hook(_hook(_before_update, _before_update))
    register_optimizer_step_post_hook(_hook(_after_update, _after_update))
    backward = torch.autograd.backward
    torch.autograd.backward = functools.wraps(backward)(_hook(functools.partial(_timed_backward, backward), backward))
    DataLoader.__iter__ = _timed_input(DataLoader.__iter__, yields_batch=False)
    dataloader._BaseDataLoaderIter.__next__ = _timed_input(dataloader._BaseDataLoaderIter.__next__, yields_batch=True)


def _hook(general: Callable[..., None], plain: Callable[..., None]) -> Any:
    """The compiler must not trace the recording. Keeping it out takes microseconds, which a plain step saves."""
    untraced = uncompiled(lambda *arguments, **options: general(*arguments, **options))

    def call(*arguments: Any, **options: Any) -> None:
        is_plain = not is_compiling() and _steps is not None and _steps.is_plain
        (plain if is_plain else untraced)(*arguments, **options)

    return call


def _before_update(optimizer: object, *_arguments: object) -> None:
    if steps := _recording():
        steps.before_update(optimizer)


def _after_update(optimizer: object, *_arguments: object) -> None:
    if steps := _recording():
        steps.after_update(optimizer)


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
        try:
            result = method(source)
        except StopIteration:
            steps.samples.end_loop(source)
            raise
        if yields_batch:
            steps.samples.add_batch(source, result)
        if holds_step:
            steps.after_loading()
        return result

    return timed

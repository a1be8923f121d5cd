"""Stopping ahead of a time limit or a preemption, and telling `ringfuse run` of checkpoints."""

from __future__ import annotations

import contextlib
import operator
import os
import signal
import stat
import threading
import time
from types import FrameType

import torch

from ringfuse._children import shield_children
from ringfuse.torch import _settings, _submit
from ringfuse.torch._context import context
from ringfuse.torch._handles import synchronize
from ringfuse.torch._process_sets import global_process_set
from ringfuse.torch._reduction import Reduction, Sum

_STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM)


class _Handler:
    """Records a signal, and passes it on to the program's earlier handler."""

    def __init__(self, number: signal.Signals) -> None:
        self.has_fired = False
        earlier = signal.getsignal(number)
        self._earlier = earlier if callable(earlier) else None
        self.is_rank_only = self._earlier is None
        signal.signal(number, self)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.has_fired = True
        if self._earlier is not None:
            self._earlier(number, frame)


class _StopRequests:
    """This rank's own reasons to stop."""

    def __init__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            raise ValueError("hvd.should_stop sets signal handlers. Make its first call on the main thread")
        self._asked_at, end = time.time(), _settings.slurm_end_time()
        self._deadline: float | None = None
        # A time that has passed is from an earlier job, or a limit that was raised since.
        if end is not None and end > self._asked_at:
            self._deadline = end - min(60, (end - self._asked_at) / 10)
        self._handlers = [_Handler(number) for number in _STOP_SIGNALS]

    def is_requested(self, save_seconds: float) -> bool:
        now = time.time()
        step_seconds, self._asked_at = now - self._asked_at, now
        is_late = self._deadline is not None and now + 2 * step_seconds + save_seconds > self._deadline
        return is_late or any(handler.has_fired for handler in self._handlers)


_requests: _StopRequests | None = None


def should_stop(save_seconds: float = 0) -> bool:
    """Whether to save and exit with status 75. All ranks call it, as after each step, and get the same answer.

    It is true once any rank has had USR1 or TERM since its first call, or SLURM's end time is near. `save_seconds` is
    how long a save takes, if that is more than a few seconds.
    """
    global _requests
    current = context()
    if _requests is None:
        _requests = _StopRequests()
    # A sum, so that ranks which have called `join` can take part.
    votes = torch.tensor(int(_requests.is_requested(save_seconds)), dtype=torch.int32, device="cpu")
    synchronize(_submit.all_reduce(votes, "should_stop", Reduction(Sum, process_set=global_process_set), True))
    current.is_stopping = current.is_stopping or bool(votes)
    return current.is_stopping


def report_checkpoint(step: int) -> None:
    """Tells `ringfuse run` that a checkpoint of `step` is in place, so that this start counts as progress.

    The rank that saved calls it. Under another launcher it does nothing.
    """
    record_event("step", operator.index(step))


def record_event(event: str, number: int) -> None:
    """comm/watchdog/job_record.hpp lists the events. The variable may name any file, so only a pipe is written to."""
    path = _settings.job_record()
    with contextlib.suppress(OSError):
        if path and stat.S_ISFIFO(os.stat(path).st_mode):
            with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                pipe.write(f"{event} {number}\n".encode())


def prepare_signals() -> None:
    shield_children()
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and _settings.job_record() and signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Under `ringfuse run`, it is only a warning.


def ignore_handled_signals() -> None:
    """Python drops its handlers at exit, and a repeated signal would kill a rank that waits for another's save."""
    for number in _STOP_SIGNALS:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_IGN)

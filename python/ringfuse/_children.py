"""Keeps a request to stop from killing a rank's child processes.

SLURM and mpirun signal every process of a rank. A DataLoader's worker that dies of it raises an error in the rank, in
the middle of its save. A new program has no handlers, but it inherits the blocked signals of the thread that starts it.
"""

from __future__ import annotations

import functools
import multiprocessing
import multiprocessing.util
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

_is_worker = False


@contextmanager
def _mask(block: set[signal.Signals], unblock: set[signal.Signals]) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, block)
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, unblock)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@functools.cache
def shield_children() -> None:
    """Applies to the processes that `multiprocessing` or `subprocess` starts after this call."""
    for owner, name, shielded in (
        (BaseProcess, "start", _start_process),
        (multiprocessing.util, "spawnv_passfds", _start_helper),
        (subprocess.Popen, "__init__", _start_program),
    ):
        _wrap(owner, name, shielded)


def _wrap(owner: object, name: str, shielded: Callable[..., Any]) -> None:
    plain = getattr(owner, name)
    setattr(owner, name, functools.wraps(plain)(lambda *args, **kwargs: shielded(plain, *args, **kwargs)))


def _start_process(start: Callable[[BaseProcess], None], process: BaseProcess) -> None:
    target = getattr(process, "_target", None)
    is_worker = str(getattr(target, "__module__", "")).startswith("torch.utils.data")
    own_run = vars(process).get("run")
    vars(process)["run"] = functools.partial(_run_process, process, own_run, is_worker)
    try:
        with _mask({signal.SIGUSR1, signal.SIGTERM}, set()):
            start(process)
    finally:
        del vars(process)["run"]
        if own_run is not None:
            vars(process)["run"] = own_run


def _start_helper(start: Callable[..., int], *args: Any, **kwargs: Any) -> int:
    """Starts one of multiprocessing's own processes, such as its resource tracker."""
    with _mask({signal.SIGUSR1}, set()):
        return start(*args, **kwargs)


def _start_program(start: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    outlives_usr1 = callable(signal.getsignal(signal.SIGUSR1))
    with _mask({signal.SIGUSR1} if outlives_usr1 else set(), {signal.SIGTERM} if _is_worker else set()):
        start(*args, **kwargs)


def _run_process(process: BaseProcess, own_run: Callable[[], None] | None, is_worker: bool) -> None:
    """Runs in the child, which starts with both signals blocked."""
    global _is_worker
    _is_worker = is_worker
    if is_worker or not callable(signal.getsignal(signal.SIGUSR1)):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGUSR1} if is_worker else {signal.SIGUSR1, signal.SIGTERM})
    if is_worker:
        shield_children()
        threading.Thread(target=_end_with_rank, daemon=True).start()
    elif getattr(signal.getsignal(signal.SIGTERM), "is_rank_only", False):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Or `terminate` would not end a forked child.
    own_run() if own_run else type(process).run(process)


def _end_with_rank() -> None:
    """Ends a DataLoader worker when its rank exits or sends TERM, as PyTorch does. Other senders are ignored."""
    rank = multiprocessing.parent_process()
    while rank is not None and rank.is_alive():
        sent = signal.sigtimedwait({signal.SIGTERM}, 0.5)
        if sent is not None and sent.si_pid == rank.pid:
            break
    os._exit(0)

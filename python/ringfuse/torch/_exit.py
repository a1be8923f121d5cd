"""How a rank ends. One that fails ends the others at once, since they may compute for hours before they ask for it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
from typing import Any

from ringfuse._library import check, library
from ringfuse.torch import _job
from ringfuse.torch._handles import close_engine, keep_memory_until_exit
from ringfuse.torch._job import Job
from ringfuse.torch._process_sets import forget_process_sets
from ringfuse.torch._stopping import ignore_handled_signals

_put_off: list[Job] = []


def end_at_exit(started: Job) -> None:
    report, has_crashed = sys.excepthook, False

    def note_crash(*exception: Any) -> None:
        nonlocal has_crashed
        has_crashed = not hasattr(sys, "ps1")
        report(*exception)

    def end() -> None:
        if started.process != os.getpid():
            return
        ignore_handled_signals()
        if not started.is_open:
            return
        _stop_running()
        if has_crashed and started.size > 1:
            sys.stdout.flush()
            sys.stderr.flush()
            library.ringfuse_abort(started.engine, 1)
        # Python does not tell its exit handlers the status, but the C library tells the engine's. After `should_stop`
        # the status is no failure, and the rank waits for the one that saves.
        if started.owns_mpi and not started.is_stopping:
            check(library.ringfuse_close_at_exit(started.engine))
            keep_memory_until_exit()
        else:
            _close(started)

    sys.excepthook = note_crash
    atexit.register(end)


def shutdown() -> None:
    """Waits for all ranks and ends the engine. It is called at exit too.

    While an exception is being handled, the wait is put off until exit, where it is known whether the rank has failed.
    """
    ending, exception = _job.running, sys.exc_info()[1]
    if ending is None:
        return
    _stop_running()
    is_exiting = not threading.main_thread().is_alive()
    if is_exiting or (exception is not None and ending.owns_mpi):
        _put_off.append(ending)
        return
    if isinstance(exception, Exception):
        # The program may end its MPI next, so the wait cannot be put off. The others may end this rank meanwhile.
        print(f"ringfuse: rank {ending.rank} shuts down while it handles this exception:", file=sys.stderr)
        traceback.print_exc()
        sys.stderr.flush()
    _close(ending)


def finish_shutdown() -> None:
    """Before another start."""
    while _put_off:
        _close(_put_off.pop())


def _stop_running() -> None:
    _job.running = None
    forget_process_sets()


def _close(ending: Job) -> None:
    ending.is_open = False
    close_engine(ending.engine)

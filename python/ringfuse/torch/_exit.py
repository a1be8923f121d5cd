"""How a rank ends. A failing rank ends the job at once, since the others may not need it again for hours."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
from typing import Any

from ringfuse._library import check, library
from ringfuse.torch import _context
from ringfuse.torch._context import Context
from ringfuse.torch._handles import close_engine, keep_memory_until_exit
from ringfuse.torch._process_sets import forget_process_sets
from ringfuse.torch._stopping import ignore_handled_signals

_deferred: list[Context] = []


def end_at_exit(started: Context) -> None:
    report, has_crashed = sys.excepthook, False

    def record_crash(*exception: Any) -> None:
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
        # no status counts as a failure, and the rank waits for the one that saves.
        if started.owns_mpi and not started.is_stopping:
            check(library.ringfuse_close_at_exit(started.engine))
            keep_memory_until_exit()
        else:
            _close(started)

    sys.excepthook = record_crash
    atexit.register(end)


def shutdown() -> None:
    """Waits for all ranks and ends the engine. It is called at exit too.

    While an exception is being handled, the wait is deferred until exit, where it is known whether the rank has failed.
    """
    ending, exception = _context.running, sys.exc_info()[1]
    if ending is None:
        return
    _stop_running()
    is_exiting = not threading.main_thread().is_alive()
    if is_exiting or (exception is not None and ending.owns_mpi):
        _deferred.append(ending)
        return
    if isinstance(exception, Exception):
        # The program may end its MPI next, so the wait cannot be deferred. The others may end this rank meanwhile.
        print(f"ringfuse: rank {ending.rank} shuts down while it handles this exception:", file=sys.stderr)
        traceback.print_exc()
        sys.stderr.flush()
    _close(ending)


def finish_shutdown() -> None:
    """Completes any deferred shutdown, before `init` starts a new engine."""
    while _deferred:
        _close(_deferred.pop())


def _stop_running() -> None:
    _context.running = None
    forget_process_sets()


def _close(ending: Context) -> None:
    ending.is_open = False
    close_engine(ending.engine)

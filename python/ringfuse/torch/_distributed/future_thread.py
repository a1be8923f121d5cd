"""The thread on which futures complete while the program goes on."""

from __future__ import annotations

import atexit
import queue
import threading
from collections.abc import Callable
from typing import Any

_this_thread = threading.local()


def is_in_callback() -> bool:
    return hasattr(_this_thread, "completes_futures")


class FutureThread:
    """Takes its jobs in order. Each waits outside PyTorch, and then hands what the wait returned to `complete`."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None]] | None] = queue.SimpleQueue()
        self._completing = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="ringfuse futures", daemon=True)
        self._thread.start()
        atexit.register(self._hold)

    @classmethod
    def for_one(cls, wait: Callable[[], Any], complete: Callable[[Any], None]) -> FutureThread:
        thread = cls()
        thread.add(wait, complete)
        thread.stop()
        return thread

    def add(self, wait: Callable[[], Any], complete: Callable[[Any], None]) -> None:
        self._jobs.put((wait, complete))

    def stop(self) -> None:
        """It ends after the jobs that it has."""
        self._jobs.put(None)

    def join(self) -> None:
        self._thread.join()

    def _hold(self) -> None:
        """A thread that is inside PyTorch when the interpreter ends would abort the process."""
        self._completing.acquire(timeout=2)

    def _run(self) -> None:
        _this_thread.completes_futures = True
        while (job := self._jobs.get()) is not None:
            outcome = job[0]()
            with self._completing:
                job[1](outcome)
                del job  # Freeing a tensor enters PyTorch too.
        atexit.unregister(self._hold)

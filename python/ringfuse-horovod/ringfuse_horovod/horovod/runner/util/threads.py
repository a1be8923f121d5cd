"""Running a function in the background."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable


def in_thread(
    target: Callable[..., object],
    args: tuple[object, ...] = (),
    name: str | None = None,
    daemon: bool = True,
    silent: bool = False,
) -> threading.Thread:
    """Starts `target(*args)` in a new thread, and returns the thread. `silent` hides an exception that it raises."""
    if not isinstance(args, tuple):
        raise ValueError(f"args is a {type(args).__name__}. Give a tuple, as in (value,)")

    def run() -> None:
        with contextlib.suppress(Exception) if silent else contextlib.nullcontext():
            target(*args)

    thread = threading.Thread(target=run, name=name, daemon=daemon)
    thread.start()
    return thread

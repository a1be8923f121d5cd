"""Collectives in flight, and the handles that programs hold for them."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ringfuse._library import check, error_for, library
from ringfuse.torch._buffers import stream_of
from ringfuse.torch._context import context


def _record_stream(memory: Any, stream: Any) -> None:
    """PyTorch reuses a freed tensor at once on the stream that made it, which need not be the one that has waited."""
    if isinstance(memory, (list, tuple)):
        for part in memory:
            _record_stream(part, stream)
    else:
        memory.record_stream(stream)


class Request:
    """One ringfuse_request. It is kept until the collective ends, since the engine works on its `memory`."""

    __slots__ = ("gpu", "memory", "pointer", "result")

    result: Any

    def __init__(self, submit: Any, name: str, arguments: Sequence[object], gpu: int, memory: object) -> None:
        pointer = ctypes.c_void_p()
        text = name.encode(errors="backslashreplace").replace(b"\0", b"\\0")
        if status := submit(context().engine, text, *arguments, ctypes.byref(pointer)):
            raise error_for(status)
        self.pointer = pointer.value
        self.gpu = gpu
        self.memory = memory
        _unreleased.add(self)

    def wait(self) -> int:
        """Returns the engine's status. On a GPU it is the current stream that waits."""
        status: int = library.ringfuse_wait(self.pointer, stream_of(self.gpu))
        if self.gpu >= 0:
            _record_stream(self.memory, torch.cuda.current_stream(self.gpu))
        return status

    def release(self) -> None:
        _unreleased.remove(self)
        library.ringfuse_release(self.pointer)
        self.pointer = None


_unreleased: set[Request] = set()
_Pending = tuple[Sequence[Request], Callable[[], Any]]
_in_flight: dict[int, Request | _Pending] = {}
_numbers = itertools.count(1)


def handle_for(requests: Sequence[Request], result: Callable[[], Any]) -> int:
    """`result` is called once the requests have succeeded."""
    handle = next(_numbers)
    _in_flight[handle] = (requests, result)
    return handle


def handle_with(request: Request, result: object) -> int:
    """For a result that needs no further work. It makes no closure, since thousands keep the garbage collector busy."""
    request.result = result
    handle = next(_numbers)
    _in_flight[handle] = request
    return handle


def _pending(entry: Request | _Pending) -> _Pending:
    return ((entry,), lambda: entry.result) if isinstance(entry, Request) else entry


def merge_handles(handles: Sequence[int], combine: Callable[[list[Any]], Any] = list) -> int:
    """One handle in place of several. Its result is made from the list of theirs."""
    parts = [_pending(_in_flight.pop(handle)) for handle in handles]
    requests = [request for part, _ in parts for request in part]
    return handle_for(requests, lambda: combine([result() for _, result in parts]))


def poll(handle: int) -> bool:
    """Whether `synchronize` would return at once."""
    entry = _in_flight.get(handle)
    return entry is None or all(library.ringfuse_is_done(request.pointer) for request in _pending(entry)[0])


def synchronize(handle: int) -> Any:
    """Waits for a collective and returns its result, or None if the handle was synchronized already.

    On a GPU it does not wait for the device: later work on the current stream sees the result.
    """
    entry = _in_flight.pop(handle, None)
    if entry is None:
        return None
    if isinstance(entry, Request):
        try:
            check(entry.wait())
        finally:
            entry.release()
        return entry.result
    requests, result = entry
    failure = None
    for request in requests:  # All of them, so that none is left working on memory that is freed.
        if (status := request.wait()) and failure is None:
            failure = error_for(status)
    try:
        if failure is not None:
            raise failure
        return result()
    finally:
        for request in requests:
            request.release()


def keep_memory_until_exit() -> None:
    """The engine outlives the interpreter, and may still work on tensors that nobody has waited for."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_unreleased)))


def close_engine(engine: int | None) -> None:
    """Drops the handles that nobody has waited for. A thread that is waiting releases its own."""
    unwanted = [request for entry in list(_in_flight.values()) for request in _pending(entry)[0]]
    _in_flight.clear()
    check(library.ringfuse_close(engine))
    for request in unwanted:
        request.release()

"""A group's collective, send or receive in flight."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ringfuse._library import TIMED_OUT, error_for, library
from ringfuse.torch._buffers import stream_of

_in_flight: set[Operation] = set()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_in_flight))  # The engine outlives the interpreter, and uses the tensors.
_dropped: collections.deque[Operation] = collections.deque()
_serials = itertools.count()
_finishing = threading.RLock()


@functools.cache
def _side_stream(gpu: int) -> Any:
    return torch.cuda.Stream(gpu)


def side_stream_of(gpu: int) -> Any:
    return _side_stream(gpu).cuda_stream if gpu >= 0 else 0


def off_the_current_stream(gpu: int) -> Any:
    """For a wait that the program has not asked for, which must not hold up its kernels."""
    return torch.cuda.stream(_side_stream(gpu)) if gpu >= 0 else contextlib.nullcontext()


class Operation:
    """One ringfuse_request, with the tensors that it works on. `finish` copies results to the program's tensors."""

    __slots__ = (
        "_finished",
        "error",
        "finish",
        "gpu",
        "is_over",
        "is_reported",
        "pointer",
        "serial",
        "stream",
        "tensors",
    )

    def __init__(
        self, pointer: int | None, gpu: int, tensors: Sequence[Tensor], finish: Callable[[], object] | None
    ) -> None:
        self.pointer = pointer
        self.serial = next(_serials)
        self.gpu = gpu
        self.stream = stream_of(gpu)
        self.tensors = tensors
        self.finish = finish
        self.is_over = self.is_reported = False
        self.error: Exception | None = None
        self._finished: Any = None
        _in_flight.add(self)

    def __del__(self, release: Any = library.ringfuse_release, warn: Any = warnings.warn) -> None:
        release(self.pointer)
        if self.error is not None and not self.is_reported:
            warn(f"an operation that nobody waited for has failed: {self.error}", RuntimeWarning)

    def is_done(self) -> bool:
        return self.is_over or bool(library.ringfuse_is_done(self.pointer))

    def wait(self, seconds: float) -> None:
        """On a GPU it is the current stream that waits. Raises only a timeout, and keeps any other error."""
        if self.is_over and self.gpu < 0:
            return
        if status := library.ringfuse_wait_for(self.pointer, stream_of(self.gpu), seconds):
            if status == TIMED_OUT:
                raise error_for(status)
            self.error = error_for(status)
        elif self.gpu >= 0:
            self._finish_on_gpu()
        elif self.finish is not None:
            self._finish()
        self.is_over = True
        self.tensors, self.finish = (), None
        _in_flight.discard(self)

    def _finish(self) -> None:
        with _finishing, torch.inference_mode():  # So that it may write to parameters and to inference tensors.
            if (finish := self.finish) is None:
                return
            try:
                finish()
            except RuntimeError as error:
                self.error = error
            if self.gpu >= 0:
                self._finished = torch.cuda.current_stream(self.gpu).record_event()
            self.finish = None

    def _finish_on_gpu(self) -> None:
        stream = torch.cuda.current_stream(self.gpu)
        # PyTorch reuses a freed tensor at once on the stream that made the call. To hold it back costs memory, so that
        # is done only if another stream waits.
        for tensor in self.tensors if stream.cuda_stream != self.stream else ():
            tensor.record_stream(stream)
        if self.finish is not None:
            self._finish()
        if self._finished is not None:
            stream.wait_event(self._finished)

    def raise_error(self) -> None:
        if self.error is not None:
            self.is_reported = True
            raise self.error

    def drop(self) -> None:
        """The program has let go of it, and will not wait."""
        if not self.is_over:
            _dropped.append(self)


def free_dropped() -> None:
    """Lets go of the tensors of dropped operations that are done. One that is not goes to the back of the line."""
    with contextlib.suppress(IndexError):
        while _dropped:
            operation = _dropped.popleft()
            if not operation.is_done():
                return _dropped.append(operation)
            with off_the_current_stream(operation.gpu):
                operation.wait(0)

"""A group of the C interface, with calls that take dense tensors."""

from __future__ import annotations

import array
import collections
import contextlib
import ctypes
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ringfuse._library import TIMED_OUT, check, error_for, library
from ringfuse.errors import TimedOutError, UnsupportedError
from ringfuse.torch import _context, _settings
from ringfuse.torch._buffers import buffer_of, descriptor_of, pack_call
from ringfuse.torch._context import context
from ringfuse.torch._distributed.operation import Operation, free_dropped, side_stream_of
from ringfuse.torch._distributed.tensors import Finish, as_known_type

ANY_SOURCE = -1

# A wait that times out raises an error, which the program may handle. The watchdog is for what no wait notices, such as
# a kernel that never ends, so it comes this many seconds later.
WATCHDOG_DELAY = 60


def allow_waits_of(seconds: float) -> None:
    if _context.running is not None and not _settings.sets_stall_timeout():
        library.ringfuse_extend_stall_timeout(_context.running.engine, seconds + WATCHDOG_DELAY)


def packed_counts(counts: Sequence[int] | None, like: Tensor) -> bytes | None:
    """The engine counts a complex number as two."""
    if counts is None:
        return None
    return array.array("q", [2 * count for count in counts] if like.dtype.is_complex else counts).tobytes()


class Group:
    def __init__(self, name: str, ranks: Sequence[int], timeout: float) -> None:
        pointer = ctypes.c_void_p()
        members = (ctypes.c_int * len(ranks))(*ranks)
        check(library.ringfuse_group_open(context().engine, name.encode(), members, len(ranks), ctypes.byref(pointer)))
        self.size = len(ranks)
        self.member = ranks.index(context().rank)
        self.timeout = timeout
        self._pointer = pointer.value
        self._process = os.getpid()
        self._unfinished: collections.deque[Operation] = collections.deque()
        self._timed_out: dict[Operation, str] = {}
        allow_waits_of(timeout)

    def close(self) -> None:
        pointer, self._pointer = self._pointer, None
        if pointer is not None and self._process == os.getpid():
            library.ringfuse_group_close(pointer)

    def submit(
        self,
        function: Any,
        buffers: Sequence[Sequence[Tensor]],
        arguments: Sequence[object],
        waits_next: bool,
        finish: Finish | None = None,
        op: int = 0,
        prescale: float = 1.0,
    ) -> Operation:
        """Each list of tensors is one argument of the C function, and the other arguments follow."""
        gpu, packed, descriptors = -1, [], []
        tensors: list[Tensor] = []
        for listed in buffers:
            joined = b""
            for tensor in listed:
                known = as_known_type(tensor)
                descriptor = descriptor_of(known)
                descriptors.append(descriptor)  # The engine reads the shapes through them.
                joined += buffer_of(known, descriptor)
                gpu = descriptor.gpu
            packed.append(joined or None)
            tensors += listed
        call = pack_call(gpu, 0, op, prescale, waits_next=waits_next)
        self._require_usable(gpu)
        free_dropped()
        pointer = ctypes.c_void_p()
        if status := function(self._pointer, call, *packed, *arguments, ctypes.byref(pointer)):
            raise error_for(status)
        operation = Operation(pointer.value, gpu, tensors, finish)
        if finish is not None:
            self._unfinished.append(operation)
        return operation

    def _require_usable(self, gpu: int) -> None:
        if self._pointer is None:
            raise ValueError("the process group has been destroyed. Make a new one")
        if self._process != os.getpid():
            raise UnsupportedError(
                "a forked process, such as a DataLoader's worker, cannot use its rank's process group. Make the call "
                "in the rank itself"
            )
        if self._timed_out:
            raise TimedOutError(
                f"an earlier call has timed out, so the group's ranks may be out of step: "
                f"{next(iter(self._timed_out.values()))}. Wait for that call again, or make a new group"
            )
        if gpu >= 0 and torch.cuda.is_current_stream_capturing():
            raise UnsupportedError(
                "a CUDA graph cannot capture a call of ringfuse, since the ranks compare it on the host. Capture only "
                'the work between collectives, or give these tensors a group with backend="nccl"'
            )

    def wait(self, operation: Operation, seconds: float, is_poll: bool = False) -> None:
        """With `is_poll`, the program knows that the operation stays in flight after a timeout."""
        try:
            operation.wait(seconds)
        except TimedOutError as error:
            if not is_poll:
                self._timed_out[operation] = str(error)
            raise
        if self._timed_out:
            self._timed_out.pop(operation, None)
        if self._unfinished:
            self._finish_up_to(operation)

    def _finish_up_to(self, last: Operation) -> None:
        """A program may wait only for a later operation, such as a barrier."""
        for earlier in self._unfinished.copy():
            if earlier.serial <= last.serial and earlier.is_done():
                earlier.wait(0)
                with contextlib.suppress(ValueError):  # Another thread may have been faster.
                    self._unfinished.remove(earlier)

    def time_out(self, operation: Operation) -> Exception | None:
        """Waits without finishing it, and returns the error if the group's time runs out."""
        status = library.ringfuse_wait_for(operation.pointer, side_stream_of(operation.gpu), self.timeout)
        if status != TIMED_OUT:
            return None
        error = error_for(status)
        self._timed_out[operation] = str(error)
        return error

"""A group of the C interface, with calls that take dense tensors."""

from __future__ import annotations

import array
import collections
import contextlib
import ctypes
import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ringfuse._library import TIMED_OUT, check, error_for, library
from ringfuse.torch._buffers import buffer_of, descriptor_of, pack_call
from ringfuse.torch._context import context
from ringfuse.torch._distributed.operation import Operation, free_dropped, side_stream_of
from ringfuse.torch._distributed.tensors import Finish, as_known_type

ANY_SOURCE = -1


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
        if self._pointer is None:
            raise ValueError("the process group has been destroyed. Make a new one")
        free_dropped()
        pointer = ctypes.c_void_p()
        if status := function(self._pointer, call, *packed, *arguments, ctypes.byref(pointer)):
            raise error_for(status)
        operation = Operation(pointer.value, gpu, tensors, finish)
        if finish is not None:
            self._unfinished.append(operation)
        return operation

    def wait(self, operation: Operation, seconds: float) -> None:
        """Also finishes earlier operations that are done, since a program may wait only for a later barrier."""
        operation.wait(seconds)
        if not self._unfinished:
            return
        for earlier in self._unfinished.copy():
            if earlier.serial > operation.serial:
                break
            if not earlier.is_over and earlier.is_done():
                earlier.wait(0)
            if earlier.is_over:
                with contextlib.suppress(ValueError):  # Another thread may have been faster.
                    self._unfinished.remove(earlier)

    def time_out(self, operation: Operation) -> Exception | None:
        """Waits without finishing it, and returns the error if the group's time runs out."""
        status = library.ringfuse_wait_for(operation.pointer, side_stream_of(operation.gpu), self.timeout)
        return error_for(status) if status == TIMED_OUT else None

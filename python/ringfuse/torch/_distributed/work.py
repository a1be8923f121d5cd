"""The handle that torch.distributed's calls return, and its future."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ringfuse._library import library
from ringfuse.torch._distributed import kept_works
from ringfuse.torch._distributed.future_thread import FutureThread, is_in_callback
from ringfuse.torch._distributed.group import Group, allow_waits_of
from ringfuse.torch._distributed.operation import Operation, off_the_current_stream
from ringfuse.torch._distributed.untraced import untraced
from ringfuse.torch._recording import note_future


@untraced
class Work(dist.Work):
    """One call of the program, which may take several operations."""

    completes_futures_at_once = False
    own_timeout: timedelta | None = None
    _profiling: FutureThread | None = None

    def __init__(
        self,
        group: Group,
        operations: Sequence[Operation],
        result: list[Tensor],
        futures: Callable[[], FutureThread] | None = None,
    ) -> None:
        """`futures` gives the group's thread. A send or a receive has none, since it ends in any order."""
        dist.Work.__init__(self)
        self.operations = operations
        self._group = group
        self._result = result
        self._futures = futures
        self._future: Any = None
        for operation in operations:
            if operation.finish is not None:
                operation.tensors = [*operation.tensors, *result]
        if kept_works.IS_NEEDED and futures is not None:
            kept_works.keep(self, sum(tensor.numel() * tensor.element_size() for tensor in result))

    def __del__(self) -> None:
        for operation in self.operations:
            operation.drop()

    @property
    def gpu(self) -> int:
        return max((operation.gpu for operation in self.operations), default=-1)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """On a GPU it returns once the operation is queued, and later work on the current stream sees the result."""
        if kept_works.IS_NEEDED:
            kept_works.note_use(self)
        # To PyTorch a timeout of zero means none.
        seconds = (timeout or self.own_timeout or timedelta(0)).total_seconds()
        if seconds:
            allow_waits_of(seconds)
        for operation in self.operations:
            self._group.wait(operation, seconds or self._group.timeout, is_poll=bool(timeout))
        if self._profiling is not None:
            self._profiling.join()
        for operation in self.operations:
            operation.raise_error()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        """A program that sees True may use the result without a wait, so this does the wait for it."""
        if not all(operation.is_done() for operation in self.operations):
            return False
        for operation in self.operations:
            self._group.wait(operation, 0)
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return next((operation.error for operation in self.operations if operation.error is not None), None)

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def _source_rank(self) -> int:
        source: int = library.ringfuse_source(self.operations[0].pointer)
        return source

    source_rank = _source_rank

    def get_future(self) -> Any:
        if self._future is not None:
            return self._future
        if kept_works.IS_NEEDED:
            kept_works.note_use(self)
        note_future()
        future = torch.futures.Future(devices=[self.gpu] if self.gpu >= 0 else None)
        # C++ code sees an error only if a callback raises it.
        self._future = future.then(torch.futures.Future.value)
        # On a GPU a collective's future is complete once it is queued, as with NCCL, so callbacks run in the program's
        # order. A callback may itself wait for a future, which its own thread then could not complete.
        is_collective = self._futures is not None
        is_prompt = (is_collective and (self.gpu >= 0 or self.completes_futures_at_once)) or is_in_callback()
        if is_prompt or all(operation.is_done() for operation in self.operations):
            self._complete(future, None)
        else:
            start = FutureThread.for_one if self._futures is None else self._futures().add
            start(self._wait_in_engine, functools.partial(self._complete, future))
        return self._future

    def show_in_profiler(self, name: str, inputs: Sequence[Tensor]) -> None:
        """Adds a span that lasts until the operations end, as the other back ends do."""
        span, ended = torch.autograd._record_function_with_args_enter(name, *inputs), torch.futures.Future()
        torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(span, ended)
        self._profiling = FutureThread.for_one(self._wait_in_engine, lambda _: ended.set_result(None))

    def _wait_in_engine(self) -> Exception | None:
        """Returns the error of a timeout."""
        return next(filter(None, map(self._group.time_out, self.operations)), None)

    def _complete(self, future: Any, error: Exception | None) -> None:
        with off_the_current_stream(self.gpu):
            try:
                if error is None:
                    self.wait()
            except Exception as raised:  # noqa: BLE001
                error = raised
            future.set_result(self._result) if error is None else future.set_exception(error)

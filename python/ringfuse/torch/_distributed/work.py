"""The handle that torch.distributed's calls return, and its future."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ringfuse._library import library
from ringfuse.torch._distributed.future_thread import FutureThread, is_in_callback
from ringfuse.torch._distributed.group import Group
from ringfuse.torch._distributed.operation import Operation, off_the_current_stream

# Before 2.6, PyTorch's C++ code keeps only its own half of a Work. It uses one once, or twice in a row.
_NEEDS_KEEPING = torch.__version__ < (2, 6)
_unused: dict[int, Work] = {}
_last_used: collections.deque[Work] = collections.deque(maxlen=2)
_MOST_KEPT = 1024


class Work(dist.Work):
    """One call of the program, which may take several operations."""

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
        if _NEEDS_KEEPING and futures is not None:
            _unused[id(self)] = self
            if len(_unused) > _MOST_KEPT:
                del _unused[next(iter(_unused))]

    def __del__(self) -> None:
        for operation in self.operations:
            operation.drop()

    @property
    def gpu(self) -> int:
        return max((operation.gpu for operation in self.operations), default=-1)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """On a GPU it returns once the operation is queued, and later work on the current stream sees the result."""
        if _unused and _unused.pop(id(self), None) is not None:
            _last_used.append(self)
        # To PyTorch a wait's timeout of zero means none.
        limit = timeout or self.own_timeout
        seconds = self._group.timeout if limit is None else limit.total_seconds()
        for operation in self.operations:
            self._group.wait(operation, seconds)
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
        if _unused and _unused.pop(id(self), None) is not None:
            _last_used.append(self)
        future = torch.futures.Future(devices=[self.gpu] if self.gpu >= 0 else None)
        # C++ code sees an error only if a callback raises it.
        self._future = future.then(torch.futures.Future.value)
        # On a GPU a collective's future is complete once it is queued, as with NCCL, so callbacks run in the program's
        # order. A callback may itself wait for a future, which its own thread then could not complete.
        is_prompt = (self.gpu >= 0 and self._futures is not None) or is_in_callback()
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


def let_ddp_keep_works() -> None:
    """DDP's join hands a Work to C++, which keeps only its own half, for many steps. So it gets one in C++ alone."""
    plain = dist.Reducer._set_forward_pass_work_handle

    def set_handle(reducer: Any, work: Any, *arguments: Any) -> None:
        if isinstance(work, Work):
            work = torch._C._distributed_c10d._create_work_from_future(work.get_future())
        plain(reducer, work, *arguments)

    dist.Reducer._set_forward_pass_work_handle = set_handle

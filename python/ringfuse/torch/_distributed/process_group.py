"""The back end's ProcessGroup. PyTorch calls it from Python and from C++, by names that vary with its version."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ringfuse.errors import UnsupportedError
from ringfuse.torch._distributed import collectives
from ringfuse.torch._distributed.future_thread import FutureThread
from ringfuse.torch._distributed.group import ANY_SOURCE, Group, allow_waits_of
from ringfuse.torch._distributed.monitored_barrier import monitored_barrier
from ringfuse.torch._distributed.operation import Operation
from ringfuse.torch._distributed.reductions import all_reduce_sparse
from ringfuse.torch._distributed.untraced import untraced
from ringfuse.torch._distributed.work import Work

NAME = "ringfuse"
_TRANSFERS = ("send", "recv", "recvAnySource")

Tensors = Sequence[Tensor]

# The methods also take the short forms of PyTorch's own: one tensor for a list of one, and an op or a root for options.


def _one(tensors: Any) -> Any:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise UnsupportedError(f"a rank gives one tensor to a call, not {len(tensors)}. Start a rank for each GPU")
    return tensors[0]


def _parts(lists: Any) -> Any:
    return lists if not lists or isinstance(lists[0], Tensor) else _one(lists)


def _op(opts: Any) -> Any:
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _root(opts: Any) -> int:
    return 0 if opts is None else int(getattr(opts, "rootRank", opts))


def _waits(opts: Any) -> bool:
    return not getattr(opts, "asyncOp", True)


def _timeout(opts: Any) -> timedelta | None:
    timeout = getattr(opts, "timeout", None)
    return timeout if timeout is not None and timeout > timedelta(0) else None


@untraced
class ProcessGroupRingfuse(dist.ProcessGroup):
    # PyTorch asks a group's back end for these, and a group in Python is its own back end.
    supports_coalescing = supports_splitting = supports_shrinking = supports_time_estimate = False
    _device_types = (torch.device("cpu"), torch.device("cuda"))

    def __init__(self, options: Any, ranks: Sequence[int], label: str) -> None:
        super().__init__(options.group_rank, options.group_size)
        self._group = Group(label, ranks, options.timeout.total_seconds())
        self._store = options.store
        self._name, self._description = options.group_id, "undefined"
        self._collectives = 0
        self._future_thread: FutureThread | None = None
        self._coalesced: list[Work] | None = None
        # Older versions of PyTorch only drop a group that they destroy. At exit the engine closes all groups.
        self._close = weakref.finalize(self, self._group.close)
        self._close.atexit = False

    def _futures(self) -> FutureThread:
        if self._future_thread is None:
            self._future_thread = FutureThread()
            weakref.finalize(self, self._future_thread.stop).atexit = False
        return self._future_thread

    def _work(self, name: str, operations: Sequence[Operation], inputs: Tensors, result: Tensors) -> Work:
        is_collective = name not in _TRANSFERS
        work = Work(self._group, operations, list(result), self._futures if is_collective else None)
        self._collectives += is_collective
        if self._coalesced is not None:
            self._coalesced.append(work)
        if torch.autograd._profiler_enabled():
            work.show_in_profiler(f"{NAME}:{name}", inputs)
        return work

    def allreduce(self, tensors: Any, opts: Any = None, *, op: Any = None) -> Work:
        tensor, op = _one(tensors), _op(opts if op is None else op)
        if tensor.layout is not torch.strided:
            all_reduce_sparse(self._group, tensor, op)
            return self._work("sparse_all_reduce", (), [tensor], [tensor])
        operation = collectives.all_reduce(self._group, tensor, op, _waits(opts))
        return self._work("all_reduce", [operation], [tensor], [tensor])

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._work("all_reduce", collectives.all_reduce_many(self._group, tensors, _op(opts)), tensors, tensors)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = dist.ReduceOp.SUM, *, root: int | None = None) -> Work:
        tensor = _one(tensors)
        operation = collectives.reduce(
            self._group, tensor, getattr(opts, "reduceOp", op), root or _root(opts), _waits(opts)
        )
        return self._work("reduce", [operation], [tensor], [tensor])

    def broadcast(self, tensors: Any, opts: Any = None, *, root: int | None = None) -> Work:
        tensor = _one(tensors)
        operation = collectives.broadcast(self._group, tensor, root or _root(opts), _waits(opts))
        return self._work("broadcast", [operation], [tensor], [tensor])

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        outputs, tensor = _parts(output_tensors), _one(input_tensors)
        operation = collectives.all_gather(self._group, outputs, tensor, _waits(opts))
        return self._work("all_gather", [operation], [tensor], outputs)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        operation = collectives.all_gather(self._group, output, tensor, _waits(opts))
        return self._work("all_gather", [operation], [tensor], [output])

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        operations = [
            collectives.all_gather(self._group, output, tensor, False) for output, tensor in zip(outputs, inputs)
        ]
        return self._work("all_gather", operations, inputs, outputs)

    def allgather_coalesced(self, output_lists: Sequence[Tensors], input_list: Tensors, opts: Any = None) -> Work:
        """The outputs are by rank, and then by tensor."""
        if any(len(outputs) != len(input_list) for outputs in output_lists):
            raise ValueError(f"there are {len(input_list)} inputs. Give as many outputs for each rank")
        pairs = zip(zip(*output_lists), input_list)
        operations = [collectives.all_gather(self._group, outputs, tensor, False) for outputs, tensor in pairs]
        return self._work("all_gather", operations, input_list, [each for outputs in output_lists for each in outputs])

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        output, parts = _one(output_tensors), _parts(input_tensors)
        operation = collectives.reduce_scatter(self._group, output, parts, _op(opts), _waits(opts))
        return self._work("reduce_scatter", [operation], parts, [output])

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        operation = collectives.reduce_scatter(self._group, output, tensor, _op(opts), _waits(opts))
        return self._work("reduce_scatter", [operation], [tensor], [output])

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs)
        operations = [
            collectives.reduce_scatter(self._group, output, tensor, _op(opts), False) for output, tensor in pairs
        ]
        return self._work("reduce_scatter", operations, inputs, outputs)

    def gather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        outputs, tensor = _parts(output_tensors), _one(input_tensors)
        operation = collectives.gather(self._group, outputs, tensor, _root(opts), _waits(opts))
        return self._work("gather", [operation], [tensor], outputs)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        operation = collectives.gather(self._group, output, tensor, _root(opts), _waits(opts))
        return self._work("gather", [operation], [tensor], [output])

    def scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        output, parts = _one(output_tensors), _parts(input_tensors)
        operation = collectives.scatter(self._group, output, parts, _root(opts), _waits(opts))
        return self._work("scatter", [operation], parts, [output])

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        operation = collectives.all_to_all(self._group, outputs, inputs, _waits(opts))
        return self._work("all_to_all", [operation], inputs, outputs)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], opts: Any = None
    ) -> Work:
        operation = collectives.all_to_all_single(self._group, output, tensor, output_rows, input_rows, _waits(opts))
        return self._work("all_to_all", [operation], [tensor], [output])

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def send(self, tensors: Any, destination: int, tag: int = 0) -> Work:
        tensor = _one(tensors)
        return self._work("send", [collectives.send(self._group, tensor, destination, tag)], [tensor], [tensor])

    def recv(self, tensors: Any, source: int, tag: int = 0) -> Work:
        tensor, name = _one(tensors), "recvAnySource" if source == ANY_SOURCE else "recv"
        return self._work(name, [collectives.receive(self._group, tensor, source, tag)], [tensor], [tensor])

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Work:
        return self.recv(tensors, ANY_SOURCE, tag)

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Work:
        if torch.cuda.is_initialized():
            torch.cuda.current_stream().synchronize()  # Programs written for NCCL rely on this.
        work = self._work("barrier", [collectives.barrier(self._group, _waits(opts))], (), ())
        work.own_timeout = _timeout(opts) if timeout is None else timeout
        return work

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        monitored_barrier(
            self._group, self._group.timeout if timeout is None else timeout.total_seconds(), wait_all_ranks
        )

    def start_coalescing(self, _device: torch.device) -> None:
        """Sends and receives need no grouping here, since none holds up another."""
        self._coalesced = []

    def end_coalescing(self, _device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return Work(self._group, [operation for work in works for operation in work.operations], [])

    _start_coalescing = start_coalescing
    _end_coalescing = end_coalescing

    def shutdown(self) -> None:
        self._close()

    abort = shutdown

    def set_timeout(self, timeout: timedelta) -> None:
        self._group.timeout = timeout.total_seconds()
        allow_waits_of(self._group.timeout)

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, _device: torch.device) -> ProcessGroupRingfuse:
        return self

    get_backend = _get_backend

    def _get_sequence_number_for_group(self) -> int:
        return self._collectives

    def getBackendName(self) -> str:  # noqa: N802
        return NAME

    def getGroupName(self) -> str:  # noqa: N802
        return str(self._name)

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description

    _set_group_name, _set_group_desc = setGroupName, setGroupDesc
    group_name, group_desc = property(getGroupName), property(getGroupDesc)

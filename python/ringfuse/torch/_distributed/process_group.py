"""The ProcessGroup of the back end. PyTorch calls its methods from Python and from C++, by names that vary with its version."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ringfuse.errors import UnsupportedError
from ringfuse.torch._distributed import collectives
from ringfuse.torch._distributed.group import ANY_SOURCE, Group
from ringfuse.torch._distributed.operation import Operation
from ringfuse.torch._distributed.reductions import all_reduce_sparse
from ringfuse.torch._distributed.work import FutureThread, Work

NAME = "ringfuse"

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
        self._coalesced: list[Work] | None = None
        # Older versions of PyTorch only drop a group that they destroy. At exit the engine closes all groups.
        self._close = weakref.finalize(self, self._group.close)
        self._close.atexit = False

    @functools.cached_property
    def _future_thread(self) -> FutureThread:
        thread = FutureThread()
        weakref.finalize(self, thread.stop).atexit = False
        return thread

    def _work(self, operations: Sequence[Operation], result: Tensors, is_transfer: bool = False) -> Work:
        work = Work(self._group, operations, list(result), None if is_transfer else lambda: self._future_thread)
        self._collectives += not is_transfer
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def allreduce(self, tensors: Any, opts: Any = None, *, op: Any = None) -> Work:
        tensor = _one(tensors)
        if tensor.layout is not torch.strided:
            all_reduce_sparse(self._group, tensor, op or _op(opts))
            return self._work((), [tensor])
        return self._work([collectives.all_reduce(self._group, tensor, op or _op(opts), _waits(opts))], [tensor])

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._work(collectives.all_reduce_many(self._group, tensors, _op(opts)), tensors)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        tensor, op = _one(tensors), op or getattr(opts, "reduceOp", dist.ReduceOp.SUM)
        return self._work([collectives.reduce(self._group, tensor, op, _root(opts), _waits(opts))], [tensor])

    def broadcast(self, tensors: Any, opts: Any = None, *, root: int | None = None) -> Work:
        tensor = _one(tensors)
        return self._work([collectives.broadcast(self._group, tensor, root or _root(opts), _waits(opts))], [tensor])

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        outputs = _parts(output_tensors)
        return self._work([collectives.all_gather(self._group, outputs, _one(input_tensors), _waits(opts))], outputs)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self._work([collectives.all_gather(self._group, output, tensor, _waits(opts))], [output])

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._work([collectives.all_gather(self._group, *pair, False) for pair in zip(outputs, inputs)], outputs)

    def allgather_coalesced(self, output_lists: Sequence[Tensors], input_list: Tensors, opts: Any = None) -> Work:
        """The outputs are by rank, and then by tensor."""
        if any(len(outputs) != len(input_list) for outputs in output_lists):
            raise ValueError(f"there are {len(input_list)} inputs. Give as many outputs for each rank")
        pairs = zip(zip(*output_lists), input_list)
        operations = [collectives.all_gather(self._group, *pair, False) for pair in pairs]
        return self._work(operations, [tensor for outputs in output_lists for tensor in outputs])

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        return self.reduce_scatter_single(_one(output_tensors), _parts(input_tensors), opts)

    def reduce_scatter_single(self, output: Tensor, source: Tensor | Tensors, opts: Any = None) -> Work:
        return self._work([collectives.reduce_scatter(self._group, output, source, _op(opts), _waits(opts))], [output])

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs)
        return self._work([collectives.reduce_scatter(self._group, *pair, _op(opts), False) for pair in pairs], outputs)

    def gather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        outputs = _parts(output_tensors)
        operation = collectives.gather(self._group, outputs, _one(input_tensors), _root(opts), _waits(opts))
        return self._work([operation], outputs)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self._work([collectives.gather(self._group, output, tensor, _root(opts), _waits(opts))], [output])

    def scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        output = _one(output_tensors)
        operation = collectives.scatter(self._group, output, _parts(input_tensors), _root(opts), _waits(opts))
        return self._work([operation], [output])

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._work([collectives.all_to_all(self._group, outputs, inputs, _waits(opts))], outputs)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], opts: Any = None
    ) -> Work:
        operation = collectives.all_to_all_single(self._group, output, tensor, output_rows, input_rows, _waits(opts))
        return self._work([operation], [output])

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def send(self, tensors: Any, destination: int, tag: int = 0) -> Work:
        tensor = _one(tensors)
        return self._work([collectives.send(self._group, tensor, destination, tag)], [tensor], is_transfer=True)

    def recv(self, tensors: Any, source: int, tag: int = 0) -> Work:
        tensor = _one(tensors)
        return self._work([collectives.receive(self._group, tensor, source, tag)], [tensor], is_transfer=True)

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Work:
        return self.recv(tensors, ANY_SOURCE, tag)

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Work:
        if torch.cuda.is_initialized():
            torch.cuda.current_stream().synchronize()  # Programs written for NCCL rely on this.
        work = self._work([collectives.barrier(self._group, _waits(opts))], ())
        work.own_timeout = timeout or _timeout(opts)
        return work

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Any barrier names the ranks that it has waited for in vain."""
        self.barrier(timeout=timeout).wait()

    def start_coalescing(self, _device: torch.device) -> None:
        """Sends and receives need no grouping here, since none holds up another."""
        self._coalesced = []

    def end_coalescing(self, _device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return self._work([operation for work in works for operation in work.operations], (), is_transfer=True)

    _start_coalescing = start_coalescing
    _end_coalescing = end_coalescing

    def shutdown(self) -> None:
        self._close()

    abort = shutdown

    def set_timeout(self, timeout: timedelta) -> None:
        self._group.timeout = timeout.total_seconds()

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

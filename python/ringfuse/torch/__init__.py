"""`import ringfuse.torch as hvd` replaces `import horovod.torch as hvd`. It also registers the back end "ringfuse"."""

from ringfuse.errors import EngineError as HorovodInternalError
from ringfuse.torch import _distributed, elastic
from ringfuse.torch._asynchronous import (
    allgather_async,
    allreduce_async,
    allreduce_async_,
    alltoall_async,
    broadcast_async,
    broadcast_async_,
    grouped_allgather_async,
    grouped_allreduce_async,
    grouped_allreduce_async_,
    grouped_reducescatter_async,
    reducescatter_async,
    sparse_allreduce_async,
)
from ringfuse.torch._blocking import (
    allgather,
    allreduce,
    allreduce_,
    alltoall,
    broadcast,
    broadcast_,
    grouped_allgather,
    grouped_allreduce,
    grouped_allreduce_,
    grouped_reducescatter,
    reducescatter,
)
from ringfuse.torch._compression import Compression
from ringfuse.torch._exit import shutdown
from ringfuse.torch._handles import poll, synchronize
from ringfuse.torch._job_info import (
    ccl_built,
    cross_rank,
    cross_size,
    cuda_built,
    ddl_built,
    gloo_built,
    gloo_enabled,
    is_homogeneous,
    local_rank,
    local_size,
    mpi_built,
    mpi_enabled,
    mpi_threads_supported,
    nccl_built,
    rank,
    rocm_built,
    size,
)
from ringfuse.torch._join import join
from ringfuse.torch._lifecycle import barrier, init, is_initialized, start_timeline, stop_timeline
from ringfuse.torch._objects import allgather_object, broadcast_object, broadcast_parameters
from ringfuse.torch._optimizer import DistributedOptimizer
from ringfuse.torch._optimizer_state import broadcast_optimizer_state
from ringfuse.torch._process_sets import ProcessSet, add_process_set, global_process_set, remove_process_set
from ringfuse.torch._reduction import Adasum, Average, Max, Min, Product, Sum
from ringfuse.torch._stopping import report_checkpoint, should_stop
from ringfuse.torch._sync_batch_norm import SyncBatchNorm

__all__ = [
    "Adasum",
    "Average",
    "Compression",
    "DistributedOptimizer",
    "HorovodInternalError",
    "Max",
    "Min",
    "ProcessSet",
    "Product",
    "Sum",
    "SyncBatchNorm",
    "add_process_set",
    "allgather",
    "allgather_async",
    "allgather_object",
    "allreduce",
    "allreduce_",
    "allreduce_async",
    "allreduce_async_",
    "alltoall",
    "alltoall_async",
    "barrier",
    "broadcast",
    "broadcast_",
    "broadcast_async",
    "broadcast_async_",
    "broadcast_object",
    "broadcast_optimizer_state",
    "broadcast_parameters",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "elastic",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "grouped_allgather",
    "grouped_allgather_async",
    "grouped_allreduce",
    "grouped_allreduce_",
    "grouped_allreduce_async",
    "grouped_allreduce_async_",
    "grouped_reducescatter",
    "grouped_reducescatter_async",
    "init",
    "is_homogeneous",
    "is_initialized",
    "join",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "poll",
    "rank",
    "reducescatter",
    "reducescatter_async",
    "remove_process_set",
    "report_checkpoint",
    "rocm_built",
    "should_stop",
    "shutdown",
    "size",
    "sparse_allreduce_async",
    "start_timeline",
    "stop_timeline",
    "synchronize",
]

_distributed.register_backend()

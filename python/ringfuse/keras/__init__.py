"""`import ringfuse.keras as hvd` replaces `import horovod.keras as hvd`, for Keras 3 on PyTorch."""

from ringfuse.keras import _backend  # noqa: F401  It must come before any other import of Keras.

# isort: split
from ringfuse.keras import callbacks, elastic
from ringfuse.keras._batch_normalization import allow_synchronized as _allow_synchronized
from ringfuse.keras._broadcast import broadcast_global_variables, broadcast_variables
from ringfuse.keras._collectives import allgather, allreduce, broadcast, reducescatter
from ringfuse.keras._fit import synchronize_fit as _synchronize_fit
from ringfuse.keras._loading import load_model
from ringfuse.keras._optimizer import DistributedOptimizer, PartialDistributedOptimizer
from ringfuse.keras._optimizer import reduce_before_loss_scaling as _reduce_before_loss_scaling
from ringfuse.torch import (
    Adasum,
    Average,
    Compression,
    HorovodInternalError,
    Max,
    Min,
    ProcessSet,
    Product,
    Sum,
    add_process_set,
    allgather_object,
    barrier,
    broadcast_object,
    ccl_built,
    cross_rank,
    cross_size,
    cuda_built,
    ddl_built,
    global_process_set,
    gloo_built,
    gloo_enabled,
    init,
    is_homogeneous,
    is_initialized,
    local_rank,
    local_size,
    mpi_built,
    mpi_enabled,
    mpi_threads_supported,
    nccl_built,
    rank,
    remove_process_set,
    report_checkpoint,
    rocm_built,
    should_stop,
    shutdown,
    size,
    start_timeline,
    stop_timeline,
)

__all__ = [
    "Adasum",
    "Average",
    "Compression",
    "DistributedOptimizer",
    "HorovodInternalError",
    "Max",
    "Min",
    "PartialDistributedOptimizer",
    "ProcessSet",
    "Product",
    "Sum",
    "add_process_set",
    "allgather",
    "allgather_object",
    "allreduce",
    "barrier",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_object",
    "broadcast_variables",
    "callbacks",
    "ccl_built",
    "cross_rank",
    "cross_size",
    "cuda_built",
    "ddl_built",
    "elastic",
    "global_process_set",
    "gloo_built",
    "gloo_enabled",
    "init",
    "is_homogeneous",
    "is_initialized",
    "load_model",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rank",
    "reducescatter",
    "remove_process_set",
    "report_checkpoint",
    "rocm_built",
    "should_stop",
    "shutdown",
    "size",
    "start_timeline",
    "stop_timeline",
]

_allow_synchronized()
_reduce_before_loss_scaling()
_synchronize_fit()

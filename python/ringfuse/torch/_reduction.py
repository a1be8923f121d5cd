"""The reduction ops, and the options of one reduction."""

from __future__ import annotations

import warnings
from typing import NamedTuple

from ringfuse._library import library
from ringfuse.torch._buffers import pack_call
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._process_sets import ProcessSet, global_process_set, id_of

Average, Sum, Adasum, Min, Max, Product = range(6)

_ENGINE_OPS = {Average: 0, Sum: 1, Min: 2, Max: 3, Product: 4, Adasum: 5}
_ADASUM_OF_NODES = 6


def averages_within_nodes(is_on_gpu: bool) -> bool:
    """Whether Adasum combines nodes, and not ranks. Horovod's scripts scale their learning rate by this same rule."""
    return is_on_gpu and bool(library.ringfuse_nccl_version())


def resolve_op(op: int | None, average: bool | None = None) -> int:
    if average is not None:
        if op is not None:
            raise ValueError("both `op` and `average` are given. Give `op` alone")
        warnings.warn("`average` is deprecated. Give op=hvd.Average or op=hvd.Sum", DeprecationWarning, stacklevel=3)
        return Average if average else Sum
    if op is None:
        return Average
    if op not in _ENGINE_OPS:
        raise ValueError(f"{op!r} is not a reduction op. Use hvd.Average, Sum, Adasum, Min, Max or Product")
    return op


class Reduction(NamedTuple):
    op: int = Average
    prescale: float = 1.0
    postscale: float = 1.0
    process_set: ProcessSet = global_process_set
    compression: Compressor = Compression.none
    travels_alone: bool = False

    def call(self, gpu: int, wire: int) -> bytes:
        set_id = id_of(self.process_set)
        op = _ADASUM_OF_NODES if self.op == Adasum and averages_within_nodes(gpu >= 0) else _ENGINE_OPS[self.op]
        return pack_call(gpu, set_id, op, self.prescale, self.postscale, wire, self.travels_alone)

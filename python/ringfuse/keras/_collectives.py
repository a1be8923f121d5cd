"""Collectives on arrays. A tensor or a variable gives a tensor; anything else gives NumPy's array or scalar."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import torch
from torch import Tensor

import ringfuse.torch as hvd
from ringfuse.torch._compression import Compressor


def _run(collective: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, keras.Variable):
        return collective(value.value.detach())
    if isinstance(value, Tensor):
        return collective(value)
    array = np.array(value, order="C")
    if array.dtype.name == "bfloat16":  # PyTorch does not know NumPy's bfloat16, which comes from another package.
        result = collective(torch.from_numpy(array.view(np.int16)).view(torch.bfloat16))
        return result.view(torch.int16).numpy().view(array.dtype)[()]
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"this {type(value).__name__} is not an array of real numbers. Use broadcast_object or allgather_object"
        )
    return collective(torch.from_numpy(array)).numpy()[()]


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: int | None = None,
    compression: Compressor = hvd.Compression.none,
    process_set: hvd.ProcessSet = hvd.global_process_set,
) -> Any:
    """Returns postscale_factor * op(prescale_factor * value) over the ranks; by default the average."""
    if average is not None:
        if op is not None:
            raise ValueError("both `op` and `average` are given. Give `op` alone")
        op = hvd.Average if average else hvd.Sum
    return _run(
        lambda sent: hvd.allreduce(sent, None, name, compression, op, prescale_factor, postscale_factor, process_set),
        value,
    )


def allgather(value: Any, name: str | None = None, process_set: hvd.ProcessSet = hvd.global_process_set) -> Any:
    """Concatenates the ranks' values along the first axis, in which they may differ."""
    return _run(lambda sent: hvd.allgather(sent, name, process_set), value)


def broadcast(
    value: Any, root_rank: int, name: str | None = None, process_set: hvd.ProcessSet = hvd.global_process_set
) -> Any:
    """Returns the value of `root_rank`. The others give one of the same shape and dtype."""
    return _run(lambda sent: hvd.broadcast(sent, root_rank, name, process_set), value)


def reducescatter(
    value: Any, name: str | None = None, op: int = hvd.Average, process_set: hvd.ProcessSet = hvd.global_process_set
) -> Any:
    """Reduces, and returns this rank's part of the first axis."""
    return _run(lambda sent: hvd.reducescatter(sent, name, op=op, process_set=process_set), value)

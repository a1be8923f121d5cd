"""Collectives for Python objects, a model's parameters and an optimizer's state."""

from __future__ import annotations

import ctypes
import io
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import cloudpickle
import torch
from torch import Tensor

from ringfuse.torch import _submit
from ringfuse.torch._asynchronous import broadcast_async_, full_name
from ringfuse.torch._context import context
from ringfuse.torch._handles import merge_handles, synchronize
from ringfuse.torch._process_sets import ProcessSet, global_process_set


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _as_bytes(tensor: Tensor) -> bytes:
    return bytes((ctypes.c_char * tensor.numel()).from_address(tensor.data_ptr()))


def _broadcast_bytes(data: bytes, root_rank: int, name: str, process_set: ProcessSet) -> bytes:
    length = torch.tensor(len(data), device="cpu")
    synchronize(_submit.broadcast(length, root_rank, f"{name}.length", process_set, True))
    tensor = _as_tensor(data) if data else torch.empty(int(length), dtype=torch.uint8, device="cpu")
    return _as_bytes(synchronize(_submit.broadcast(tensor, root_rank, name, process_set, True)))


def broadcast_object(
    obj: Any, root_rank: int = 0, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Any:
    """Returns the root's object, which must be picklable. The others' is ignored."""
    is_root = context().rank == root_rank
    name = full_name("broadcast_object", name, process_set)
    data = _broadcast_bytes(cloudpickle.dumps(obj) if is_root else b"", root_rank, name, process_set)
    return obj if is_root else pickle.loads(data)


def allgather_object(obj: Any, name: str | None = None, process_set: ProcessSet = global_process_set) -> list[Any]:
    """Returns every rank's object, which must be picklable."""
    name = full_name("allgather_object", name, process_set)
    data, lengths = synchronize(_submit.all_gather(_as_tensor(cloudpickle.dumps(obj)), name, process_set))
    return [pickle.loads(_as_bytes(part)) for part in data.split(lengths)]


def broadcast_parameters(
    params: Mapping[str, Tensor] | Iterable[Tensor | tuple[str, Tensor]],
    root_rank: int,
    process_set: ProcessSet = global_process_set,
) -> None:
    """Overwrites a model's `state_dict()`, `named_parameters()` or `parameters()` with the root's."""
    if isinstance(params, Tensor) or not isinstance(params, Iterable):
        raise ValueError(f"{type(params).__name__} is not a collection of parameters. Pass model.state_dict()")
    entries = params.items() if isinstance(params, Mapping) else params
    named = [entry if isinstance(entry, tuple) else (None, entry) for entry in entries]
    for name, value in named:
        if not isinstance(value, Tensor):
            raise ValueError(f"{name or value!r} is not a tensor. Leave it out, and send it with broadcast_object")
    synchronize(merge_handles([broadcast_async_(tensor, root_rank, name, process_set) for name, tensor in named]))


def broadcast_with_tensors(obj: Any, root_rank: int, gpu: torch.device | str, process_set: ProcessSet) -> Any:
    """Like `broadcast_object`, but tensors are sent separately. The root's CUDA tensors arrive on `gpu`."""
    tensors: list[Tensor] = []

    class Sender(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> object:
            if not isinstance(value, Tensor) or value.layout is not torch.strided:
                return None
            tensors.append(value)
            dense = torch.empty_like(value, device="meta")
            return tuple(value.shape), dense.stride(), value.dtype, value.is_cuda

    class Receiver(pickle.Unpickler):
        def persistent_load(self, descriptor: Any) -> Tensor:
            shape, strides, dtype, is_cuda = descriptor
            tensors.append(torch.empty_strided(shape, strides, dtype=dtype, device=gpu if is_cuda else "cpu"))
            return tensors[-1]

    is_root, skeleton = context().rank == root_rank, io.BytesIO()
    if is_root:
        Sender(skeleton).dump(obj)
    data = _broadcast_bytes(skeleton.getvalue(), root_rank, "broadcast_optimizer_state", process_set)
    result = obj if is_root else Receiver(io.BytesIO(data)).load()
    broadcast_parameters({f"optimizer state {i}": tensor for i, tensor in enumerate(tensors)}, root_rank, process_set)
    return result

"""`broadcast_optimizer_state`."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import unserializable_hook

from ringfuse.torch._backward import uncompiled
from ringfuse.torch._context import context
from ringfuse.torch._objects import broadcast_with_tensors
from ringfuse.torch._process_sets import ProcessSet, global_process_set

_dropping = threading.Lock()  # Autograd has a thread for each device.


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def broadcast_optimizer_state(
    optimizer: Optimizer,
    root_rank: int,
    model: torch.nn.Module | None = None,
    process_set: ProcessSet = global_process_set,
) -> None:
    """Overwrites an optimizer's state and settings with the root's. It takes no step to do so."""
    if not optimizer.state:
        drop_zero_gradients(optimizer)
        optimizer._zero_gradients = _ZeroGradients(optimizer, model)
    copy_state(optimizer, root_rank, process_set)


def copy_state(optimizer: Optimizer, root_rank: int, process_set: ProcessSet) -> None:
    gpu = next((parameter.device for parameter in parameters_of(optimizer) if parameter.is_cuda), "cuda")
    state = broadcast_with_tensors(optimizer.state_dict(), root_rank, gpu, process_set)
    if context().rank != root_rank:
        load_in_place(optimizer, state)


def _with_inner_optimizers(optimizer: Optimizer) -> list[Optimizer]:
    found = [optimizer]
    for outer in found:
        for value in vars(outer).values():
            members = value if isinstance(value, (list, tuple)) else [value]
            found.extend(each for each in members if isinstance(each, Optimizer) and each not in found)
    return found


def load_in_place(optimizer: Optimizer, loaded_state: dict[str, Any]) -> None:
    """`load_state_dict` replaces `param_groups` and `state`. This keeps references to them valid, as on the root."""
    before = [(each, each.param_groups, each.state) for each in _with_inner_optimizers(optimizer)]
    optimizer.load_state_dict(loaded_state)
    for each, groups, state in before:
        for index, (group, loaded) in enumerate(zip(groups, each.param_groups)):
            _refill(group, loaded)
            each.param_groups[index] = group
        _refill(state, each.state)
        for name, old in (("param_groups", groups), ("state", state)):
            if name in vars(each):  # A wrapper may have a property instead.
                vars(each)[name] = old


def _refill(old: dict[Any, Any], new: dict[Any, Any]) -> None:
    if old is not new:
        old.clear()
        old.update(new)


class _ZeroGradients:
    """The zero gradients that Horovod's `broadcast_optimizer_state` leaves behind, and that programs read.

    They are dropped before the first backward pass or step. Otherwise weight decay would move an unused parameter.
    """

    def __init__(self, optimizer: Optimizer, model: torch.nn.Module | None) -> None:
        layers = [layer for layer in model.modules() if getattr(layer, "sparse", False) is True] if model else []
        sparse = {id(parameter) for layer in layers for parameter in layer.parameters()}
        are_sparse = isinstance(optimizer, torch.optim.SparseAdam)
        self._given: list[tuple[Tensor, Tensor, Any]] = []
        hook = unserializable_hook(uncompiled(lambda _gradient: self.drop()))
        for parameter in parameters_of(optimizer):
            if parameter.requires_grad and parameter.grad is None:
                zeros = torch.zeros_like(parameter)
                parameter.grad = zeros.to_sparse(1) if are_sparse or id(parameter) in sparse else zeros
                self._given.append((parameter, parameter.grad, parameter.register_hook(hook)))

    def drop(self) -> None:
        with _dropping:
            while self._given:
                parameter, zeros, hook = self._given.pop()
                if parameter.grad is zeros and not (zeros._values() if zeros.is_sparse else zeros).any():
                    parameter.grad = None
                hook.remove()


def drop_zero_gradients(optimizer: Optimizer) -> None:
    if (zeros := vars(optimizer).pop("_zero_gradients", None)) is not None:
        zeros.drop()

"""Gives all ranks the variables of one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NoReturn

import keras
from torch import Tensor

import ringfuse.torch as hvd
from ringfuse.errors import UnsupportedError
from ringfuse.keras._gradient_reducer import numbered
from ringfuse.keras._optimizer import optimizers_of, process_set_of, reducers_of
from ringfuse.torch._model_check import check_same_model


def _broadcast_tensors(tensors: list[Tensor], root_rank: int, process_set: hvd.ProcessSet) -> None:
    entries = numbered([tensor.detach() for tensor in tensors])
    check_same_model(entries, {"root_rank": str(root_rank)}, process_set)
    hvd.broadcast_parameters({f"keras.{entry.name}": entry.parameter for entry in entries}, root_rank, process_set)


def broadcast_variables(
    variables: Iterable[keras.Variable], root_rank: int, process_set: hvd.ProcessSet = hvd.global_process_set
) -> None:
    """Overwrites variables, such as `model.weights` or `optimizer.variables`, with the root's."""
    members = list(variables) if isinstance(variables, Iterable) else [variables]
    if isinstance(variables, keras.Variable) or not all(isinstance(member, keras.Variable) for member in members):
        raise ValueError("broadcast_variables takes a list of Keras variables. Give model.weights")
    _broadcast_tensors([member.value for member in members], root_rank, process_set)


def broadcast_global_variables(root_rank: int) -> NoReturn:
    """Only TensorFlow 1 had a list of all variables."""
    raise UnsupportedError(
        f"Keras 3 has no global variables. Give fit hvd.callbacks.BroadcastGlobalVariablesCallback({root_rank}), or "
        f"call hvd.broadcast_variables(model.weights, {root_rank})"
    )


def _build_optimizers_alike(model: keras.Model, root_rank: int, process_set: hvd.ProcessSet) -> None:
    """A custom `train_step` builds its optimizers late, but those of a root that has resumed have their state."""
    optimizers, weights = optimizers_of(model), model.weights
    place_of = {id(weight): place for place, weight in enumerate(weights)}
    own = [[place_of.get(id(v)) for v in each._trainable_variables] if each.built else None for each in optimizers]
    for optimizer, places in zip(optimizers, hvd.broadcast_object(own, root_rank, "keras.optimizers", process_set)):
        if places and not optimizer.built and all(place in range(len(weights)) for place in places):
            optimizer.build([weights[place] for place in places])


def broadcast_model(model: keras.Model, root_rank: int, local_variables: Iterable[keras.Variable]) -> None:
    """Sends the weights and the optimizers' state. Seeds are left out, so that the ranks' dropout masks differ."""
    process_set = process_set_of(model)
    if process_set.size() == 1 or not process_set.included():
        return
    if root_rank not in (process_set.ranks or ()):
        raise ValueError(f"root_rank is {root_rank}. Give one of the model's ranks, {process_set.ranks}")
    _build_optimizers_alike(model, root_rank, process_set)
    local = [*local_variables, *(v for reducer in reducers_of(model) for v in reducer.local_variables.values())]
    local_ids = set(map(id, local))
    # Keras names an optimizer's moments after the variable that they belong to.
    local_prefixes = tuple(f"{variable.path.replace('/', '_')}_" for variable in local)
    state = [v for each in optimizers_of(model) for v in each.variables if not v.name.startswith(local_prefixes)]
    tensors = [variable.value for variable in (*model.weights, *state) if id(variable) not in local_ids]
    wrappers = [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.TorchModuleWrapper)]
    buffers = [buffer for wrapper in wrappers for buffer in wrapper.module.buffers()]
    _broadcast_tensors([*tensors, *buffers], root_rank, process_set)
    # BackupAndRestore leaves the epoch to resume from here.
    model._initial_epoch = hvd.broadcast_object(model._initial_epoch, root_rank, "keras.initial epoch", process_set)

"""`join`, for ranks with uneven amounts of data."""

from __future__ import annotations

import ctypes

import torch

from ringfuse._library import check, library
from ringfuse.torch._context import context
from ringfuse.torch._gradient_reducer import GradientReducer, reducers
from ringfuse.torch._objects import allgather_object, broadcast_parameters
from ringfuse.torch._optimizer_gradients import all_optimizers
from ringfuse.torch._optimizer_state import copy_state, parameters_of
from ringfuse.torch._reduction import Adasum


def join(device: int = -1) -> int:
    """For a rank that has run out of data: adds zeros to the others' sums and averages until all have joined.

    Then it gets the weights and the optimizer state of the steps that it has missed. Returns the rank that joined last.
    `device` is this rank's GPU; by default the current one.
    """
    engine, last = context().engine, ctypes.c_int()
    if device >= 0 and torch.cuda.is_available():  # Programs pass their local rank, with or without GPUs.
        check(library.ringfuse_use_gpu(engine, device))
    elif torch.cuda.is_initialized():
        library.ringfuse_use_gpu(engine, torch.cuda.current_device())  # Fails harmlessly if it has another GPU.
    check(library.ringfuse_join(engine, ctypes.byref(last)))
    context().restart_names()
    _catch_up_reducers()
    _catch_up_optimizers()
    return last.value


def _key(reducer: GradientReducer) -> tuple[int, str]:
    """Identifies a reducer across ranks. A process set that was removed counts as -1."""
    set_id = reducer.reduction.process_set.process_set_id
    return -1 if set_id is None else set_id, reducer.name


def _catch_up_reducers() -> None:
    own = {_key(reducer): reducer for reducer in reducers}
    checks = {key: (each.replica_check.steps, each.replica_check.has_matched) for key, each in own.items()}
    by_rank = allgather_object(checks, "join")
    for key, reducer in sorted(own.items()):
        reducer.restart()
        latest = max(theirs[key] for theirs in by_rank if key in theirs)
        reducer.replica_check.steps, reducer.replica_check.has_matched = latest


def _catch_up_optimizers() -> None:
    own = {_key(each.reducer): (each, each.optimizer()) for each in all_optimizers if _key(each.reducer)[0] >= 0}
    by_rank = allgather_object({key: each.take_progress() for key, (each, alive) in own.items() if alive}, "join")
    for key, (gradients, optimizer) in sorted(own.items()):
        members = gradients.reducer.reduction.process_set
        progress = {rank: by_rank[rank].get(key) for rank in members.ranks or ()}
        # An optimizer that some rank lacks is garbage, which the ranks collect at different times.
        if None not in progress.values() and len(set(progress.values())) > 1:
            root = max(progress, key=progress.__getitem__)
            broadcast_parameters(parameters_of(optimizer), root, members)
            if gradients.reducer.reduction.op != Adasum:  # With Adasum, each rank has a state of its own.
                copy_state(optimizer, root, members)

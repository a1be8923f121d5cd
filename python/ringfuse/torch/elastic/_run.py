"""The decorator `run`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from ringfuse._library import library
from ringfuse.common.exceptions import HostsUpdatedInterrupt
from ringfuse.torch import _settings
from ringfuse.torch._context import context
from ringfuse.torch._objects import broadcast_object
from ringfuse.torch._stopping import record_event, should_stop
from ringfuse.torch.elastic._base import State
from ringfuse.torch.elastic._commit_file import CommitFile

_Result = TypeVar("_Result")


def _load(state: State, file: CommitFile) -> dict[str, Any] | None:
    """Returns the attributes that all ranks must take besides those that `sync` sends; None without a commit."""
    contents = file.read()
    if contents is None:
        return None
    try:
        state._take(contents)
        state.restore()
    except (KeyError, RuntimeError, ValueError) as error:
        raise ValueError(f"the commit {file.path} does not fit: {error}. Choose another --commit-dir") from error
    state._loaded_position = state._position()
    # In Horovod they last, as the process does. One that has not changed may be each rank's own, and is left to it.
    fresh = state._loose_attributes()
    return {name: value for name, value in contents["loose"].items() if repr(value) != repr(fresh.get(name, ...))}


def _resume(state: State) -> bool:
    """Collective. Returns whether rank 0 has gone back to an earlier start's commit."""
    folder = _settings.commit_folder()
    # A study must neither resume a job, nor commit to it.
    if folder is None or state._file is not None or library.ringfuse_is_in_study(context().engine):
        return False
    record_event("resumable", 1)
    should_stop()  # Sets the handlers.
    file = CommitFile(folder)
    loose = broadcast_object(_load(state, file) if context().rank == 0 else None, name="elastic.resumed")
    vars(state).update(loose or {})
    state._file = file
    return loose is not None


def run(train: Callable[..., _Result]) -> Callable[..., _Result]:
    """Decorates a function that trains from a State, its first argument, and that can begin at any commit.

    All ranks get rank 0's state first, which after a restart is that of the last commit. When the hosts change or the
    job must stop, the next commit ends the process with status 75.
    """

    @functools.wraps(train)
    def train_from_commit(state: State, *args: Any, **kwargs: Any) -> _Result:
        if not isinstance(state, State):
            raise ValueError(f"the first argument is a {type(state).__name__}. Pass an hvd.elastic.TorchState")
        is_reset = _resume(state)
        while True:
            state.sync()
            if is_reset:
                state.on_reset()
            _report("training", 1)
            _report("retry", 1)
            state._is_running = True
            try:
                result = train(state, *args, **kwargs)
            except HostsUpdatedInterrupt:
                is_reset = True
            except SystemExit as ending:
                _report("retry", int(bool(ending.code)))
                raise
            else:
                _report("retry", 0)  # A restart would repeat the end of training, and then the same error.
                return result
            finally:
                state._is_running = False
            state.save()
            if context().is_stopping:
                state._write(is_last=True)
                _report("stopping", 1)
                sys.exit(75)

    return train_from_commit


def _report(event: str, number: int) -> None:
    if context().rank == 0:
        record_event(event, number)

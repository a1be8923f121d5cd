"""`State` and `ObjectState`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ringfuse.common.exceptions import HostsUpdatedInterrupt
from ringfuse.torch._job_info import rank
from ringfuse.torch._objects import broadcast_object
from ringfuse.torch._stopping import should_stop
from ringfuse.torch.elastic._attributes import is_plain_data, pack, unpack
from ringfuse.torch.elastic._commit_file import CommitFile


class State:
    """What a job needs to go on after a restart. A subclass supplies `save`, `restore` and `sync`."""

    # Set by `run`. Until then a commit stays in memory, and so cannot replace the one that is about to be loaded.
    _file: CommitFile | None = None
    _is_running = False
    _loaded_position: str | None = None
    _OWN_ATTRIBUTES = frozenset(
        {"_bcast_object", "_rank", "_reset_callbacks", "_file", "_is_running", "_loaded_position"}
    )

    def __init__(self, bcast_object: Callable[..., Any] = broadcast_object, get_rank: Callable[[], int] = rank) -> None:
        self._bcast_object = bcast_object
        self._rank = get_rank
        self._reset_callbacks: list[Callable[[], object]] = []

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], object]]) -> None:
        """They are called on every rank once a restart has restored the state, as to adapt the learning rate."""
        self._reset_callbacks.extend(callbacks)

    def on_reset(self) -> None:
        self.reset()
        for callback in self._reset_callbacks:
            callback()

    def commit(self) -> None:
        """Saves the state. All ranks call it, and under `ringfuse run` it returns once rank 0's is on the disk."""
        self.save()
        self._write(is_last=False)
        self.check_host_updates()

    def check_host_updates(self) -> None:
        """Ends the training function if the hosts change or the job must stop. All ranks call it."""
        if self._file is not None and self._is_running and should_stop():
            raise HostsUpdatedInterrupt(skip_sync=False)

    def save(self) -> None:
        """Keeps a copy of the state in memory."""
        raise NotImplementedError

    def restore(self) -> None:
        """Goes back to that copy."""
        raise NotImplementedError

    def sync(self) -> None:
        """Gives all ranks the state of rank 0."""
        raise NotImplementedError

    def reset(self) -> None:
        """Is called before the reset callbacks."""

    def _write(self, is_last: bool) -> None:
        if self._file is not None and rank() == 0:
            # Many scripts resume with the batch of the last commit. Committing that again is no progress.
            loaded, self._loaded_position = self._loaded_position, None
            self._file.write(self._contents(), is_last, is_progress=loaded is None or loaded != self._position())

    def _position(self) -> str | None:
        """What says how far training has come, if that is known."""
        return None

    def _loose_attributes(self) -> dict[str, Any]:
        """Those that the script has added, and that `save` and `sync` know nothing of."""
        return {}

    def _stored_attributes(self) -> Iterable[str]:
        return vars(self).keys() - self._OWN_ATTRIBUTES

    def _contents(self) -> dict[str, Any]:
        """What `save` has kept, for the file."""
        attributes = {name: pack(getattr(self, name)) for name in self._stored_attributes()}
        return {"attributes": attributes, "loose": self._loose_attributes()}

    def _take(self, contents: dict[str, Any]) -> None:
        """The reverse, after which `restore` goes back to the file's state."""
        for name, stored in contents["attributes"].items():
            vars(self)[name] = unpack(stored, vars(self).get(name))


class ObjectState(State):
    """A state of plain Python objects, each of which becomes an attribute."""

    def __init__(
        self,
        bcast_object: Callable[..., Any] = broadcast_object,
        get_rank: Callable[[], int] = rank,
        **objects: Any,
    ) -> None:
        super().__init__(bcast_object, get_rank)
        self._saved_state = objects
        self._set_attrs()

    def save(self) -> None:
        self._saved_state = {name: getattr(self, name) for name in self._saved_state}

    def restore(self) -> None:
        self._set_attrs()

    def sync(self) -> None:
        if self._saved_state:
            self._saved_state = self._bcast_object(self._saved_state)
            self._set_attrs()

    def _set_attrs(self) -> None:
        for name, value in self._saved_state.items():
            setattr(self, name, value)

    def _names(self) -> set[str]:
        return set(self._saved_state)

    def _position(self) -> str | None:
        numbers = {name: value for name, value in self._saved_state.items() if isinstance(value, int)}
        return repr(numbers) if numbers else None

    def _loose_attributes(self) -> dict[str, Any]:
        names = {name for name in vars(self) if not name.startswith("_")} - self._names() - {*self._stored_attributes()}
        return {name: vars(self)[name] for name in names if is_plain_data(vars(self)[name])}

    def _stored_attributes(self) -> Iterable[str]:
        # A script may hang anything on its state, such as an open file. Only a `save` of its own can make that count.
        if type(self).save.__module__.startswith(__package__):
            return ()
        return set(super()._stored_attributes()) - self._names() - {"_saved_state", "_handlers"}

    def _contents(self) -> dict[str, Any]:
        return super()._contents() | {"names": sorted(self._names()), "objects": self._saved_state}

    def _take(self, contents: dict[str, Any]) -> None:
        if contents.get("names") != sorted(self._names()):
            raise ValueError(f"it has {contents.get('names')}, but the state has {sorted(self._names())}")
        super()._take(contents)
        self._saved_state = contents["objects"]

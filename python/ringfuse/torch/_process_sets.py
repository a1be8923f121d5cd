"""Groups of ranks that run collectives among themselves."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterable
from typing import Any

from ringfuse._library import check, library
from ringfuse.torch._context import context


class ProcessSet:
    """Some ranks, given as a list or as an mpi4py communicator. Register it with `init` or `add_process_set`."""

    def __init__(self, ranks_or_comm: Iterable[int] | Any) -> None:
        self.process_set_id: int | None = None
        self.ranks: list[int] | None = None
        self.mpi_comm: Any = None
        if hasattr(ranks_or_comm, "py2f"):
            self.mpi_comm = ranks_or_comm
            return
        try:
            self.ranks = sorted(map(operator.index, ranks_or_comm))
        except TypeError:
            raise ValueError(f"{ranks_or_comm!r} is not a process set. Give ranks, or an mpi4py communicator") from None

    def size(self) -> int | None:
        """The number of members, or None unless the set is registered."""
        return None if self.process_set_id is None else len(self._members())

    def rank(self) -> int | None:
        """This rank's index among the members; -1 if it is not one, and None unless the set is registered."""
        if self.process_set_id is None:
            return None
        return self._members().index(context().rank) if self.included() else -1

    def included(self) -> bool | None:
        return None if self.ranks is None else context().rank in self.ranks

    def _members(self) -> list[int]:
        context()
        return self.ranks or []

    def __repr__(self) -> str:
        return f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks}, mpi_comm={self.mpi_comm})"


global_process_set = ProcessSet([])
global_process_set.process_set_id = 0

_added: dict[int, ProcessSet] = {}


def id_of(process_set: ProcessSet) -> int:
    if process_set.process_set_id is None:
        raise ValueError(f"{process_set} is not registered. Pass it to hvd.add_process_set on all ranks first")
    return process_set.process_set_id


def size_of(process_set: ProcessSet) -> int:
    id_of(process_set)
    return process_set.size() or 0


def add_process_set(process_set: ProcessSet | Iterable[int]) -> ProcessSet:
    """Registers a set. All ranks call this, members or not."""
    added = process_set if isinstance(process_set, ProcessSet) else ProcessSet(process_set)
    if added.ranks is None:
        raise NotImplementedError("a set made from a communicator is registered by hvd.init(process_sets=...) alone")
    engine = context().engine
    if any(added.ranks == other.ranks for other in (global_process_set, *_added.values())):
        raise ValueError(f"the ranks {added.ranks} are a process set already. Use that one")
    set_id = ctypes.c_int()
    ranks = (ctypes.c_int * len(added.ranks))(*added.ranks)
    check(library.ringfuse_add_set(engine, ranks, len(ranks), ctypes.byref(set_id)))
    added.process_set_id = set_id.value
    _added[set_id.value] = added
    return added


def remove_process_set(process_set: ProcessSet) -> bool:
    """All ranks call this. Returns False for the global set, and for one that is not registered."""
    if not process_set.process_set_id:
        return False
    check(library.ringfuse_remove_set(context().engine, process_set.process_set_id))
    del _added[process_set.process_set_id]
    process_set.process_set_id = None
    return True


def forget_process_sets() -> None:
    while _added:
        _added.popitem()[1].process_set_id = None

"""Starting a job, and the calls that concern all of it."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ringfuse import mpi_version
from ringfuse._library import Options, check, library
from ringfuse.torch import _context, _settings
from ringfuse.torch._context import Context, context
from ringfuse.torch._exit import end_at_exit, finish_shutdown
from ringfuse.torch._objects import allgather_object
from ringfuse.torch._process_sets import ProcessSet, add_process_set, global_process_set, id_of
from ringfuse.torch._recording import start_recording, stop_recording
from ringfuse.torch._stopping import prepare_signals


def init(comm: Iterable[int] | Any = None, process_sets: Sequence[ProcessSet] | str | None = None) -> None:
    """Starts the engine on all ranks, or on those of `comm`: a list, or an mpi4py communicator.

    Registers `process_sets`; more can be added at any time. A second call does nothing.
    """
    if _context.running is not None:
        return
    if isinstance(process_sets, str) and process_sets.lower() != "dynamic":
        raise ValueError(f"process_sets is {process_sets!r}. Give a list of hvd.ProcessSet")
    start(_settings.engine_options(), comm, process_sets)


def start(
    options: Options, comm: Iterable[int] | Any = None, process_sets: Sequence[ProcessSet] | str | None = None
) -> None:
    finish_shutdown()
    prepare_signals()
    ranks: list[int] = []
    if hasattr(comm, "py2f"):
        _require_our_mpi()
        options.communicator = ctypes.pointer(ctypes.c_int(comm.py2f()))
        global_process_set.mpi_comm = comm
    elif comm is not None:
        ranks = list(comm)
        options.ranks, options.rank_count = (ctypes.c_int * len(ranks))(*ranks), len(ranks)
    _context.running = Context(options)
    global_process_set.ranks = list(range(context().size))
    end_at_exit(context())
    if library.ringfuse_is_in_study(context().engine):
        start_recording()
    if path := _settings.timeline_path():
        start_timeline(path, _settings.marks_cycles())
    for process_set in () if process_sets is None or isinstance(process_sets, str) else process_sets:
        if process_set.ranks is None:
            _add_communicator(process_set, ranks)
        else:
            add_process_set(process_set)


def _require_our_mpi() -> None:
    theirs = sys.modules["mpi4py.MPI"].Get_library_version()
    ours = mpi_version()
    if not all(word in theirs for word in ours.split()):
        raise ValueError(
            f"mpi4py runs on {theirs.split(',')[0].splitlines()[0]}, but ringfuse on {ours}. Build both against one MPI"
        )


def _add_communicator(process_set: ProcessSet, world_ranks: list[int]) -> None:
    """Each rank knows only its own part of a split communicator, but all must register every part."""
    _require_our_mpi()
    mpi, mine = sys.modules["mpi4py.MPI"], []
    if process_set.mpi_comm != mpi.COMM_NULL:
        whole = (global_process_set.mpi_comm or mpi.COMM_WORLD).Get_group()
        part = process_set.mpi_comm.Get_group()
        places = list(range(part.Get_size()))
        mine = sorted(mpi.Group.Translate_ranks(part, places, whole.Incl(world_ranks) if world_ranks else whole))
    parts = sorted({tuple(ranks) for ranks in allgather_object(mine) if ranks})
    for ranks in parts:
        if list(ranks) == mine or (not mine and ranks == parts[0]):
            process_set.ranks = list(ranks)
            add_process_set(process_set)
        else:
            add_process_set(ranks)


def is_initialized() -> bool:
    return _context.running is not None


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Returns once all members have called it."""
    check(library.ringfuse_barrier(context().engine, id_of(process_set)))


def start_timeline(file_path: str | os.PathLike[str], mark_cycles: bool = False) -> None:
    """Traces rank 0's steps into a file for Perfetto. `mark_cycles` draws a line where each batch begins."""
    current, path = context(), os.path.abspath(file_path)
    if current.rank == 0 and current.timeline != path:
        check(library.ringfuse_trace(current.engine, os.fsencode(path), bool(mark_cycles)))
        current.timeline = path
        start_recording()


def stop_timeline() -> None:
    check(library.ringfuse_trace(context().engine, None, False))
    context().timeline = None
    stop_recording()

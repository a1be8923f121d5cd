"""The process's one engine, and the package's state that goes with it."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator

from ringfuse._library import Options, check, library


class Context:
    def __init__(self, options: Options) -> None:
        engine = ctypes.c_void_p()
        check(library.ringfuse_open(ctypes.byref(options), ctypes.byref(engine)))
        self.engine = engine.value
        self.is_open = True
        self.is_stopping = False
        self.owns_mpi = bool(library.ringfuse_owns_mpi(engine))
        self.process = os.getpid()
        self.rank: int = library.ringfuse_rank(engine)
        self.size: int = library.ringfuse_size(engine)
        self.nodes: list[int] = [library.ringfuse_node_of(engine, rank) for rank in range(self.size)]
        self.timeline: str | None = None
        self._unnamed: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        self._optimizers: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)

    def name_for(self, kind: str, name: str | None, set_id: int) -> str:
        """Calls without a name are matched by their order within the process set."""
        return f"{kind}.noname.{next(self._unnamed[set_id])}" if name is None else f"{kind}.{name}"

    def next_optimizer(self, set_id: int) -> str:
        return f"optimizer{next(self._optimizers[set_id])}"

    def restart_names(self) -> None:
        self._unnamed.clear()


running: Context | None = None


def context() -> Context:
    if running is None:
        raise ValueError("ringfuse is not running. Call hvd.init() first")
    return running

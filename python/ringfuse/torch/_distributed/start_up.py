"""What `init_process_group("ringfuse")` and `new_group` do."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist

from ringfuse.torch import _context, _job_info, _lifecycle, _settings
from ringfuse.torch._distributed.ddp import adapt_ddp
from ringfuse.torch._distributed.group import WATCHDOG_DELAY
from ringfuse.torch._distributed.process_group import NAME, ProcessGroupRingfuse
from ringfuse.torch._distributed.store import shared_store


def register() -> None:
    dist.Backend.register_backend(NAME, _create_group, extended_api=True, devices=["cpu", "cuda"])
    adapt_ddp()
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    handlers["env"] = functools.partial(_rendezvous, handlers["env"])


def _is_starting_ringfuse() -> bool:
    """PyTorch does not tell a rendezvous which back end it is for, and the other back ends must keep their own."""
    frame = inspect.currentframe()
    while frame is not None and not (
        frame.f_code.co_name == "init_process_group" and frame.f_globals is vars(dist.distributed_c10d)
    ):
        frame = frame.f_back
    return frame is not None and NAME in str(frame.f_locals["backend"]).lower()


def _rendezvous(
    from_environment: Callable[..., Any], url: str, **options: Any
) -> Iterator[tuple[dist.Store, int, int]]:
    """Takes the rank and the size from MPI, in place of MASTER_ADDR and the other variables."""
    if not _is_starting_ringfuse():
        yield from from_environment(url, **options)
        return
    job = _start_engine(options["timeout"])
    given = dict(parse_qsl(urlparse(url).query))
    _require_place(int(given.get("rank", job.rank)), int(given.get("world_size", job.size)))
    yield shared_store(options["timeout"]), job.rank, job.size


def _start_engine(timeout: timedelta) -> _context.Context:
    if _context.running is None:
        seconds = timeout.total_seconds() + WATCHDOG_DELAY
        _lifecycle.start(_settings.engine_options(seconds, "the timeout of init_process_group"))
    return _context.context()


def _require_place(rank: int, size: int) -> None:
    job = _context.context()
    if (rank, size) != (job.rank, job.size):
        raise ValueError(
            f"torch.distributed calls this process rank {rank} of {size}, but MPI calls it rank {job.rank} of "
            f"{job.size}. Start the ranks with mpirun or srun, not with torchrun or multiprocessing, and give "
            "init_process_group no rank or world_size"
        )


def _export_place() -> None:
    """Programs for torchrun read these."""
    place = {
        "RANK": _job_info.rank(),
        "WORLD_SIZE": _job_info.size(),
        "LOCAL_RANK": _job_info.local_rank(),
        "LOCAL_WORLD_SIZE": _job_info.local_size(),
    }
    for name, value in place.items():
        os.environ.setdefault(name, str(value))


def _create_group(options: Any, _backend_options: object) -> ProcessGroupRingfuse:
    """PyTorch calls this on the group's members alone. The default group lists no ranks."""
    ranks = list(options.global_ranks_in_group) or list(range(options.group_size))
    is_default = not dist.is_initialized()
    rank, size = (options.group_rank, options.group_size) if is_default else (dist.get_rank(), dist.get_world_size())
    if len(ranks) < size and _context.running is None:
        raise ValueError(
            "the first group of ringfuse needs all ranks, since it starts MPI. Call ringfuse.torch.init() on all ranks "
            "before this new_group"
        )
    _start_engine(options.timeout)
    _require_place(rank, size)
    _export_place()
    return ProcessGroupRingfuse(options, ranks, "default" if is_default else options.group_id)

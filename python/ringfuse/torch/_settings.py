"""The environment variables that the package obeys."""

from __future__ import annotations

import ctypes
import math
import os

import torch

from ringfuse._library import Options

_TRANSPORTS = ("auto", "nccl", "mpi", "none")
_SHUTDOWN_TIME = "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"


def _number(name: str, unit: str) -> float | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    try:
        if 0 <= float(text) < 2**62:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"{name} is {text!r}. Set it to a number of {unit}, or unset it")


def _is_on(name: str) -> bool:
    return os.environ.get(name, "").strip().lower() not in ("", "0", "false")


def fusion_bytes() -> int:
    threshold = _number("HOROVOD_FUSION_THRESHOLD", "bytes")
    return 16 << 20 if threshold is None else int(threshold)


def timeline_path() -> str | None:
    path = os.environ.get("HOROVOD_TIMELINE", "")
    return None if path in ("", "DYNAMIC") else path


def marks_cycles() -> bool:
    return _is_on("HOROVOD_TIMELINE_MARK_CYCLES")


def waits_in_backward() -> bool:
    return not _is_on("RINGFUSE_WAIT_IN_STEP")


def replica_check_interval() -> int:
    steps = _number("RINGFUSE_CHECK_REPLICAS", "steps")
    return 100 if steps is None else math.ceil(steps)


def slurm_end_time() -> float | None:
    return _number("SLURM_JOB_END_TIME", "seconds since 1970")


def job_record() -> str | None:
    return os.environ.get("RINGFUSE_JOB_RECORD")


def commit_folder() -> str | None:
    return os.environ.get("RINGFUSE_COMMIT_DIR") or None


def is_restart() -> bool:
    """Whether an earlier start under this `ringfuse run` has saved something."""
    return bool(_number("RINGFUSE_LAST_CHECKPOINT", "steps"))


def _gpu_transport() -> int:
    # By PyTorch's build and not by the node's GPUs, since all ranks must choose alike.
    name = os.environ.get("RINGFUSE_TRANSPORT") or ("auto" if torch.version.cuda else "none")
    if name not in _TRANSPORTS:
        raise ValueError(f"RINGFUSE_TRANSPORT is {name!r}. Set it to one of {', '.join(_TRANSPORTS)}")
    return _TRANSPORTS.index(name)


def _stall_timeout() -> float:
    if _is_on("HOROVOD_STALL_CHECK_DISABLE"):
        return -1
    seconds = _number(_SHUTDOWN_TIME, "seconds")
    return 0 if seconds is None else seconds or math.inf


def sets_stall_timeout() -> bool:
    return _stall_timeout() != 0


def engine_options(stall_timeout: float = 0, stall_setting: str = _SHUTDOWN_TIME) -> Options:
    """The arguments apply unless the environment sets the watchdog's timeout."""
    return Options(
        size=ctypes.sizeof(Options),
        wants_thread_multiple=not _is_on("HOROVOD_MPI_THREADS_DISABLE"),
        gpu_transport=_gpu_transport(),
        fusion_bytes=fusion_bytes() or -1,
        stall_timeout=_stall_timeout() or stall_timeout,
        stall_warning=_number("HOROVOD_STALL_CHECK_TIME_SECONDS", "seconds") or 0,
        stall_setting=(_SHUTDOWN_TIME if _stall_timeout() else stall_setting).encode(),
    )

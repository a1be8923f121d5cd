"""Loads the C interface, ringfuse.h, through ctypes, so that nothing is compiled against Python or PyTorch."""

import contextlib
import ctypes
import mmap
import os
import re
import sys
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

from ringfuse.errors import EngineError, MismatchError, TimedOutError

REFUSED, MISMATCH, TIMED_OUT = 1, 2, 4


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("communicator", ctypes.POINTER(c_int)),
        ("ranks", ctypes.POINTER(c_int)),
        ("rank_count", c_int),
        ("wants_thread_multiple", c_int),
        ("gpu_transport", c_int),
        ("fusion_bytes", c_int64),
        ("stall_timeout", c_double),
        ("stall_warning", c_double),
        ("stall_setting", c_char_p),
    )


class BucketOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("bucket_bytes", c_int64), ("first_bucket_bytes", c_int64))


class Job(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("model", c_char_p),
        ("libraries", c_char_p),
        ("precision", c_char_p),
        ("parameters", c_int64),
        ("flops_per_sample", c_double),
        ("peak_gpu_bytes", c_int64),
        ("threads", c_int),
    )


# By function: the result, and the arguments with "p" for a pointer, "i" and "l" for 32 and 64 bits, and "d" a double.
_SIGNATURES = {
    "error": (c_char_p, ""),
    "version": (c_char_p, ""),
    "mpi_version": (c_char_p, ""),
    "has_module": (c_int, "p"),
    "nccl_version": (c_int, ""),
    "open": (c_int, "pp"),
    "close": (c_int, "p"),
    "close_at_exit": (c_int, "p"),
    "abort": (None, "pi"),
    "rank": (c_int, "p"),
    "size": (c_int, "p"),
    "node_of": (c_int, "pi"),
    "has_thread_multiple": (c_int, "p"),
    "owns_mpi": (c_int, "p"),
    "use_gpu": (c_int, "pi"),
    "extend_stall_timeout": (None, "pd"),
    "add_set": (c_int, "ppip"),
    "remove_set": (c_int, "pi"),
    "trace": (c_int, "ppi"),
    "all_reduce": (c_int, "pppppip"),
    "broadcast": (c_int, "pppppip"),
    "reduce_scatter": (c_int, "ppppp"),
    "all_gather": (c_int, "ppppp"),
    "all_to_all": (c_int, "pppppip"),
    "is_done": (c_int, "p"),
    "wait": (c_int, "pp"),
    "result_rows": (c_int, "ppp"),
    "copy_result": (c_int, "ppp"),
    "release": (None, "p"),
    "barrier": (c_int, "pi"),
    "join": (c_int, "pp"),
    "group_open": (c_int, "pppip"),
    "group_close": (None, "p"),
    "group_all_reduce": (c_int, "ppppip"),
    "group_reduce_scatter": (c_int, "pppppp"),
    "group_all_gather": (c_int, "pppppp"),
    "group_all_to_all": (c_int, "ppppippp"),
    "group_broadcast": (c_int, "pppip"),
    "group_reduce": (c_int, "ppppip"),
    "group_gather": (c_int, "ppppiip"),
    "group_scatter": (c_int, "ppppiip"),
    "group_barrier": (c_int, "ppp"),
    "group_send": (c_int, "pppiip"),
    "group_receive": (c_int, "pppiip"),
    "source": (c_int, "p"),
    "wait_for": (c_int, "ppd"),
    "plan_buckets": (c_int, "ppip"),
    "is_in_study": (c_int, "p"),
    "end_step": (c_int, "pliipp"),
    "enter_phase": (c_int, "pi"),
    "describe_job": (c_int, "pp"),
}


def native_file(name: str) -> Path:
    """A file of the package's own build, or of the build folder or prefix that RINGFUSE_PREFIX names."""
    chosen = os.environ.get("RINGFUSE_PREFIX")
    prefixes = [Path(chosen)] if chosen else [Path(folder, "native") for folder in sys.modules["ringfuse"].__path__]
    for prefix in prefixes:
        if (prefix / name).exists():
            return prefix / name
    raise ImportError(
        f"{prefixes[0] / name} is missing. Install ringfuse with pip, or set RINGFUSE_PREFIX to a build folder"
    )


def _prefer_pythons_cxx_runtime(engine: Path) -> None:
    """A process has one libstdc++: the first that is loaded. A conda environment's packages need the environment's.

    If that one is too old for the engine, then the system's is newer, and serves both.
    """
    runtime = Path(sys.base_prefix, "lib/libstdc++.so.6")
    with contextlib.suppress(OSError, ValueError), runtime.open("rb") as file:
        needed = set(re.findall(rb"(?:GLIBCXX|CXXABI)_[0-9.]+\0", engine.read_bytes()))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            is_new_enough = all(contents.find(version) >= 0 for version in needed)
        if is_new_enough and not _is_loaded(runtime.name):
            ctypes.CDLL(str(runtime))


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _load() -> ctypes.CDLL:
    path = native_file("lib/libringfuse-c.so.1")
    _prefer_pythons_cxx_runtime(path)
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        remedy = (
            "An older C++ runtime was loaded first. Import ringfuse before other packages, or update libstdc++"
            if re.search("GLIBCXX|CXXABI", str(error))
            else "Load the MPI module that it was built against, or build it here: pip install --force-reinstall "
            "--no-cache-dir with its source"
        )
        raise ImportError(f"ringfuse cannot load its engine: {error}. {remedy}") from None
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"ringfuse_{name}")
        function.restype = result
        function.argtypes = [{"p": c_void_p, "i": c_int, "l": c_int64, "d": c_double}[kind] for kind in arguments]
    return loaded


library = _load()


def error_for(status: int) -> Exception:
    """The exception for this thread's last failed call."""
    message = library.ringfuse_error().decode(errors="replace")
    return {REFUSED: ValueError, MISMATCH: MismatchError, TIMED_OUT: TimedOutError}.get(status, EngineError)(message)


def check(status: int) -> None:
    if status:
        raise error_for(status)

"""The `ringfuse` entry point. It starts the command, a native program. All but `run` need a full build."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

from ringfuse import __version__, mpi_version
from ringfuse._library import library, native_file

NO_COMMAND = """\
ringfuse: error: this installation has only the engine for PyTorch and `ringfuse run`. For the other commands, \
install the libraries that docs/building.md lists, and repeat the pip command with
    --force-reinstall --no-cache-dir -C cmake.define.RINGFUSE_ENGINE_ONLY=OFF
Or build it with CMake, or install its Debian package, and have it on the PATH."""


def _command_on_path() -> Path | None:
    """An active environment comes first on the PATH, so this entry point hides a command from CMake or a package."""
    for folder in os.get_exec_path():
        path = Path(folder, "ringfuse").absolute()
        with contextlib.suppress(OSError), path.open("rb") as file:
            # A script would be this entry point, or that of another environment.
            if file.read(4) == b"\x7fELF" and os.access(path, os.X_OK):
                return path
    return None


def _engine_version(command: Path | None) -> str:
    modules = [name for name in ("cuda", "nccl") if library.ringfuse_has_module(name.encode())]
    return (
        f"ringfuse {__version__}\n"
        f"Engine only; the command is {command or 'not installed'}\n"
        f"GPU modules: {', '.join(modules) or 'none'}\n"
        f"MPI: {mpi_version()}"
    )


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if sys.argv[1:2] == ["run"]:
        supervisor = native_file("bin/ringfuse-run")
        os.execv(supervisor, [str(supervisor), *sys.argv[2:]])
    command: Path | None
    try:
        command = native_file("bin/ringfuse")
    except ImportError:
        command = _command_on_path()
        if "--version" in sys.argv[1:]:
            print(_engine_version(command))
            return
    if command is None:
        print(NO_COMMAND, file=sys.stderr)
        sys.exit(2)
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()

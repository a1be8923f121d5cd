"""Multi-node data-parallel training. `ringfuse.torch` stands in for `horovod.torch`, and is a back end of PyTorch."""

from ringfuse._library import library
from ringfuse.errors import EngineError, MismatchError, TimedOutError, UnsupportedError

__all__ = ["EngineError", "MismatchError", "TimedOutError", "UnsupportedError", "__version__", "mpi_version"]

__version__: str = library.ringfuse_version().decode()


def mpi_version() -> str:
    """The MPI library that this build runs on, as in "Open MPI v4.1.4". Start jobs with its launcher."""
    version: bytes = library.ringfuse_mpi_version()
    return version.decode()

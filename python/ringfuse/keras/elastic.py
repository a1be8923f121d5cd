"""Horovod's elastic mode for Keras is left out. Any use of it says so."""

from typing import NoReturn

from ringfuse.errors import UnsupportedError


def __getattr__(name: str) -> NoReturn:
    if name not in ("run", "KerasState", "CommitStateCallback", "UpdateBatchStateCallback", "UpdateEpochStateCallback"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    raise UnsupportedError(
        f"ringfuse.keras has no elastic mode, and so no elastic.{name}. Save checkpoints, and use ringfuse run"
    )

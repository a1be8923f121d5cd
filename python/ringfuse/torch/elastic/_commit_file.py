"""The file that lets a commit outlive its processes. Rank 0 alone reads and writes it."""

from __future__ import annotations

import itertools
import os
import sys
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from ringfuse.torch import _settings
from ringfuse.torch._job_info import local_rank, rank
from ringfuse.torch._objects import allgather_object, broadcast_object
from ringfuse.torch._stopping import record_event

FORMAT_VERSION = 1
_SHARED = "Give `ringfuse run` a --commit-dir on a file system that all hosts share"

_state_numbers = itertools.count()  # A restarted script comes to its states in the same order.
_commits = 0  # Of all states, over all starts.


def _warn(message: str) -> None:
    print(f"ringfuse: warning: {message}", file=sys.stderr, flush=True)


def _on_own_device(storage: Any, location: str) -> Any:
    """Rank 0 may have another GPU than before."""
    return storage.cuda() if location.startswith("cuda") and torch.cuda.is_available() else storage


class CommitFile:
    def __init__(self, folder: str) -> None:
        """Collective. Raises ValueError if the folder cannot serve."""
        self.path = Path(folder, f"state-{next(_state_numbers)}.ringfuse-commit")
        self._has_warned = False
        if mistake := broadcast_object(self._make_folder() if rank() == 0 else None, name="elastic.folder"):
            raise ValueError(mistake)
        is_seen = allgather_object(local_rank() != 0 or self.path.parent.is_dir(), name="elastic.seen")
        if rank() == 0 and not all(is_seen):
            _warn(f"rank {is_seen.index(False)} cannot see {folder}, so losing rank 0's host ends the job. {_SHARED}")

    def _make_folder(self) -> str | None:
        folder = self.path.parent
        if _settings.is_restart() and not folder.is_dir():
            return f"the job has committed to {folder}, but its new rank 0 cannot see that folder. {_SHARED}"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            return f"cannot make {folder} for the commits: {error.strerror}. {_SHARED}"
        return None

    def read(self) -> dict[str, Any] | None:
        """What was last written, if anything."""
        global _commits
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return None
        with file:
            try:
                stored = torch.load(file, _on_own_device, weights_only=False)
                version = stored["format_version"]
            except Exception as error:
                raise ValueError(
                    f"cannot load the commit {self.path}: {error}. If it is damaged or another script's, remove it"
                ) from error
        if version > FORMAT_VERSION:
            raise ValueError(f"{self.path} has format version {version}, from a newer ringfuse. Use that release")
        _commits = max(_commits, stored["commit"])
        return dict(stored["contents"])

    def write(self, contents: dict[str, Any], is_last: bool, is_progress: bool = True) -> None:
        """Returns once the file is on the disk. Unless the job is about to stop, a failing disk only gets a warning."""
        global _commits
        _commits += is_progress
        partial = self.path.with_suffix(".ringfuse.partial")
        try:
            partial.unlink(missing_ok=True)  # An earlier rank 0 may still have it open.
            with partial.open("xb") as file:
                stored = {"format_version": FORMAT_VERSION, "commit": _commits, "contents": contents}
                _save(stored, file)
                os.fdatasync(file)
            partial.replace(self.path)
        except OSError as error:
            if is_last:
                raise
            if not self._has_warned:
                _warn(f"cannot write {self.path}: {error.strerror}. Training goes on, and the commit before is intact")
            self._has_warned = True
        else:
            self._has_warned = False
            record_event("step", _commits)


def _save(stored: dict[str, Any], file: Any) -> None:
    try:
        torch.save(stored, file, pickle_module=cloudpickle)
    except RuntimeError as error:
        # After a failed write, PyTorch raises an error of its own when it closes the archive.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise
    file.flush()

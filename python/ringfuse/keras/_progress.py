"""Lets the ranks find out whether they are at the same point of `fit`, before one waits for gradients in vain."""

from __future__ import annotations

import enum
from typing import NamedTuple

import torch

import ringfuse.torch as hvd
from ringfuse.errors import MismatchError
from ringfuse.torch._process_sets import size_of

_EQUAL_BATCHES = "Give all ranks the same number of batches, or give fit a steps_per_epoch that all can reach"
_EQUAL_EPOCHS = "Give fit the same epochs and initial_epoch on all ranks; hvd.broadcast(epoch, 0) sends rank 0's"


class Point(enum.IntEnum):
    BATCH = 0
    END_OF_BATCHES = 1
    END_OF_EPOCH = 2
    END_OF_FIT = 3


class Progress(NamedTuple):
    should_stop: bool  # Whether any rank has set `stop_training`.
    mean_batch_size: float


def check_same_length(epochs: int | None, steps: int | None, process_set: hvd.ProcessSet) -> None:
    """Finds before the first step what `compare_progress` would find only at the end. None stands for unknown."""
    lengths = hvd.allgather_object((epochs, steps), "keras.length of fit", process_set)
    for unit, remedy, counts in zip(("epochs", "batches"), (_EQUAL_EPOCHS, _EQUAL_BATCHES), zip(*lengths)):
        known = [(count, rank) for count, rank in zip(counts, process_set.ranks or ()) if count is not None]
        if known and min(known)[0] != max(known)[0]:
            (fewest, short_rank), (most, long_rank) = min(known), max(known)
            raise MismatchError(f"rank {short_rank} has {fewest} {unit}, but rank {long_rank} has {most}. {remedy}")


def compare_progress(point: Point, epoch: int, batch_size: int, stops: bool, process_set: hvd.ProcessSet) -> Progress:
    """One small all-reduce. It has the same name at every point, so it ends even if the ranks are at different ones."""
    own = torch.tensor([stops, batch_size, epoch, epoch**2, *(point == each for each in Point)], device="cpu")
    sums = hvd.allreduce_(own, name="keras.progress", op=hvd.Sum, process_set=process_set).tolist()
    stopping, samples, epochs, squares, *ranks_at = sums
    size = size_of(process_set)
    if size * squares != epochs**2 or 0 < ranks_at[Point.END_OF_FIT] < size:  # The epochs have a variance.
        raise MismatchError(f"the ranks are in different epochs of fit. {_EQUAL_EPOCHS}")
    if ranks_at[point] < size and not stopping:
        raise MismatchError(
            f"{size - ranks_at[Point.BATCH]} of {size} ranks ran out of batches in epoch {epoch + 1}, while the others "
            f"had more. {_EQUAL_BATCHES}"
        )
    return Progress(stopping > 0, samples / size)

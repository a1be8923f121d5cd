"""What `fit` tells the optimizers and the layers about the batch that it is training on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

import ringfuse.torch as hvd


class Batch(NamedTuple):
    process_set: hvd.ProcessSet = hvd.global_process_set
    weight: float = 1.0  # This rank's batch size over the ranks' mean batch size.


_current: ContextVar[Batch | None] = ContextVar("batch", default=None)


def current_batch() -> Batch:
    return _current.get() or Batch()


@contextlib.contextmanager
def training_on(batch: Batch) -> Iterator[None]:
    token = _current.set(batch)
    try:
        yield
    finally:
        _current.reset(token)

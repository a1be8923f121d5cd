"""Counts the samples of a step."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate


def _rows_of(value: Any) -> int:
    """The first dimension of the first tensor in it; 0 if it has none."""
    if isinstance(value, Tensor):
        return int(value.size(0)) if value.dim() > 0 else 0
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    return next(filter(None, map(_rows_of, parts)), 0)


class SampleCounter:
    """A DataLoader's batches count if there are any, and else the inputs of a model.

    A loop over a loader is for training if it is still going when a step ends. One for validation is over by then.
    """

    def __init__(self) -> None:
        self._training: weakref.WeakSet[Any] = weakref.WeakSet()  # The loaders' iterators.
        self._undecided: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._loaded = 0
        self._steps_without_batch = 2
        self._rows: dict[int, list[int]] = {}  # Of each model's calls.
        self._constant: int | None = None  # What the models have had in every step so far; 0 if that has varied.

    @property
    def has_loader(self) -> bool:
        return self._steps_without_batch < 2  # A loop that reads ahead has no batch left for its last step.

    @property
    def needs_model_inputs(self) -> bool:
        return not (self.has_loader or self._constant)

    def add_batch(self, iterator: Any, batch: Any) -> None:
        # A collate function of the program's may put the samples along any dimension.
        stated = 0 if iterator._collate_fn is default_collate else getattr(iterator._index_sampler, "batch_size", 0)
        if iterator in self._training:
            self._loaded += stated or _rows_of(batch)
        elif torch.is_grad_enabled():
            self._undecided[iterator] = self._undecided.get(iterator, 0) + (stated or _rows_of(batch))

    def end_loop(self, iterator: Any) -> None:
        self._undecided.pop(iterator, None)

    def add_inputs(self, model: nn.Module, inputs: Any) -> None:
        if rows := _rows_of(inputs):
            self._rows.setdefault(id(model), []).append(rows)

    def end_step(self) -> int:
        loaded, self._loaded = self._loaded, 0
        if self._undecided:
            loaded += sum(self._undecided.values())
            self._training.update(self._undecided)
            self._undecided.clear()
        self._steps_without_batch = 0 if loaded else self._steps_without_batch + 1
        rows = self._constant or 0
        if self._rows:
            # A GAN's critic sees each batch several times, so the model with the fewest calls counts.
            calls = min(self._rows.values(), key=len)
            rows, self._rows = sum(calls), {}
            self._constant = rows if self._constant in (None, rows) else 0
        return loaded if self.has_loader else rows

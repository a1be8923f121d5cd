"""Counts the samples of a step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils.data import default_collate


def _rows_of(value: Any) -> int:
    """The first dimension of the first tensor in it; 0 if it has none."""
    if isinstance(value, Tensor):
        return int(value.size(0)) if value.dim() > 0 else 0
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ()
    return next(filter(None, map(_rows_of, parts)), 0)


class SampleCounter:
    """A DataLoader's batches count if there are any, and else the inputs of a model."""

    def __init__(self) -> None:
        self._dataset = 0
        self._loaded = 0
        self._rows: dict[int, list[int]] = {}  # Of each model's calls.
        self._constant: int | None = None  # What the models have had in every step so far; 0 if that has varied.
        self._has_loader = False

    @property
    def needs_model_inputs(self) -> bool:
        return not (self._has_loader or self._constant)

    def add_batch(self, iterator: Any, batch: Any) -> None:
        """Only the data set that was read last counts, which leaves validation out."""
        if self._dataset != id(iterator._dataset):
            self._dataset, self._loaded = id(iterator._dataset), 0
        # A collate function of the program's may put the samples along any dimension.
        stated = 0 if iterator._collate_fn is default_collate else getattr(iterator._index_sampler, "batch_size", 0)
        self._loaded += stated or _rows_of(batch)

    def add_inputs(self, model: nn.Module, inputs: Any) -> None:
        if rows := _rows_of(inputs):
            self._rows.setdefault(id(model), []).append(rows)

    def end_step(self) -> int:
        loaded, self._loaded = self._loaded, 0
        if not self._rows:
            return loaded or self._constant or 0
        # A GAN's critic sees each batch several times, so the model with the fewest calls counts.
        calls = min(self._rows.values(), key=len)
        rows, self._rows = sum(calls), {}
        self._constant = rows if self._constant in (None, rows) else 0
        self._has_loader = loaded > 0
        return loaded or rows

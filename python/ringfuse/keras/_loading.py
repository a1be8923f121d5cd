"""`load_model`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import keras

import ringfuse.torch as hvd
from ringfuse.errors import UnsupportedError
from ringfuse.keras._optimizer import DistributedOptimizer, optimizers_of
from ringfuse.torch._compression import Compressor


def load_model(
    filepath: str | os.PathLike[str],
    custom_optimizers: Iterable[type] | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    compression: Compressor = hvd.Compression.none,
    legacy_opts: bool = False,
    *,
    safe_mode: bool = True,
    **options: Any,
) -> keras.Model:
    """Loads a model with its optimizer's state, and makes that a `DistributedOptimizer` with `options`.

    It is no collective, so one rank may load a model and broadcast it.
    """
    if legacy_opts:
        raise UnsupportedError("Keras 3 has no legacy optimizers. Leave legacy_opts out")
    objects = {kind.__name__: kind for kind in custom_optimizers or ()} | dict(custom_objects or {})
    model = keras.saving.load_model(filepath, custom_objects=objects, safe_mode=safe_mode)
    for optimizer in optimizers_of(model):
        DistributedOptimizer(optimizer, compression=compression, **options)
    return model

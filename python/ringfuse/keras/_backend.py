"""Imports Keras, and refuses any but Keras 3 on its PyTorch back end."""

import importlib
import importlib.metadata
import os

_INSTALL = "Run: pip install --upgrade keras torch"
_CHOOSE_TORCH = "Set KERAS_BACKEND=torch in the environment, before Keras is imported"


def _require_keras_3(version: str) -> None:
    if int(version.split(".")[0]) < 3:
        raise ImportError(
            f"ringfuse.keras needs Keras 3, but this is Keras {version}. {_INSTALL}. {_CHOOSE_TORCH}"
        ) from None


def _require_keras_on_torch() -> None:
    try:
        keras = importlib.import_module("keras")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing in ("keras", "torch"):
            raise ImportError(f"ringfuse.keras needs {missing}, which is not installed. {_INSTALL}") from None
        backend = missing if missing in ("tensorflow", "jax") else os.environ.get("KERAS_BACKEND") or "torch"
        _require_keras_3(importlib.metadata.version("keras"))  # Keras 2 looks for TensorFlow too.
        if backend == "torch":
            raise
    else:
        _require_keras_3(keras.__version__)
        backend = keras.backend.backend()
    if backend != "torch":
        raise ImportError(
            f"ringfuse.keras needs Keras's PyTorch back end, but Keras is set to {backend}. {_CHOOSE_TORCH}"
        )


_require_keras_on_torch()

"""Keeps `torch.compile` out of the back end. It breaks its graph at a call, as it does for a back end in C++."""

from __future__ import annotations

import inspect
from typing import TypeVar

import torch

Class = TypeVar("Class", bound=type)


def untraced(cls: Class) -> Class:
    """Applies to the methods that PyTorch or a program may call."""
    for name, method in list(vars(cls).items()):
        is_entry = not name.startswith("_") or any(hasattr(base, name) for base in cls.__bases__)
        if inspect.isfunction(method) and is_entry and name != "__init__":
            setattr(cls, name, torch._disable_dynamo(method))
    return cls

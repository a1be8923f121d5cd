"""Stores the attributes of a program's own State or StateHandler, whose `save` may keep its copy in any of them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

_STATE_DICT = "ringfuse.state_dict"  # The only key of a dict that stands for an object.


def is_stateful(value: object) -> bool:
    return not isinstance(value, type) and all(
        callable(getattr(value, name, None)) for name in ("state_dict", "load_state_dict")
    )


def is_plain_data(value: object) -> bool:
    """Numbers, text, tensors and arrays, and containers of them."""
    if isinstance(value, (dict, list, set, tuple)):
        return all(map(is_plain_data, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (bytes, float, int, str)) or hasattr(type(value), "__array__")


def pack(value: Any) -> Any:
    if is_stateful(value):
        return {_STATE_DICT: value.state_dict()}
    if type(value) is dict:
        return {key: pack(item) for key, item in value.items()}
    return type(value)(map(pack, value)) if type(value) in (list, tuple) else value


def unpack(stored: Any, current: Any) -> Any:
    """Loads into the objects that are there, since the script has references of its own to its models and tensors."""
    if type(stored) is dict and _STATE_DICT in stored:
        if not is_stateful(current):
            raise ValueError("the commit has a state_dict for an object that the State lacks. Make it in __init__")
        current.load_state_dict(stored[_STATE_DICT])
        return current
    if isinstance(stored, Tensor) and isinstance(current, Tensor):
        if (stored.shape, stored.dtype) != (current.shape, current.dtype):
            return stored
        with torch.no_grad():
            return current.copy_(stored)
    if type(stored) is dict:
        earlier = current if isinstance(current, dict) else {}
        return {key: unpack(item, earlier.get(key)) for key, item in stored.items()}
    if type(stored) in (list, tuple):
        is_alike = isinstance(current, (list, tuple)) and len(current) == len(stored)
        return type(stored)(unpack(item, current[index] if is_alike else None) for index, item in enumerate(stored))
    return stored

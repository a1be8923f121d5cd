"""Before 2.6, PyTorch's C++ code keeps only its own half of a Work in Python. This keeps the other half."""

from __future__ import annotations

import collections

import torch

IS_NEEDED: bool = torch.__version__ < (2, 6)

# C++ uses a large Work before it has made three more. Only DDP's small map of used parameters waits for longer.
_SMALL_BYTES = 1 << 18
_small: dict[int, object] = {}
_large: dict[int, object] = {}
_last_used: collections.deque[object] = collections.deque(maxlen=2)


def keep(work: object, result_bytes: int) -> None:
    kept, most = (_small, 256) if result_bytes <= _SMALL_BYTES else (_large, 4)
    kept[id(work)] = work
    if len(kept) > most:
        kept.pop(next(iter(kept)), None)


def note_use(work: object) -> None:
    """C++ uses a Work once, or twice in a row."""
    if _small.pop(id(work), None) is not None or _large.pop(id(work), None) is not None:
        _last_used.append(work)

"""Groups parameters into buckets. The plan depends on the model and the settings alone, never on timing."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Union

from torch import Tensor

from ringfuse._library import BucketOptions, check, library

_FIRST_BUCKET_BYTES = 1 << 20  # As in DDP.

Groups = Union[int, Sequence[Sequence[Tensor]], None]


@dataclass(eq=False)
class ParameterEntry:
    """A parameter, and the state of its gradient in the current round."""

    name: str
    parameter: Tensor
    bucket: Bucket | None = None
    passes: int = 0  # Backward passes that have added to the gradient.
    dense: Tensor | None = None  # The tensor that was all-reduced: the gradient, or zeros in its place.


@dataclass(eq=False)
class Bucket:
    """Parameters whose gradients are all-reduced together."""

    entries: list[ParameterEntry] = field(default_factory=list)
    ready: int = 0
    handle: int | None = None


def _assign_buckets(sizes: Sequence[int], bucket_bytes: int, first_bucket_bytes: int) -> list[int]:
    """Asks the engine's planner for the bucket of each tensor. The sizes are in bytes."""
    # The C interface reads 0 as its default, and a negative limit as a bucket for each tensor.
    options = BucketOptions(ctypes.sizeof(BucketOptions), bucket_bytes or -1, first_bucket_bytes or -1)
    tensor_bytes, buckets = (ctypes.c_int64 * len(sizes))(*sizes), (ctypes.c_int * len(sizes))()
    check(library.ringfuse_plan_buckets(ctypes.byref(options), tensor_bytes, len(sizes), buckets))
    return list(buckets)


def _group_by(entries: Sequence[ParameterEntry], key: Callable[[ParameterEntry], object]) -> list[list[ParameterEntry]]:
    groups: dict[object, list[ParameterEntry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return list(groups.values())


def _group_by_size(entries: Sequence[ParameterEntry], bucket_bytes: int) -> list[list[ParameterEntry]]:
    """A bucket has one dtype and one device. Only the very first bucket is a small one."""
    bucket_of: dict[ParameterEntry, tuple[int, int]] = {}
    for kind, members in enumerate(_group_by(entries, lambda entry: (entry.parameter.dtype, entry.parameter.device))):
        sizes = [entry.parameter.numel() * entry.parameter.element_size() for entry in members]
        buckets = _assign_buckets(sizes, bucket_bytes, _FIRST_BUCKET_BYTES if kind == 0 else bucket_bytes)
        bucket_of.update((entry, (kind, bucket)) for entry, bucket in zip(members, buckets))
    return _group_by(entries, bucket_of.__getitem__)


def plan_buckets(entries: Sequence[ParameterEntry], groups: Groups, bucket_bytes: int) -> list[Bucket]:
    """`entries` are in the order in which backward is expected to finish them. `groups` overrides the sizes."""
    if isinstance(groups, int):
        group_of = {id(entry.parameter): index * groups // len(entries) for index, entry in enumerate(entries)}
    else:
        group_of = {id(parameter): number for number, group in enumerate(groups or ()) for parameter in group}
    grouped = [entry for entry in entries if id(entry.parameter) in group_of]
    by_user = _group_by(grouped, lambda entry: (group_of[id(entry.parameter)], entry.parameter.device))
    by_size = _group_by_size([entry for entry in entries if id(entry.parameter) not in group_of], bucket_bytes)
    return [Bucket(members) for members in (*by_user, *by_size)]

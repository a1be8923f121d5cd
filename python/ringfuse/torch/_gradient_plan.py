"""Which gradients travel together. That follows from the model and the settings alone, never from timing."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Union

from torch import Tensor

from ringfuse.errors import MismatchError
from ringfuse.torch._objects import allgather_object
from ringfuse.torch._process_sets import ProcessSet

# The first bucket is closed sooner, so that the wire is busy early in backward.
_FIRST_BUCKET_BYTES = 1 << 20

Groups = Union[int, Sequence[Sequence[Tensor]], None]


@dataclass(eq=False)
class Slot:
    """A parameter, and where its gradient stands in the current round."""

    name: str
    parameter: Tensor
    bucket: Bucket | None = None
    passes: int = 0
    dense: Tensor | None = None  # What was sent for it.


@dataclass(eq=False)
class Bucket:
    slots: list[Slot] = field(default_factory=list)
    ready: int = 0
    handle: int | None = None


def _by_size(slots: Sequence[Slot], bucket_bytes: int) -> list[list[Slot]]:
    groups: list[list[Slot]] = []
    open_groups: dict[object, tuple[list[Slot], int]] = {}
    for slot in slots:
        parameter = slot.parameter
        kind = (parameter.dtype, parameter.device)
        group, room = open_groups.get(kind, ([], 0))
        if room <= 0:
            group, room = [], bucket_bytes if groups else min(bucket_bytes, _FIRST_BUCKET_BYTES)
            groups.append(group)
        group.append(slot)
        open_groups[kind] = (group, room - parameter.numel() * parameter.element_size())
    return groups


def plan_buckets(slots: Sequence[Slot], groups: Groups, bucket_bytes: int) -> list[Bucket]:
    """`slots` are in the order in which backward is expected to finish them."""
    if isinstance(groups, int):
        chosen = {id(slot.parameter): place * groups // len(slots) for place, slot in enumerate(slots)}
    else:
        chosen = {id(parameter): number for number, group in enumerate(groups or ()) for parameter in group}
    asked_for: dict[object, list[Slot]] = {}
    for slot in slots:
        if id(slot.parameter) in chosen:
            asked_for.setdefault((chosen[id(slot.parameter)], slot.parameter.device), []).append(slot)
    others = _by_size([slot for slot in slots if id(slot.parameter) not in chosen], bucket_bytes)
    return [Bucket(members) for members in (*asked_for.values(), *others)]


def _describe(slot: Slot) -> str:
    parameter = slot.parameter
    frozen = "" if parameter.requires_grad else ", frozen"
    return f"{parameter.dtype} of shape {list(parameter.shape)} on {parameter.device.type}{frozen}"


def agree_on_plan(slots: list[Slot], settings: dict[str, str], process_set: ProcessSet) -> list[Slot]:
    """Compares the ranks' parameters and settings. Returns the slots in the first rank's order."""
    facts = settings | {f"the parameter {slot.name!r}": _describe(slot) for slot in slots}
    digest = hashlib.sha256(repr(facts).encode(errors="backslashreplace")).digest()
    digests = allgather_object(digest, "DistributedOptimizer", process_set)
    if len(set(digests)) == 1:
        return slots
    # One rank speaks for each version, since a large job's lists would not fit in memory.
    speaks = digests.index(digest) == process_set.rank()
    versions = allgather_object(facts if speaks else None, "DistributedOptimizer", process_set)
    ranks, first = process_set.ranks or [], versions[0]
    for rank, other in zip(ranks, versions):
        for subject in first | other if other is not None else ():
            if first.get(subject) != other.get(subject):
                raise MismatchError(
                    f"the ranks disagree on {subject}: rank {ranks[0]} has {first.get(subject, 'none')}, but rank "
                    f"{rank} has {other.get(subject, 'none')}. Make the model and the optimizer alike on all ranks"
                )
    places = {subject: place for place, subject in enumerate(first)}
    return sorted(slots, key=lambda slot: places[f"the parameter {slot.name!r}"])

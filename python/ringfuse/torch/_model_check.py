"""Verifies that the ranks give `DistributedOptimizer` matching, unsharded parameters and the same settings."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ringfuse.errors import MismatchError, UnsupportedError
from ringfuse.torch._buckets import ParameterEntry
from ringfuse.torch._objects import allgather_object
from ringfuse.torch._process_sets import ProcessSet


def check_unsharded(entries: Sequence[ParameterEntry]) -> None:
    for entry in entries:
        is_dtensor = any(kind.__name__ == "DTensor" for kind in type(entry.parameter).__mro__)
        if is_dtensor or any(getattr(entry.parameter, mark, False) for mark in ("_is_flat_param", "_fsdp_flattened")):
            raise UnsupportedError(
                f"the parameter {entry.name!r} is {'a DTensor' if is_dtensor else 'sharded by FSDP'}, but "
                "DistributedOptimizer needs a plain copy on each rank. FSDP and tensor parallelism reduce their own "
                "gradients: give such parameters to a plain optimizer"
            )


def _describe(entry: ParameterEntry) -> str:
    parameter = entry.parameter
    frozen = "" if parameter.requires_grad else ", frozen"
    return f"{parameter.dtype} of shape {list(parameter.shape)} on {parameter.device.type}{frozen}"


def check_same_model(
    entries: list[ParameterEntry], settings: dict[str, str], process_set: ProcessSet
) -> list[ParameterEntry]:
    """Compares the ranks' parameters and settings. Returns the entries in the first rank's order."""
    description = settings | {f"the parameter {entry.name!r}": _describe(entry) for entry in entries}
    digest = hashlib.sha256(repr(description).encode(errors="backslashreplace")).digest()
    digests = allgather_object(digest, "DistributedOptimizer", process_set)
    if len(set(digests)) == 1:
        return entries
    # Only one rank sends each version, since the descriptions of all ranks of a large job would not fit in memory.
    is_sender = digests.index(digest) == process_set.rank()
    versions = allgather_object(description if is_sender else None, "DistributedOptimizer", process_set)
    ranks, first = process_set.ranks or [], versions[0]
    for rank, other in zip(ranks, versions):
        for subject in first | other if other is not None else ():
            if first.get(subject) != other.get(subject):
                raise MismatchError(
                    f"the ranks disagree on {subject}: rank {ranks[0]} has {first.get(subject, 'none')}, but rank "
                    f"{rank} has {other.get(subject, 'none')}. Make the model and the optimizer the same on all ranks"
                )
    positions = {subject: index for index, subject in enumerate(first)}
    return sorted(entries, key=lambda entry: positions[f"the parameter {entry.name!r}"])

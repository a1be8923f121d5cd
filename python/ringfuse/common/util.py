"""The helpers of `horovod.common.util`. They need no `init`, and importing them does not import PyTorch.

`verbose` has no effect: Horovod answers from a child process, whose output it would show.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ringfuse._library import library

_Item = TypeVar("_Item")


def extension_available(ext_base_name: str, verbose: bool = False) -> bool:
    """Whether ringfuse serves a framework, such as "torch", and that framework is installed."""
    return ext_base_name in ("torch", "keras") and importlib.util.find_spec(ext_base_name) is not None


def gpu_available(ext_base_name: str, verbose: bool = False) -> bool:
    """Whether a framework that ringfuse serves sees a GPU."""
    if not (extension_available(ext_base_name) and extension_available("torch")):
        return False
    import torch

    return bool(torch.cuda.device_count())  # Unlike `is_available`, this leaves CUDA usable in forked children.


def mpi_built(verbose: bool = False) -> bool:
    return True


def nccl_built(verbose: bool = False) -> int:
    """NCCL's version, as in 22705, or 0."""
    return int(library.ringfuse_nccl_version())


def _never(verbose: bool = False) -> bool:
    return False


gloo_built = ddl_built = ccl_built = _never


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def env(**variables: str | None) -> Iterator[None]:
    """Sets environment variables within a block. One that is given as None is left as it is."""
    wanted = {name: value for name, value in variables.items() if value is not None}
    before = {name: os.environ.get(name) for name in wanted}
    try:
        _set_variables(wanted)
        yield
    finally:
        _set_variables(before)


def split_list(items: Sequence[_Item], parts: int, /) -> list[Sequence[_Item]]:
    """Cuts a list into consecutive parts. The first ones get the items left over."""
    if parts < 1:
        raise ValueError(f"a list cannot be split into {parts} parts. Give 1 or more")
    found = []
    for remaining in range(parts, 0, -1):
        length = -(-len(items) // remaining)
        found.append(items[:length])
        items = items[length:]
    return found


def num_rank_is_power_2(num_rank: int) -> bool:
    return num_rank > 0 and num_rank == 1 << num_rank.bit_length() - 1


def is_iterable(x: Any) -> bool:
    with contextlib.suppress(TypeError):
        iter(x)
        return True
    return False

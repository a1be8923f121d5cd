"""A barrier through rank 0, which so knows every rank that is late, in a group of any size."""

from __future__ import annotations

import time

import torch

from ringfuse.errors import TimedOutError
from ringfuse.torch._distributed import collectives
from ringfuse.torch._distributed.group import Group, allow_waits_of
from ringfuse.torch._distributed.operation import Operation

_TAG = -1  # Programs use none below zero.


def _wait(operation: Operation, deadline: float) -> None:
    operation.is_reported = True
    try:
        operation.wait(max(0, deadline - time.monotonic()))
        operation.raise_error()
    finally:
        operation.drop()


def monitored_barrier(group: Group, seconds: float, names_all: bool) -> None:
    """Its errors begin with PyTorch's words for them, which tools look for in logs."""
    allow_waits_of(seconds)
    nothing, deadline = torch.empty(0, device="cpu"), time.monotonic() + seconds
    if group.member > 0:
        _wait(collectives.send(group, nothing, 0, _TAG), deadline + 1)
        try:
            # Rank 0 may come late and still be in time by its own clock. It also needs a moment to report first.
            _wait(collectives.receive(group, nothing, 0, _TAG), deadline + seconds + 1)
        except RuntimeError as error:
            raise type(error)(
                f"Rank {group.member} successfully reached monitoredBarrier, but received errors while waiting for "
                f"send/recv from rank 0, whose log names the late ranks: {error}"
            ) from None
        return
    if seconds <= 0:
        raise TimedOutError("Rank 0 timed out in monitoredBarrier before it began. Give a timeout above zero")
    arrivals = {member: collectives.receive(group, nothing, member, _TAG) for member in range(1, group.size)}
    try:
        for member in arrivals:
            _wait(arrivals[member], deadline)
    except RuntimeError as error:
        late = [other for other, each in arrivals.items() if other == member or (names_all and not each.is_done())]
        ranks = f"Ranks {', '.join(map(str, late))}" if names_all else f"Rank {member}"
        raise type(error)(f"{ranks} failed to pass monitoredBarrier in {seconds:g} s: {error}") from None
    finally:
        for arrival in arrivals.values():
            arrival.is_reported = True
            arrival.drop()
    for member in arrivals:
        _wait(collectives.send(group, nothing, member, _TAG), deadline + 1)

"""Finds the processes of a job that a test has started."""

import contextlib
from pathlib import Path


def is_running(process):
    try:
        return "zombie" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


def is_stopped(process):
    return "(stopped)" in Path(f"/proc/{process}/status").read_text()


def descendants(process):
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def ranks_below(process, start):
    """The process of each rank in one start of `ringfuse run`, counted from 0. An agent has no job record."""
    ranks = {}
    for each in descendants(process):
        with contextlib.suppress(OSError):
            entries = Path(f"/proc/{each}/environ").read_text(errors="replace").split("\0")
            variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
            rank = variables.get("OMPI_COMM_WORLD_RANK", variables.get("PMI_RANK"))
            if rank and "RINGFUSE_JOB_RECORD" in variables and variables.get("RINGFUSE_RESTART_COUNT") == str(start):
                ranks.setdefault(int(rank), each)
    return ranks

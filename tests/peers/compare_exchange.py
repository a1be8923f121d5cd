#!/usr/bin/env python3
"""Times the exchange of gradients beside tuned Horovod and Gloo, on two CPU ranks. Run it on an idle machine."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from compare import HERE, OPEN_MPI, RANKS, output_of, reports_of_peer, start

WORKLOADS = ("resnet50", "gpt2", "tiny", "latency")
PEERS = ("horovod", "gloo")
OURS = ("--wire fp16", "--wire fp32", "--path named", "--path grouped", "--algorithm ring", "--algorithm mpi")


def run_peer(home, peer, workload):
    """Which of Horovod's cycle times gives the lowest latency depends on the machine, so it gets the best of three."""
    reports = []
    for cycle_ms in ("0", "0.01", "0.1") if (peer, workload) == ("horovod", "latency") else ("0.1",):
        with tempfile.TemporaryDirectory() as scratch:
            script = [HERE / "exchange_rank.py", peer, workload]
            reports.append(reports_of_peer(home, peer, script, Path(scratch), HOROVOD_CYCLE_TIME=cycle_ms)[0])
    return min(reports, key=lambda report: report["median_ms"])


def run_ringfuse(command, flags, workload):
    arguments = f"bench exchange --device cpu --json --seconds 1 --workload {workload} {flags}".split()
    return json.loads(output_of(start(["mpirun", "-np", RANKS, command, *arguments], OPEN_MPI)))


def compare(args, workload):
    """The runs are interleaved, and each round's times are compared with that of the round's faster peer."""
    rounds = []
    for _ in range(args.rounds):
        reports = {peer: run_peer(args.home, peer, workload) for peer in PEERS}
        reports |= {flags: run_ringfuse(args.ringfuse, flags, workload) for flags in OURS}
        assert len({report["elements"] for report in reports.values()}) == 1
        rounds.append({name: report["median_ms"] for name, report in reports.items()})
    for name in PEERS + OURS:
        ratios = [min(times[peer] for peer in PEERS) / times[name] for times in rounds]
        spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
        print(
            f"{workload:9} {name:17}{statistics.median(times[name] for times in rounds):10.4f} ms  {spread}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ringfuse", type=Path, default=HERE.parent.parent / "build/bin/ringfuse")
    args = parser.parse_args()
    for workload in args.workloads:
        compare(args, workload)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times ringfuse.torch beside tuned Horovod and DDP, each in the peer's own PyTorch. Run it on an idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path

from compare import BATCH_AND_STEPS, HERE, reports_of_peer

ROOT = HERE.parent.parent
# The real sizes name workloads of gradient averaging here.
TRAINED = set(BATCH_AND_STEPS) - {"resnet50", "gpt2"}
DEFAULT_FUSION = {"HOROVOD_FUSION_THRESHOLD": str(128 << 20)}
HOROVOD_TUNINGS = {
    "exchange": [{"HOROVOD_CYCLE_TIME": "0.1"}, {"HOROVOD_CYCLE_TIME": "0.1"} | DEFAULT_FUSION],
    "training": [{}, {"HOROVOD_CYCLE_TIME": "1"} | DEFAULT_FUSION],
}


def milliseconds(args, peer, environment, workload, variables):
    if workload in TRAINED:
        script = [HERE / "peer_rank.py", peer, workload, *BATCH_AND_STEPS[workload]]
    else:
        script = [HERE / "exchange_rank.py", peer, workload]
    with tempfile.TemporaryDirectory() as scratch:
        reports = reports_of_peer(args.home, peer, script, Path(scratch), environment, **variables)
    return max(report.get("median_ms") or 1e3 * report["step_s"] for report in reports)


def compare(args, workload, peer, environment):
    """The runs are interleaved, and in each round the peer's fastest tuning counts."""
    kind = "training" if workload in TRAINED else "exchange"
    tunings = HOROVOD_TUNINGS[kind] if peer == "horovod" else [{}]
    package = {"PYTHONPATH": str(ROOT / "python"), "RINGFUSE_PREFIX": str(args.build)}
    theirs, ours = [], []
    for _ in range(args.rounds):
        theirs.append(min(milliseconds(args, peer, environment, workload, tuning) for tuning in tunings))
        ours.append(milliseconds(args, "ringfuse", environment, workload, package))
    ratios = [their / our for their, our in zip(theirs, ours)]
    times = f"{peer:8}{statistics.median(theirs):9.3f} ms  ringfuse {statistics.median(ours):9.3f} ms"
    print(f"{workload:9} {times}  {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--workloads", nargs="+", default=["resnet50", "gpt2", "tiny", "latency", "mlp"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    for workload in args.workloads:
        compare(args, workload, "horovod", "horovod")
        if workload in TRAINED:
            compare(args, workload, "ddp", "torch")


if __name__ == "__main__":
    main()

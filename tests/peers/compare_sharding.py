#!/usr/bin/env python3
"""Measures --zero 1 beside ZeroRedundancyOptimizer and --zero 3 beside FSDP2, on two CPU ranks of one thread.

A peer runs eagerly and with compiled blocks. Its speed is the better of the two, and its memory the lowest, also of a
run with glibc's default allocator settings. Run it on an idle machine.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from compare import HERE, OPEN_MPI, PEER_TUNING, RANKS, output_of, start

# Depth, width, heads, tokens in a sample, vocabulary, samples on a rank, steps.
SIZES = {"gpt-38m": (12, 512, 8, 128, 256, 4, 10), "gpt2": (12, 768, 12, 1024, 50257, 1, 5)}
PEERS = {1: "zero", 3: "fsdp2"}
UNTUNED = {name: value for name, value in PEER_TUNING.items() if not name.startswith("MALLOC")}


def run_peer(args, words, variables):
    """Returns the seconds of a step and the MiB of a rank, as `run_ringfuse` does."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = variables | {"WORLD_SIZE": str(RANKS), "STORE_FILE": f"{scratch}/store"}
        command = [args.home / "torch/bin/python", HERE / "sharded_rank.py", *words]
        jobs = [start(["taskset", "-c", rank, *command], variables | {"RANK": str(rank)}) for rank in range(RANKS)]
        reports = [json.loads(output_of(job)) for job in jobs]
    return tuple(max(report[field] for report in reports) for field in ("step_s", "peak_rss_mib"))


def run_ringfuse(args, sizes, amp, zero):
    depth, width, heads, length, vocabulary, batch, steps = sizes
    flags = f"--model gpt2 --depth {depth} --width {width} --heads {heads} --seq-len {length} --context {length}"
    flags += f" --vocabulary {vocabulary} --batch-size {batch} --steps {steps} --amp {amp} --zero {zero} --lr 0.0001"
    flags += " --data synthetic --device cpu --threads 1 --no-checkpoints --eval-every 0"
    with tempfile.TemporaryDirectory() as scratch:
        output_of(
            start(["mpirun", "-np", RANKS, args.bin / "ringfuse", "train", *flags.split(), "--out", scratch], OPEN_MPI)
        )
        summary = json.loads(Path(scratch, "summary.json").read_text())
    return RANKS * batch / summary["samples_per_s"], summary["peak_rss_mib"]


def compare(args, model, amp, zero):
    words = [PEERS[zero], amp, *SIZES[model]]
    memories = [run_peer(args, words, UNTUNED)[1]]
    ours, theirs = [], []
    for _ in range(args.rounds):
        runs = [run_peer(args, words + extra, PEER_TUNING) for extra in ([], ["--compile"])]
        memories += [memory for _, memory in runs]
        theirs.append(min(runs)[0])
        ours.append(run_ringfuse(args, SIZES[model], amp, zero))
    ratios = [peer / seconds for peer, (seconds, _) in zip(theirs, ours, strict=True)]
    seconds, memory = map(statistics.median, zip(*ours, strict=True))
    print(
        f"{model:8}{amp} --zero {zero}: {seconds:6.3f} s, {memory:5.0f} MiB;"
        f" {PEERS[zero]:6}{statistics.median(theirs):6.3f} s, {min(memories):5.0f} MiB;"
        f" {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--amp", nargs="+", choices=["fp32", "bf16"], default=["fp32", "bf16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bin", type=Path, default=HERE.parent.parent / "build/bin", help="has ringfuse")
    args = parser.parse_args()
    for model in args.models:
        for amp in args.amp:
            for zero in PEERS:
                compare(args, model, amp, zero)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures what sharding and recomputation cost and save on CPU ranks. Run it on an idle machine.

speed      each stage and --recompute against the plain run, in shared memory or between two hosts of a test bed
estimates  ringfuse estimate against the peak resident memory of real runs
capped     500 million parameters on four ranks that may allocate 3 GiB each: it trains, saves, resumes and exports
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from gpu_ledger import BUILD, OPEN_MPI

RINGFUSE = BUILD / "bin/ringfuse"
COMMON = "--data synthetic --device cpu --threads 1"
GPT_38M = "--model gpt-tiny --depth 12 --width 512 --heads 8 --batch-size 4 --amp bf16"
GPT_76M = "--model gpt-tiny --depth 24 --width 512 --heads 8 --seq-len 16 --batch-size 1"
TIMED = {
    "gpt-38m": GPT_38M,
    "gpt-tiny": "--model gpt-tiny --amp bf16",
    "resnet50": "--model resnet50 --batch-size 8 --amp bf16",
}
VARIANTS = ("--zero 1", "--zero 2", "--zero 3", "--recompute")
ESTIMATED = [
    *((4, f"{GPT_76M} --zero {zero}") for zero in range(4)),
    *((2, f"--model {model}") for model in ("mlp", "cnn", "resnet20", "gpt-tiny", "lstm", "vit", "unet")),
    (2, "--model gpt-tiny --depth 12 --batch-size 16 --recompute"),
    (2, "--model llama --width 512 --zero 2 --accumulate 2"),
    *((2, f"--model resnet50 --batch-size 8 {flags}") for flags in ("--amp bf16", "--amp fp32 --zero 3 --recompute")),
    *((2, f"--model gpt2 --batch-size 1 --seq-len 256 --amp bf16 --zero {zero}") for zero in (0, 1, 3)),
]


def output_of(launcher: list[str], words: str) -> str:
    command = [*launcher, str(RINGFUSE), *f"{words} {COMMON}".split()]
    return subprocess.run(command, env=os.environ | OPEN_MPI, check=True, stdout=subprocess.PIPE, text=True).stdout


def summary_of(launcher: list[str], flags: str, out: str) -> dict[str, float]:
    output_of(launcher, f"train {flags} --out {out}")
    summary: dict[str, float] = json.loads(Path(out, "summary.json").read_text())
    return summary


def speed(bed: str | None, models: list[str], rounds: int) -> None:
    launcher = ["mpirun", "-np", "2"]
    if bed:
        launcher = [str(BUILD.parent / "cluster/testbed.sh"), "on", bed, "tb0", "mpirun", "-H", "tb1,tb2"]

    def rate(flags: str) -> float:
        ranks = json.loads(output_of(launcher, f"bench train {flags} --seconds 2 --drop-steps 2 --json"))["ranks"]
        return float(sum(rank["samples"] for rank in ranks) / max(sum(rank["seconds"].values()) for rank in ranks))

    for name in models:
        job = TIMED[name]
        # Each variant is compared with the plain runs on both sides of it, since the machine's speed drifts.
        ratios: dict[str, list[float]] = {variant: [] for variant in VARIANTS}
        plain = [rate(job)]
        for variant in VARIANTS * rounds:
            own = rate(f"{job} {variant}")
            plain.append(rate(job))
            ratios[variant].append(own / statistics.mean(plain[-2:]))
        shares = (f"{variant} {statistics.median(all_rounds):.0%}" for variant, all_rounds in ratios.items())
        print(f"{name:9}{statistics.median(plain):8.1f} samples/s; " + ", ".join(shares), flush=True)


def estimates() -> None:
    for ranks, flags in ESTIMATED:
        with tempfile.TemporaryDirectory() as out:
            used = summary_of(["mpirun", "-np", str(ranks)], f"{flags} --steps 3", out)["peak_rss_mib"]
        start = time.perf_counter()
        expected = json.loads(output_of([], f"estimate {flags} --ranks {ranks} --json"))["peak_mib"]
        seconds = time.perf_counter() - start
        print(
            f"{used:6.0f} MiB, estimated {expected / used - 1:+4.0%} in {seconds:.2f} s: {ranks} ranks, {flags}",
            flush=True,
        )


def capped() -> None:
    job = "--model gpt-tiny --depth 40 --width 1024 --heads 16 --seq-len 64 --batch-size 1 --amp bf16 --lr 1e-5"
    launcher = ["mpirun", "-np", "4", "prlimit", f"--data={3 << 30}"]
    with tempfile.TemporaryDirectory(dir=".") as out:
        for steps in (3, 6):
            start = time.perf_counter()
            summary = summary_of(launcher, f"{job} --zero 3 --max-shard-size 1G --steps {steps}", out)
            print(
                f"steps {summary['resumed_from_step']} to {steps} in {time.perf_counter() - start:.0f} s:"
                f" {summary['peak_rss_mib']:.0f} MiB, {summary['checkpoint_wait_s']:.1f} s for the checkpoint",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "estimates", "capped"])
    parser.add_argument("--bed", help="the folder of a test bed with two hosts")
    parser.add_argument("--models", nargs="+", choices=TIMED, default=list(TIMED))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.bed, arguments.models, arguments.rounds)
    else:
        {"estimates": estimates, "capped": capped}[arguments.what]()

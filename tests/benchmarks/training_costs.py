#!/usr/bin/env python3
"""Measures how time and memory grow with the batch, the gain from a second thread, the overlap of communication, the
cost of a checkpoint and of validation, and `predict` beside `eval`.

Run it on an idle machine. "overlap" uses the test bed, and so needs root.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/peers"))
from compare import BATCH_AND_STEPS, OPEN_MPI  # noqa: E402

RINGFUSE = ROOT / "build/bin/ringfuse"
FASHION = "/usr/share/datasets/fashion-mnist"
GPT_TINY_PARAMETERS = 842496


def output_of(command):
    return subprocess.run(command, env=os.environ | OPEN_MPI, check=True, stdout=subprocess.PIPE, text=True).stdout


def train(launcher, flags, threads=1):
    """Returns the run's summary, with its log and its step time in milliseconds."""
    with tempfile.TemporaryDirectory() as out:
        words = f"train --data synthetic --device cpu --threads {threads} {flags} --out".split()
        output_of([*launcher, RINGFUSE, *words, out])
        summary = json.loads(Path(out, "summary.json").read_text())
        log = [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()]
    return summary | {"log": log, "step_ms": 1000 * summary["global_batch"] / summary["samples_per_s"]}


def growth(rounds):
    fields = ("step_ms", "peak_activation_mib", "peak_rss_mib")
    print(f"{'':24}" + "".join(f"{field:>26}" for field in fields))
    for model in ("resnet20", "gpt-tiny", "lstm"):
        batch = BATCH_AND_STEPS[model][0]
        for amp in ("fp32", "fp16"):
            flags = f"--model {model} --amp {amp} --steps 8 --batch-size"
            runs = [[train(["mpirun", "-np", "2"], f"{flags} {n}") for n in (batch, 10 * batch)] for _ in range(rounds)]
            line = f"{model:9}{amp} {batch:3} to {10 * batch}"
            for field in fields:
                small, large = (statistics.median(run[field] for run in size) for size in zip(*runs, strict=True))
                line += f"{small:9.1f} to {large:6.1f} {large / small:5.1f}x"
            print(line, flush=True)


def threads(rounds):
    """Takes each side's best round, since a virtual machine's two cores may at times be two threads of one."""
    launcher = ["mpirun", "-np", "1", "--bind-to", "none"]
    for model in ("mlp", "cnn", "resnet20", "gpt-tiny", "lstm", "resnet50"):
        batch, steps = BATCH_AND_STEPS[model]
        flags = f"--model {model} --amp fp32 --batch-size {batch} --steps {steps} --no-checkpoints --eval-every 0"
        runs = [[train(launcher, flags, count)["step_ms"] for count in (1, 2)] for _ in range(rounds)]
        one, two = map(min, zip(*runs, strict=True))
        print(f"{model:9}{one:8.2f} ms on one thread, {two:8.2f} on two: {one / two / 2:.0%}", flush=True)


def overlap_on(bed, rounds):
    """The time that a slow link adds to a step is its non-overlapped communication."""

    def testbed(verb, *arguments):
        return [ROOT / "cluster/testbed.sh", verb, bed, *arguments]

    launcher = testbed("on", "tb0", "mpirun", "-H", "tb1,tb2")
    job = "--model gpt-tiny --batch-size 16 --steps 40"
    size = 2 * GPT_TINY_PARAMETERS
    alone = "bench collectives --device cpu --collective all-reduce --type fp16 --json"
    alone += f" --min-bytes {size} --max-bytes {size}"
    output_of(testbed("up", "2"))
    try:
        shares = []
        for _ in range(rounds):
            output_of(testbed("shape", "none"))
            free = train(launcher, job)["step_ms"]
            output_of(testbed("shape", "200mbit"))
            slow = train(launcher, job)["step_ms"]
            traffic = json.loads(output_of([*launcher, RINGFUSE, *alone.split()]))["median_us"] / 1000
            shares.append(1 - (slow - free) / traffic)
            print(f"step {free:.1f} ms, at 200 Mbit/s {slow:.1f} ms; the traffic alone {traffic:.1f} ms", flush=True)
        print(f"hidden: {statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})")
    finally:
        output_of(testbed("down"))


def overlap(rounds):
    with tempfile.TemporaryDirectory() as folder:
        overlap_on(Path(folder, "bed"), rounds)


def checkpoint_delay_ms(ranks, flags):
    """How much longer the eight steps around a save take than the next eight, as the median of five saves."""
    job = f"--model resnet50 --classes 1000 --batch-size 4 --steps 96 --log-every 1 --checkpoint-every 16 {flags}"
    log = train(["mpirun", "-np", str(ranks), "--bind-to", "none"], job)["log"]
    logged = {line["step"]: line["seconds"] for line in log}
    return 1000 * statistics.median(
        (logged[step + 6] - logged[step - 2]) - (logged[step + 14] - logged[step + 6]) for step in range(16, 96, 16)
    )


def saving(rounds):
    """Uses small images, so that a step is short compared with a save."""
    with tempfile.TemporaryDirectory() as data:
        Path(data, "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 64, 32, 32) + os.urandom(65536))
        Path(data, "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 64) + bytes(range(64)))
        for ranks in [1, 2] * rounds:
            ours, blocking = (
                checkpoint_delay_ms(ranks, f"--data {data} --amp fp32 --lr 0 {flag}")
                for flag in ("", "--blocking-checkpoints")
            )
            print(f"{ranks} ranks: {ours:.0f} ms, blocking {blocking:.0f} ms, {ours / blocking:.2f}", flush=True)


def timed(command, flags):
    """The seconds of a whole command on two ranks, and its summary."""
    with tempfile.TemporaryDirectory() as out:
        start = time.monotonic()
        output_of(["mpirun", "-np", "2", RINGFUSE, command, *flags.split(), "--device", "cpu", "--out", out])
        return time.monotonic() - start, json.loads(Path(out, "summary.json").read_text())


def print_ratios(title, pairs):
    ratios = [first / second for first, second in pairs]
    print(f"{title}: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def validation(rounds):
    job = f"--model mlp --data {FASHION} --epochs 3"
    pairs = [[timed("train", f"{job} {flag}")[0] for flag in ("", "--eval-every 0")] for _ in range(rounds)]
    print_ratios("seconds with validation, over those without", pairs)


def prediction(rounds):
    with tempfile.TemporaryDirectory() as folder:
        for rows in (2_000, 100_000, 1_000_000):
            lines = (f"{row % 997},{row % 991 / 1e6},{row % 983 / 7}\n" for row in range(rows))
            Path(folder, f"{rows}.csv").write_text("a,b,target\n" + "".join(lines))
        jobs = [("mlp", f"{folder}/2000.csv", f"{folder}/{rows}.csv") for rows in (100_000, 1_000_000)]
        for model, known, new in [*jobs, ("cnn", FASHION, FASHION)]:
            run = f"{folder}/{model}"
            output_of([RINGFUSE, "train", "--model", model, "--data", known, "--steps", "20", "--out", run])
            runs = [[timed(each, f"--init {run} --data {new}") for each in ("predict", "eval")] for _ in range(rounds)]
            title = f"{model} on {Path(new).name}, {runs[0][0][1]['peak_rss_mib']} MiB; seconds of predict over eval"
            print_ratios(title, [(ours[0], other[0]) for ours, other in runs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    measures = {measure.__name__: measure for measure in (growth, threads, overlap, saving, validation, prediction)}
    parser.add_argument("what", choices=measures)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    measures[args.what](args.rounds)

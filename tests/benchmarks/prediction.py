#!/usr/bin/env python3
"""Checks a study's predictions on 2, 4 and 8 simulated hosts, at two link speeds.

Each size is predicted from 2 hosts alone: at the same speed, and at the other. Run it on an idle machine, as root, with
a Python that has PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RINGFUSE = ROOT / "build/bin/ringfuse"
PYTHON = ["--", f"PYTHONPATH={ROOT}/python", f"RINGFUSE_PREFIX={ROOT}/build", sys.executable]
WAITING = [*PYTHON, Path(__file__).with_name("waiting_job.py"), "--sample-ms=6", "--weights=800000"]
BUILT_IN = "--device cpu --scaling weak --model"
JOBS = {
    "mlp": f"{BUILT_IN} mlp --batch-size 16".split(),
    "mlp-zero-1": f"{BUILT_IN} mlp --batch-size 16 --zero 1".split(),
    "mlp-zero-3": f"{BUILT_IN} mlp --batch-size 16 --zero 3".split(),
    "gpt-tiny": f"{BUILT_IN} gpt-tiny --batch-size 1".split(),
    "horovod": [*WAITING, "horovod"],
    "ddp": [*WAITING, "ddp"],
    "fsdp": [*WAITING, "fsdp"],
}


def testbed(*words):
    subprocess.run([ROOT / "cluster/testbed.sh", *words], check=True, stdout=subprocess.DEVNULL)


def measure(bed, rate, job, out, *flags):
    testbed("shape", bed, rate)
    hosts = ",".join(f"tb{number}" for number in range(1, 9))
    steps = f"--threads 1 --seconds 1.5 --drop-steps 3 --repeats {args.repeats}".split()
    scale = [RINGFUSE, "scale", "--launcher", f"mpirun -H {hosts}", "--out", out, *steps, *flags, *JOBS[job]]
    testbed("on", bed, "tb0", *scale)
    return json.loads((out / "results.json").read_text())


def compare(bed, job, folder):
    predicted, measured = {}, {}
    for rate, other in (args.rates, args.rates[::-1]):
        out = folder / f"{job}-{rate}"
        projections = measure(bed, rate, job, out, "--nodes", "2", "--network", other)["projections"]
        for target, projection in zip((rate, other), projections, strict=False):
            predicted[rate, target] = {each["ranks"]: each["predicted_step_s"] for each in projection["predictions"]}
        measured[rate] = measure(bed, rate, job, out, "--nodes", "2,4,8")["table"]
    for (rate, target), steps in predicted.items():
        errors = [
            f"{row['ranks']}: {1000 * steps[row['ranks']] / row['step_ms'] - 1:+4.0%} of {row['step_ms']:4.0f} ms"
            + (" " if row["status"] == "measured" else "*")
            for row in measured[target]
        ]
        print(f"{job:11} {rate:>8} for {target:>8}  ", *errors, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rates", nargs=2, default=["100mbit", "300mbit"])
    parser.add_argument("--keep", type=Path, help="a new folder for the studies")
    args = parser.parse_args()
    print(f"Errors of the predicted step time, by hosts. With *, the {os.cpu_count()} cores decided the result.")
    with tempfile.TemporaryDirectory() as scratch:
        testbed("up", Path(scratch, "bed"), "8")
        try:
            for name in args.jobs:
                compare(Path(scratch, "bed"), name, args.keep or Path(scratch))
        finally:
            testbed("down", Path(scratch, "bed"))

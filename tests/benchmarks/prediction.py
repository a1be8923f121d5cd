#!/usr/bin/env python3
"""Predicts the step time on slow links from a scaling study on unthrottled ones, and then measures it.

Run it on an idle machine. It uses the test bed, and so needs root.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RATES = ("100mbit", "300mbit", "1000mbit")
MODELS = ("--model mlp --batch-size 128", "--model gpt-tiny --batch-size 4")


def testbed(*words):
    subprocess.run([ROOT / "cluster/testbed.sh", *words], check=True, stdout=subprocess.DEVNULL)


def study(bed, rate, flags, repeats):
    testbed("shape", bed, rate)
    with tempfile.TemporaryDirectory() as out:
        flags += (
            f" --device cpu --threads 1 --scaling weak --seconds 1.5 --drop-steps 3 --repeats {repeats} --out {out}"
        )
        scale = [ROOT / "build/bin/ringfuse", "scale", "--launcher", "mpirun -H tb1,tb2,tb3,tb4", *flags.split()]
        testbed("on", bed, "tb0", *scale)
        return json.loads(Path(out, "results.json").read_text())


def compare(bed, model, repeats):
    calibration = study(bed, "none", f"{model} --nodes 2 --network {','.join(RATES)}", repeats)
    for rate, projection in zip(RATES, calibration["projections"][1:], strict=True):
        predicted = {each["ranks"]: 1000 * each["predicted_step_s"] for each in projection["predictions"]}
        for row in study(bed, rate, f"{model} --nodes 2,4", repeats)["table"]:
            ours, true = predicted[row["ranks"]], row["step_ms"]
            print(f"{model} {rate:>9} {row['ranks']} hosts: predicted {ours:6.1f} ms, ", end="")
            print(f"{row['status']} {true:6.1f} ms, {ours / true - 1:+.0%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        testbed("up", Path(folder, "bed"), "4")
        try:
            for model in MODELS:
                compare(Path(folder, "bed"), model, args.repeats)
        finally:
            testbed("down", Path(folder, "bed"))

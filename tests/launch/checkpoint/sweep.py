"""Fails or hangs each call to storage that a run makes, and checks that nothing is lost.

The tests take a sample. For all of it, run this file with tests/support and tests/core/data on PYTHONPATH.
"""

import argparse
import collections
import contextlib
import errno
import os
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from command import run
from files import write
from PIL import Image
from runs import GPT, checkpoint_steps, history, is_intact, kill_after, storage_fault, write_data

IMAGES = "train --model cnn --data images --global-batch 2 --device cpu --log-every 1 --checkpoint-every 1"
USERS_FILES = [
    "notes.txt",
    "model.safetensors.partial",
    "run.json.partial",
    "model-best.safetensors",
    "tensorboard/events.out.mine",
    "checkpoints/partial-2/model.safetensors",
    "checkpoints/step-9/model.safetensors",
]
ERRORS = [errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOSPC]
FAULTS = [(kind, error) for kind in ("once", "down") for error in ERRORS]
FAULTS += [("late", errno.EIO), ("stuck", errno.EIO), ("hang", 0)]
LOGS = ("metrics.jsonl", "tensorboard", "trace.json", "accounts.json", "gradient_ranges")


def write_images():
    random = np.random.default_rng(0)
    for number in range(4):
        os.makedirs(f"images/class{number % 2}", exist_ok=True)
        Image.fromarray(random.integers(0, 256, (4, 4), np.uint8)).save(f"images/class{number % 2}/{number}.png")


def fresh():
    write_images()
    write("job.conf", b"steps = 3\n")
    return None, f"{IMAGES} --config job.conf --timeline trace.json --out out"


def resumed():
    write_images()
    kill_after(2, f"{IMAGES} --steps 3 --out out")
    return None, f"{IMAGES} --steps 3 --out out"


def longer_on_two_ranks():
    write_data()
    run(f"{GPT} --steps 1 --no-checkpoints --out start").with_status(0)
    job = f"{GPT} --init start/model.safetensors --warmup-steps 1 --gradient-ranges --out out"
    run(f"{job} --steps 2", 2).with_status(0)
    return 2, f"{job} --steps 4"


def sharded():
    """It resumes from shards, writes shards, and replaces final weights that are in several files."""
    write_data()
    job = f"{GPT} --zero 3 --max-shard-size 8K --warmup-steps 1 --out out"
    run(f"{job} --steps 2", 2).with_status(0)
    return 2, f"{job} --steps 4"


SCENARIOS = {scenario.__name__: scenario for scenario in (fresh, resumed, longer_on_two_ranks, sharded)}


@dataclass(frozen=True)
class Case:
    """`before` has the files as the job finds them, and `whole` beside it as an unbroken job leaves them."""

    before: Path
    ranks: int
    job: str
    call: str
    occurrence: int
    kind: str
    error: int

    def __str__(self):
        error = errno.errorcode.get(self.error, "")
        return f"{self.before.parent.name}: {self.kind} {error} at {self.call} ({self.occurrence})"


def all_cases(name, folder):
    before, whole = Path(folder, name, "before"), Path(folder, name, "whole")
    before.mkdir(parents=True)
    with contextlib.chdir(before):
        ranks, job = SCENARIOS[name]()
        for path in USERS_FILES:
            write(f"out/{path}", b"mine")
    shutil.copytree(before, whole)
    with contextlib.chdir(whole):
        run(job, ranks, storage_fault("none", "")).with_status(0)
    seen = collections.Counter()
    cases = []
    for call in sorted(Path(whole.parent, "calls").read_text().splitlines()):
        seen[call] += 1
        cases += [Case(before, ranks, job, call, seen[call], *fault) for fault in FAULTS]
    return cases


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def final_weights(out):
    names = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")
    return {path.name: path.read_bytes() for name in names for path in Path(out).glob(name)}


def assert_nothing_is_lost(case):
    before, now = files_in(case.before), files_in(".")
    for path, contents in before.items():
        if path.parts[0] != "out" or contents == b"mine":
            assert now.get(path) == contents, path
    assert not list(Path("out/checkpoints").glob("damaged*"))
    steps = [step for step in checkpoint_steps() if step != 9]
    assert all(is_intact(Path(f"out/checkpoints/step-{step}")) for step in steps)
    newest = max([0, *(step for step in checkpoint_steps(case.before / "out") if step != 9)])
    assert max([0, *steps]) >= newest
    if newest:
        assert history("out")[:newest] == history(case.before / "out")[:newest]
    assert set(final_weights(case.before / "out").values()) <= set(now.values())


def check(case):
    """Returns how the job with the fault ended."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(shutil.copytree(case.before, Path(folder, "job"))):
        is_transient = case.kind in ("once", "late")
        fault = storage_fault(case.kind, case.call, case.occurrence, case.error)
        ended = run(case.job if is_transient else f"{case.job} --stall-timeout 1", case.ranks, fault)
        # How often a log is written and the lock is renewed depends on timing.
        was_injected = "injected" in Path("../calls").read_text().splitlines()
        is_log = any(name in case.call for name in LOGS)
        assert ended.status in ((0,) if is_transient else (0, 1)), ended.errors
        assert len(ended.said("error")) == ended.status, ended.errors
        if is_log and case.kind != "down":
            assert ended.status == 0 or "moved on" in ended.errors, ended.errors
        assert_nothing_is_lost(case)

        if ended.status != 0:
            run(case.job, case.ranks).with_status(0)
            assert_nothing_is_lost(case)
        whole = case.before.with_name("whole") / "out"
        assert final_weights("out") == final_weights(whole) != {}
        assert Path("out/summary.json").exists()
        if is_transient or "metrics.jsonl" not in "".join(ended.said("warning")):
            assert history("out") == history(whole)
        return "not reached" if not was_injected else "continued" if ended.status == 0 else "resumed"


def outcome_of(case):
    try:
        return check(case)
    except Exception:
        print(case, traceback.format_exc(limit=-1), sep="\n", flush=True)
        return "FAILED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--every", type=int, default=1, help="take only every so many cases")
    given = parser.parse_args()
    failures = 0
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(given.jobs) as pool:
        for name in given.scenarios:
            cases = all_cases(name, folder)
            outcomes = collections.Counter(pool.map(outcome_of, cases[:: given.every]))
            print(f"{name}: {len(cases) // len(FAULTS)} calls, {outcomes.total()} runs: {dict(outcomes)}", flush=True)
            failures += outcomes["FAILED"]
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs the `sh` blocks of docs/tutorial.md as written, and checks what its text promises."""

import csv
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from bed import CLUSTER, MPIRUN, bed_of, bed_verb, change
from command import BIN, ENVIRONMENT, PATIENCE, read_json, read_json_lines, read_tensors
from slurm_bed import Slurm

ROOT = Path(__file__).resolve().parents[2]
SET_UP, LAPTOP, SLURM = "Set up", "On your laptop", "On a SLURM cluster"
STEPS = 200


def blocks_by_section():
    sections = re.split(r"^## (.*)\n", (ROOT / "docs/tutorial.md").read_text(), flags=re.MULTILINE)
    blocks = (re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE) for text in sections[2::2])
    return {title: found for title, found in zip(sections[1::2], blocks, strict=True) if found}


def script_of(section):
    """One shell runs all blocks, as the reader's does. Any command that fails ends it."""
    blocks = blocks_by_section()
    assert list(blocks) == [SET_UP, LAPTOP, SLURM], "the commands of another section would not be run"
    return "".join(["set -ex\n", *blocks[SET_UP], *blocks[section]])


@pytest.fixture
def checkout(tmp_path):
    """Stands in for the reader's checkout.

    Its ringfuse slows down the first start of the runs that the tutorial interrupts, so that the signal finds them
    unfinished on any machine.
    """
    folder = tmp_path / "checkout"
    (folder / "build/bin").mkdir(parents=True)
    (folder / "cluster").symlink_to(CLUSTER)
    ringfuse = shlex.quote(str(BIN / "ringfuse"))
    paced = shlex.join([sys.executable, "-IS", str(ROOT / "tests/cluster/paced.py")])
    wrapper = folder / "build/bin/ringfuse"
    wrapper.write_text(f"""#!/usr/bin/env bash
        out=${{*: -1}}
        if [[ $out == stopped || $out == preempted ]] && ! compgen -G "$out/checkpoints/step-*" >/dev/null; then
          exec {paced} {ringfuse} "$@" --log-every 1
        fi
        exec {ringfuse} "$@"
        """)
    wrapper.chmod(0o755)
    return folder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


def run_locally(script, folder, checkout):
    """Returns the script's output and errors together."""
    variables = {
        "CHECKOUT": str(checkout),
        "PATH": f"{MPIRUN.parent}:{os.environ['PATH']}",
        "OMPI_MCA_orte_tmpdir_base": str(folder.parent),  # Open MPI's jobs race for one session folder.
    }
    log = folder.parent / "log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=os.environ | ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(PATIENCE)
        assert shell.returncode == 0, log.read_text()
    finally:
        if shell.returncode != 0:  # A job may be left in the background.
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    return log.read_text()


def assert_resumed_to_the_same_bits(run, uninterrupted):
    assert 0 < read_json(run / "summary.json")["resumed_from_step"] < STEPS
    is_same = (run / "model.safetensors").read_bytes() == (uninterrupted / "model.safetensors").read_bytes()
    assert is_same


def test_on_a_laptop(folder, checkout):
    output = run_locally(script_of(LAPTOP), folder, checkout).splitlines()
    one, two, evaluation = (read_json(folder / name / "summary.json") for name in ("one", "two", "evaluation"))

    assert one["test_accuracy"] == pytest.approx(0.8, abs=0.02)
    assert "fc1.weight" in read_tensors(folder / "one/model.safetensors")
    assert read_json_lines(folder / "one/metrics.jsonl")[-1]["step"] == STEPS
    assert list(folder.glob("one/tensorboard/*"))

    assert (one["ranks"], two["ranks"]) == (1, 2)
    assert two["test_loss"] == pytest.approx(one["test_loss"], rel=1e-3)

    assert evaluation["test_loss"] == pytest.approx(two["test_loss"], rel=1e-5)
    assert evaluation["test_accuracy"] == pytest.approx(two["test_accuracy"], abs=1e-3)

    assert "exit status 75" in output and "the same bits" in output
    assert_resumed_to_the_same_bits(folder / "stopped", folder / "two")

    assert (folder / "two/report.html").exists()
    for rank in read_json(folder / "two/accounts.json")["ranks"]:
        assert {"input", "communication", "waiting"} <= rank["seconds"].keys()

    assert (folder / "study/report.html").exists()
    rows = list(csv.DictReader((folder / "study/results.csv").read_text().splitlines()))
    assert [(row["ranks"], row["status"]) for row in rows] == [("1", "measured"), ("2", "measured")]
    assert all(float(row["efficiency"]) > 0 for row in rows)


def test_on_slurm(folder, checkout):
    with bed_of(2, folder.parent) as bed:
        change("slurm", bed, "KillWait=120")
        slurm = Slurm(bed)  # It shortens the wait of a requeued job.
        try:
            ended = bed_verb("on", bed, "tb0", "bash", "-c", script_of(SLURM), cwd=folder, CHECKOUT=str(checkout))
        finally:
            slurm.close()
    assert ended.returncode == 0, ended.stdout + ended.stderr
    doctor, _, preempted = (path.read_text() for path in sorted(folder.glob("slurm-*.out")))

    # On a busy machine, the doctor may well find a slow rank.
    assert re.search(r"^ringfuse job: ended with status [03]$", doctor, re.MULTILINE), doctor
    assert re.findall(r"^[01] +(tb\d)", doctor, re.MULTILINE) == ["tb1", "tb2"], doctor

    batch = read_json(folder / "batch/summary.json")
    assert (batch["nodes"], batch["ranks"]) == (2, 2)

    assert preempted.count("ringfuse job: start") == 2, preempted
    assert "the same bits" in ended.stdout.splitlines()
    assert_resumed_to_the_same_bits(folder / "preempted", folder / "batch")

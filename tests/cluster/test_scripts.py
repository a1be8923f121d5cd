"""Tests mpirun.sh, and job.sh on a fake SLURM for what takes minutes on a real one, such as a time limit."""

import os
import signal
import sys
from pathlib import Path

import pytest
from bed import CLUSTER, ENVIRONMENT
from command import BIN, run, started

TRAIN = "train --model mlp --data synthetic --device cpu --global-batch 4 --out out".split()
PATH = ENVIRONMENT["PATH"]
RECORD = Path(".ringfuse-7.record")
FAKE_COMMANDS = {
    "srun": '[[ $1 == --mpi=list ]] && exec echo pmix; while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "squeue": "case $* in *%T) cat state ;; *%r) cat reason ;; *) echo N/A ;; esac",
    "scontrol": 'echo "$*" >>requeues',
}
# Shell commands that play what happens in one start of a job.
SAVE = 'echo "step $((SLURM_RESTART_COUNT + 1))" >>"$RINGFUSE_JOB_RECORD"'
SAVE_THE_SAME = 'echo "step 5" >>"$RINGFUSE_JOB_RECORD"'
HIT_THE_LIMIT = "echo TimeLimit >reason; echo COMPLETING >state; kill -TERM $(cat script.pid) $$"
BE_PREEMPTED = "echo COMPLETING >state; kill -TERM $(cat script.pid) $$"


@pytest.fixture(autouse=True)
def fake_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bin").mkdir()
    for name, text in FAKE_COMMANDS.items():
        Path("bin", name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        Path("bin", name).chmod(0o755)


def start_job(command, restarts=0):
    for name, text in {"state": "RUNNING", "reason": "None", "requeues": ""}.items():
        Path(name).write_text(text)
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "here", "SLURM_RESTART_COUNT": str(restarts)}
    write_pid = ["sh", "-c", 'echo $$ >script.pid; exec "$@"', "sh"]
    variables = {"PATH": f"{Path('bin').resolve()}:{PATH}", "RINGFUSE_MAX_FAILURES": "1", **job}
    return started(command, through=write_pid, program=CLUSTER / "job.sh", **variables)


def is_requeued(command, restarts):
    with start_job(command, restarts) as job:
        job.finish()
    return Path("requeues").read_text() != ""


@pytest.mark.parametrize(
    ("starts", "requeued"),
    [
        ([HIT_THE_LIMIT] * 2, [True, False]),
        ([f"{SAVE}; {HIT_THE_LIMIT}"] * 3, [True] * 3),
        ([f"{SAVE}; exit 1"] * 3 + ["exit 1"], [True] * 3 + [False]),
        ([f"{SAVE_THE_SAME}; exit 75"] * 3, [True, True, False]),
        (["exit 1", f"{SAVE}; exit 75", "exit 75", "exit 75"], [True, True, True, False]),
        ([BE_PREEMPTED, BE_PREEMPTED, "exit 1", "exit 1"], [False, False, True, False]),
    ],
    ids=["limit", "limit-saved", "failed-saved", "same-step", "stopped", "preempted"],
)
def test_only_starts_without_a_new_checkpoint_count_as_failures(starts, requeued):
    assert [is_requeued(["sh", "-c", start], number) for number, start in enumerate(starts)] == requeued
    assert RECORD.exists() == requeued[-1]


def test_train_reports_its_checkpoints():
    command = ["sh", "-c", '"$@"; exit 75', "sh", "ringfuse", *TRAIN, "--steps", "2"]
    assert is_requeued(command, 0)
    assert "step 2\n" in RECORD.read_text()
    assert [is_requeued(command, restarts) for restarts in (1, 2)] == [True, False]


def test_a_file_that_is_no_record_is_left_alone():
    RECORD.write_text("mine\n")
    run([*TRAIN, "--steps", "2"], RINGFUSE_JOB_RECORD=str(RECORD)).with_status(0)
    assert not is_requeued(["false"], 0)
    assert RECORD.read_text() == "mine\n"


@pytest.mark.parametrize(("trap", "status"), [("trap 'exit 75' USR1", 1), ("trap : EXIT", 0)])
def test_usr1_reaches_a_script_only_if_it_has_a_trap(trap, status):
    Path("train.sh").write_text(f"{trap}\ntouch up\nuntil test -e over; do sleep 0.05; done\nkill -USR1 $$\n")
    with start_job(["bash", "train.sh"]) as job:
        job.wait_until(Path("up").exists)
        job.process.send_signal(signal.SIGUSR1)
        if status == 0:
            Path("over").touch()
        assert ("status 75" in job.finish().with_status(status).errors) == (status == 1)


def test_term_to_the_script_alone_reaches_a_program_that_handles_only_term():
    program = (
        "import signal, time; signal.signal(signal.SIGTERM, lambda *_: exit(75)); open('up', 'w'); time.sleep(999)"
    )
    with start_job(["bash", "-c", '"$@"; exit', "bash", sys.executable, "-c", program]) as job:
        job.wait_until(Path("up").exists)
        job.process.terminate()
        assert "requeueing after status 75" in job.finish().errors


def start_mpirun_sh(*command, **variables):
    """Starts it in its own process group, as a terminal does."""
    through = ["setsid", "env", "--default-signal=INT"]
    return started(["-n", "2", *command], through=through, program=CLUSTER / "mpirun.sh", PATH=PATH, **variables)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_mpirun_sh_lets_the_ranks_save(number):
    with start_mpirun_sh(BIN / "ringfuse", *TRAIN, "--steps", "99999999") as job:
        job.wait_until(lambda: Path("out/metrics.jsonl").exists())
        os.killpg(job.process.pid, number)
        assert "the same command resumes from" in job.finish().with_status(75).output


@pytest.mark.parametrize("grace", ["0", "1000"])
def test_mpirun_sh_ends_ranks_after_the_grace_or_a_second_interrupt(grace):
    never_stops = "trap 'touch warned' USR1; touch up$OMPI_COMM_WORLD_RANK$PMI_RANK; while :; do sleep 0.1; done"
    with start_mpirun_sh("sh", "-c", never_stops, RINGFUSE_GRACE_SECONDS=grace) as job:
        job.wait_until(lambda: Path("up0").exists() and Path("up1").exists())
        os.killpg(job.process.pid, signal.SIGINT)
        if grace != "0":
            job.wait_until(Path("warned").exists)
            os.killpg(job.process.pid, signal.SIGINT)
        assert job.finish().status != 0


def test_mpirun_sh_lets_a_job_work_on_after_an_error():
    with start_mpirun_sh("sh", "-c", "echo 'ringfuse: error: no such file' >&2; sleep 8; touch saved") as job:
        job.finish().with_status(0)
    assert Path("saved").exists()


def test_mpirun_sh_sees_a_stall_report_that_arrives_in_parts():
    report = "printf 'ringfuse: error: rank 2'; sleep 2; printf ' on tb3 is'; sleep 2; echo ' silent'"
    Path("bin/mpirun").write_text(f"#!/bin/sh\n({report}) >&2; exec sleep 60\n")
    Path("bin/mpirun").chmod(0o755)
    with started([], program=CLUSTER / "mpirun.sh", PATH=f"{Path('bin').resolve()}:{PATH}") as job:
        assert "ringfuse: error: rank 2 on tb3 is silent\n" in job.finish().with_status(1).errors

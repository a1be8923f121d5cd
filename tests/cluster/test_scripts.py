"""Tests job.sh on a fake SLURM for what takes minutes on a real one, such as a time limit."""

import sys
from pathlib import Path

import pytest
from bed import CLUSTER, ENVIRONMENT
from command import run, started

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
HIT_THE_LIMIT = "echo TimeLimit >reason; echo COMPLETING >state; kill -TERM $(cat script.pid); sleep 999"
BE_PREEMPTED = "echo COMPLETING >state; kill -TERM $(cat script.pid); sleep 999"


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
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "localhost", "SLURM_RESTART_COUNT": str(restarts)}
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


def test_a_divergence_is_not_requeued():
    assert not is_requeued(["ringfuse", *TRAIN, *"--lr 1e4 --amp fp32 --clip-norm 0 --steps 30".split()], 0)
    assert "diverged_after_step" in Path("out/run.json").read_text()


def test_term_to_the_script_alone_reaches_a_program_that_handles_only_term():
    program = (
        "import signal, time; signal.signal(signal.SIGTERM, lambda *_: exit(75)); open('up', 'w'); time.sleep(999)"
    )
    with start_job(["bash", "-c", '"$@"; exit', "bash", sys.executable, "-c", program]) as job:
        job.wait_until(Path("up").exists)
        job.process.terminate()
        assert "requeueing after status 75" in job.finish().errors

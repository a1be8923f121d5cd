"""Python jobs through the batch scripts, under the test bed's SLURM. All are submitted first, and run side by side."""

import os
import re
import signal

import pytest
from bed import CLUSTER, bed_of, change
from command import BIN
from conftest import HERE, PYTHON
from processes import is_running
from slurm_bed import Slurm

ROOT = HERE.parents[1]
UNTIL_STOPPED = [PYTHON, "-B", HERE / "run_until_stopped.py"]
WRAPPER = ["bash", "-c", '"$@"; exit', "bash"]
# By name: the launcher, the number of ranks, and the command.
JOBS = {
    "plain": ("srun", 1, [*WRAPPER, *UNTIL_STOPPED, "plain", "fork"]),
    "own-usr1": ("mpirun", 1, [*UNTIL_STOPPED, "SIGUSR1", "spawn"]),
    "own-term": ("srun", 1, [*UNTIL_STOPPED, "SIGTERM", "fork"]),
    "cancelled": ("srun", 2, [*WRAPPER, *UNTIL_STOPPED, "should_stop", "forkserver"]),
    "example": ("srun", 2, [PYTHON, "-B", "train.py"]),
}
# In its first start the example waits at step 3 for a signal, so that the signal finds it unfinished on any machine.
WAIT_AT_STEP_3 = """
import itertools, os, pathlib, time, ringfuse.torch as hvd
ask, calls = hvd.should_stop, itertools.count(1)
def ask_until_true():
    if next(calls) == 3 and "SLURM_RESTART_COUNT" not in os.environ:
        pathlib.Path(f"up-{hvd.rank()}").write_text(str(os.getpid()))
        while not ask():
            time.sleep(0.1)
    print("asked", flush=True)
    return ask()
hvd.should_stop = ask_until_true
"""


def example():
    (text,) = (
        block
        for block in re.findall("```python\n(.*?)```", (ROOT / "docs/horovod.md").read_text(), re.DOTALL)
        if "should_stop" in block
    )
    return text


@pytest.fixture(scope="module")
def jobs(python, tmp_path_factory):
    with bed_of(2, tmp_path_factory.mktemp("slurm")) as bed:
        change("slurm", bed, "KillWait=300")
        slurm = Slurm(bed)

        def submit(name, launcher, ranks, command):
            folder = slurm.new_folder()
            (folder / "train.py").write_text(WAIT_AT_STEP_3 + example())
            options = ["--partition=main", f"--nodes={ranks}", "--ntasks-per-node=1", "--cpus-per-task=2"]
            variables = {
                "PYTHONPATH": str(ROOT / "python"),
                "RINGFUSE_PREFIX": str(BIN.parent),
                "RINGFUSE_LAUNCHER": launcher,
                "RINGFUSE_MAX_RESTARTS": str(int(name == "example")),
                "RINGFUSE_MAX_FAILURES": "0",
            }
            return slurm.submit(*options, CLUSTER / "cpu-nodes.sbatch", *command, folder=folder, **variables)

        try:
            yield {name: submit(name, *settings) for name, settings in JOBS.items()}
        finally:
            slurm.close()


def processes_of(job, rank=0):
    path = job.folder / f"up-{rank}"
    job.wait_until(lambda: path.exists() and path.read_text())
    return [int(word) for word in path.read_text().split()]


def warn(job):
    job.slurm.run("scancel", "--batch", "--signal=USR1", job.id)


def test_a_job_that_knows_nothing_outlives_the_warning_and_ends_on_scancel(jobs):
    job = jobs["plain"]
    job.wait_until(lambda: list(job.folder.glob("importing-*")))
    warn(job)
    (job.folder / "go").touch()
    processes = processes_of(job)
    job.slurm.run("scancel", "--signal=USR1", job.id)
    assert all(map(is_running, processes))
    job.slurm.run("scancel", job.id)
    job.ends("CANCELLED", status=None)
    assert "status 143" in job.log and not any(map(is_running, processes))


def test_jobs_with_workers_save(jobs):
    warned, own_term, cancelled = (jobs[name] for name in ("own-usr1", "own-term", "cancelled"))
    processes = [*processes_of(warned), *processes_of(own_term), *processes_of(cancelled), *processes_of(cancelled, 1)]
    warn(warned)
    warned.slurm.run("scancel", own_term.id, cancelled.id)
    assert "status 75" in warned.ends("FAILED", status=1).log
    assert "status 75" in own_term.ends("CANCELLED", status=None).log
    cancelled.ends("CANCELLED", status=None)
    for job in (warned, own_term, cancelled):
        assert (job.folder / "saved").exists() and "Traceback" not in job.log, job.log
    assert not any(map(is_running, processes))


def test_the_example_in_the_docs_stops_on_a_signal_to_one_rank_and_resumes(jobs):
    job = jobs["example"]
    os.kill(processes_of(job, 1)[0], signal.SIGUSR1)
    job.ends(restarts=1)
    before, after = job.log.split("requeueing after status 75\n")
    assert (before.count("asked"), after.count("asked")) == (2 * 3, 2 * 197)

"""The shipped batch scripts, through sbatch. Jobs mostly wait, so all scenarios run side by side on one bed."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest
from bed import CLUSTER, ENVIRONMENT, bed_of, bed_verb, change
from command import BIN
from slurm_bed import Job, Slurm

SLURM_SETTINGS = [
    "RequeueExit=75",  # It would revive a job that has been cancelled or has given up, if a script exited with 75.
    "KillWait=120",
    "PartitionName=abrupt Nodes=ALL GraceTime=0",
]
LAUNCHERS = ("srun", "mpirun")
STEPS = 100
TRAIN = (
    f"ringfuse train --model mlp --data synthetic --device cpu --global-batch 4 --steps {STEPS} --log-every 1".split()
)
PACED = [sys.executable, "-IS", Path(__file__).with_name("paced.py")]
WRAPPER = ["bash", "-c", '"$@"; exit', "bash"]
ONE_RANK = ["--nodes=1"]
AWKWARD = """a b'c"d $(touch hit) `touch hit`;*=é"""
SCENARIOS = {}


def scenario(*variants):
    """Registers a function to run in its own thread, once with each variant as its arguments."""

    def register(function):
        for variant in variants or [()]:
            arguments = variant if isinstance(variant, tuple) else (variant,)
            SCENARIOS["-".join([function.__name__, *arguments])] = (function, arguments)
        return function

    return register


def submit(slurm, command, launcher="srun", options=(), **settings):
    """Submits the command for two nodes with a rank each, unless the options say otherwise."""
    options = ["--partition=main", "--ntasks-per-node=1", "--cpus-per-task=2", *options]
    return slurm.submit(*options, CLUSTER / "cpu-nodes.sbatch", *command, RINGFUSE_LAUNCHER=launcher, **settings)


def submit_paced(slurm, launcher, flags=(), options=(), through=()):
    return submit(
        slurm, [*through, *PACED, *TRAIN, "--out", "out", "--checkpoint-minutes", "0", *flags], launcher, options
    )


def wait_for_steps(job):
    job.wait_until(lambda: len(job.lines("step")) >= 5)


def checkpoints(job):
    return [path for path in job.folder.glob("out/checkpoints/step-*") if path.name[5:].isdigit()]


@cache
def uninterrupted_weights(slurm):
    return (submit(slurm, [*TRAIN, "--out", "out"]).ends().folder / "out/model.safetensors").read_bytes()


def assert_resumed_to_the_same_bits(job, requeues=1, reference_lock=threading.Lock()):  # noqa: B008
    job.ends(restarts=requeues)
    assert len(job.lines("ringfuse job: start")) == 1 + requeues, job.log
    assert len(job.lines("resuming from")) == 1, job.log
    steps = [json.loads(line)["step"] for line in (job.folder / "out/metrics.jsonl").read_text().splitlines()]
    assert steps == list(range(1, STEPS + 1))
    with reference_lock:
        is_same = (job.folder / "out/model.safetensors").read_bytes() == uninterrupted_weights(job.slurm)
    assert is_same


@scenario(*LAUNCHERS)
def warned_job_resumes(slurm, launcher):
    job = submit_paced(slurm, launcher, through=WRAPPER)
    wait_for_steps(job)
    slurm.run("scancel", "--batch", "--signal=USR1", job.id)  # As --signal=B:USR1 does.
    assert_resumed_to_the_same_bits(job)
    assert "requeueing after status 75\n" in job.log


@scenario(*LAUNCHERS)
def job_with_a_killed_rank_resumes(slurm, launcher):
    job = submit_paced(slurm, launcher, ["--checkpoint-every", "7"])
    job.wait_until(lambda: checkpoints(job))
    os.kill(int((job.folder / "tb2.pid").read_text()), signal.SIGKILL)
    assert_resumed_to_the_same_bits(job, requeues=0)
    assert "rank 1 on tb2 was killed by SIGKILL" in job.log
    assert not list(job.folder.glob(".ringfuse*"))


@scenario()
def preempted_jobs_resume(slurm):
    """With a grace time and without, under both launchers. No checkpoint is due, so each was saved on the signal."""
    jobs = [
        submit_paced(slurm, launcher, options=[f"--partition={partition}", "--gpus-per-node=1"])
        for partition in ("preemptible", "abrupt")
        for launcher in LAUNCHERS
    ]
    for job in jobs:
        wait_for_steps(job)
    slurm.submit("--partition=urgent", "--time=20", "--gpus-per-node=8", "--wrap=true").ends()
    for job in jobs:
        assert_resumed_to_the_same_bits(job)


@scenario(*LAUNCHERS, *[(launcher, "wrapped") for launcher in LAUNCHERS])
def cancelled_job_saves_and_stays_cancelled(slurm, launcher, is_wrapped=False):
    job = submit_paced(slurm, launcher, through=WRAPPER if is_wrapped else ())
    wait_for_steps(job)
    slurm.run("scancel", job.id)
    job.ends("CANCELLED", status=None)
    assert len(checkpoints(job)) == 1, job.log
    assert not list(job.folder.glob(".ringfuse*"))


@scenario(*LAUNCHERS)
def bad_input_is_not_requeued(slurm, launcher):
    job = submit(slurm, [*TRAIN, "--data", "missing"], launcher).ends("FAILED", status=2)
    assert len(job.lines("ringfuse: error:")) == 1, job.log


def exits_with(*statuses):
    """A command that exits with the next of these statuses in each start of the job."""
    return ["sh", "-c", 'shift "${SLURM_RESTART_COUNT:-0}"; exit "$1"', "sh", *map(str, statuses)]


@scenario()
def failures_in_a_row_are_bounded(slurm):
    job = submit(slurm, exits_with(9, 75, 9, 9, 0), options=ONE_RANK, RINGFUSE_MAX_FAILURES="1")
    job.ends("FAILED", restarts=3, status=1)
    assert "failure 2 in a row, and RINGFUSE_MAX_FAILURES is 1" in job.log
    assert not list(job.folder.glob(".ringfuse*"))


@scenario()
def start_that_cannot_save_after_a_warning_is_a_failure(slurm):
    folder = slurm.new_folder()
    (folder / "out").mkdir()
    (folder / "out/checkpoints").touch()
    job = submit(slurm, [*PACED, *TRAIN, "--out", "out"], folder=folder, RINGFUSE_MAX_FAILURES="0")
    wait_for_steps(job)
    slurm.run("scancel", "--batch", "--signal=USR1", job.id)
    assert "status 1 with no new checkpoint reported, failure 1 in a row" in job.ends("FAILED", status=1).log


@scenario("0", "75")
def rank_0_may_write_long_after_the_others_have_ended(slurm, status):
    write = f'test "$SLURM_PROCID" = 1 && exit {status}; /bin/sleep 20\ntouch results'
    job = submit(slurm, ["sh", "-c", write], RINGFUSE_MAX_RESTARTS="0")
    job.wait_until(job.has_ended)
    assert (job.folder / "results").exists(), job.log


@scenario()
def orderly_stops_have_a_bound_of_their_own(slurm):
    bounds = {"RINGFUSE_MAX_RESTARTS": "2", "RINGFUSE_MAX_FAILURES": "0"}
    job = submit(slurm, exits_with(75, 75, 75, 0), options=ONE_RANK, **bounds).ends("FAILED", restarts=2, status=1)
    assert "RINGFUSE_MAX_RESTARTS (2) is reached" in job.log


@scenario()
def job_that_may_not_be_requeued_says_what_to_do(slurm):
    job = submit(slurm, exits_with(75), options=[*ONE_RANK, "--no-requeue"]).ends("FAILED", status=1)
    assert "cannot be requeued. Submit the same command again" in job.log


@scenario()
def last_task_of_an_array_requeues_only_itself(slurm):
    stop_last = "touch up-$SLURM_ARRAY_TASK_ID; test $SLURM_ARRAY_TASK_ID = 2 || until test -e over; do sleep 1; done"
    stop_last += (
        "; test $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT = 2 || exit 0; until test -e up-1; do sleep 1; done; exit 75"
    )
    array = submit(slurm, ["sh", "-c", stop_last], options=[*ONE_RANK, "--array=1-2"])
    first, last = (Job(slurm, f"{array.id}_{task}", array.folder) for task in (1, 2))
    last.ends(restarts=1)
    (array.folder / "over").touch()
    first.ends(restarts=0)


@scenario(*LAUNCHERS)
def ranks_get_the_end_time_of_each_start(slurm, launcher):
    # The ranks wait for each other, since mpirun ends all when one exits.
    report = """echo "$SLURM_JOB_END_TIME $(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %e)" >>ends
        until test $(($(wc -l <ends) % 2)) = 0; do sleep 1; done; test "$SLURM_RESTART_COUNT" || exit 75"""
    job = submit(slurm, ["sh", "-c", report], launcher, SLURM_JOB_END_TIME="1").ends(restarts=1)
    given, true = zip(*(line.split() for line in (job.folder / "ends").read_text().splitlines()), strict=True)
    assert given == true
    assert int(given[0]) == int(given[1]) < int(given[2]) == int(given[3])


def edited_copy(script, folder):
    """Copies the script and fills in the account and the partition, as a user does."""
    text = (CLUSTER / script).read_text().replace("=ACCOUNT", "=physics").replace("=PARTITION", "=main")
    (folder / script).write_text(text)
    return folder / script


@scenario(*[(script, launcher) for script in ("gpu-node", "gpu-nodes") for launcher in LAUNCHERS])
def gpu_script_shows_each_rank_its_nodes_gpus(slurm, script, launcher):
    folder = slurm.new_folder()
    on_cpu = folder / "ringfuse"
    on_cpu.write_text(f"""#!/bin/sh
        echo "$CUDA_VISIBLE_DEVICES" >>gpus
        exec {shlex.quote(str(BIN / "ringfuse"))} "$@" --device cpu --steps 1 --global-batch 8""")
    on_cpu.chmod(0o755)
    variables = {"PATH": f"{folder}:{ENVIRONMENT['PATH']}", "RINGFUSE_CLUSTER": CLUSTER, "RINGFUSE_LAUNCHER": launcher}
    slurm.submit(edited_copy(f"{script}.sbatch", folder), folder=folder, **variables).ends()
    nodes = 2 if script == "gpu-nodes" else 1
    summary = json.loads((folder / "runs" / script / "summary.json").read_text())
    assert (summary["nodes"], summary["ranks"]) == (nodes, 4 * nodes)
    assert [len(set(line.split(","))) for line in (folder / "gpus").read_text().splitlines()] == [4] * 4 * nodes


@scenario()
def script_with_account_and_partition_filled_in_gives_a_model(slurm):
    checkout = slurm.new_folder()
    shutil.copytree(CLUSTER, checkout / "cluster")
    (checkout / "build").mkdir()
    (checkout / "build/bin").symlink_to(BIN)
    path = ENVIRONMENT["PATH"].removeprefix(f"{BIN}:")
    job = slurm.submit(edited_copy("cpu-nodes.sbatch", checkout / "cluster"), PATH=path).ends()
    assert (job.folder / "runs/cpu-nodes/model.safetensors").exists()


@scenario(*LAUNCHERS)
def awkward_text_stays_text(slurm, launcher):
    folder = slurm.new_folder() / AWKWARD
    shutil.copytree(CLUSTER, folder / "cluster")
    (folder / "ringfuse").symlink_to(BIN / "ringfuse")
    script = edited_copy("cpu-nodes.sbatch", folder / "cluster")
    command = [folder / "ringfuse", *TRAIN[1:], "--steps", "1", "--out", AWKWARD]
    slurm.submit("--ntasks-per-node=1", script, *command, folder=folder, RINGFUSE_LAUNCHER=launcher).ends()
    assert (folder / AWKWARD / "model.safetensors").exists()
    assert not list(folder.rglob("hit"))


@scenario()
def doctor_runs_under_srun(slurm):
    # Among the other jobs, a rank may well be slow.
    job = submit(slurm, "ringfuse doctor --device cpu --slow-below 0".split()).ends()
    assert [line.split()[1] for line in job.lines(("0  ", "1  "))] == ["tb1", "tb2"], job.log


@scenario()
def plain_srun_gets_advice(slurm):
    job = slurm.submit("--nodes=2", f"--wrap=srun --mpi=none {shlex.join(TRAIN)}").ends("FAILED", status=None)
    assert any("--mpi=pmix" in line for line in job.lines("ringfuse:")), job.log


@scenario(*LAUNCHERS)
def study_runs_through_slurm(slurm, launcher):
    folder = slurm.new_folder() / AWKWARD
    folder.mkdir()
    (folder / f"={AWKWARD}").write_text("some text to learn from " * 20)
    study = "ringfuse scale --model lstm --width 8 --seq-len 8 --device cpu --batch-size 2 --steps 3 --drop-steps 1"
    study += f" --slurm --partition main --scaling weak --repeats 2 --threads 1 --launcher {launcher}"
    study = [*study.split(), "--sbatch", "--time=20 --comment='a b'", "--data", f"={AWKWARD}", "--out", AWKWARD]
    assert slurm.run(*study, "--nodes", "1,2", "--no-wait", cwd=folder).count("submitted as job") == 2
    assert "submitted" not in slurm.run(*study, "--nodes", "1,2", cwd=folder)

    # The bed has two nodes, so a job of three would wait for ever.
    ended = bed_verb("on", slurm.bed, "tb0", *study, "--nodes", "1,2,3", cwd=folder)
    assert ended.returncode == 1, ended.stdout + ended.stderr
    one, two, three = json.loads((folder / AWKWARD / "results.json").read_text())["table"]
    assert [(row["nodes"], row["repeats"]) for row in (one, two)] == [(1, 2), (2, 2)]
    assert three["status"] == "failed" and "will not start job" in three["failure"]
    assert not list(folder.parent.rglob("hit"))


def assert_one_error(job, remedy):
    job.ends("FAILED", status=2)
    (line,) = (line for line in job.log.splitlines() if "error" in line)
    assert line.startswith(("ringfuse: error: ", "ringfuse job: error: ")) and remedy in line


@scenario()
def mistakes_get_one_error_with_the_remedy(slurm):
    unbuilt = slurm.new_folder() / "cluster"
    shutil.copytree(CLUSTER, unbuilt)
    mistakes = {
        "Build it, or load its module": submit(slurm, TRAIN, PATH="/usr/bin:/bin", RINGFUSE_CLUSTER=unbuilt),
        "Give the whole command": submit(slurm, TRAIN[1:]),
        "must be srun or mpirun": submit(slurm, TRAIN, "torchrun"),
        "Set SLURM_MPI_TYPE": submit(slurm, TRAIN, SLURM_MPI_TYPE="pmix_v99"),
        "Use --gpus-per-node": submit(slurm, TRAIN, "mpirun", ["--gpus-per-task=1"]),
        "must be whole numbers": submit(slurm, TRAIN, RINGFUSE_MAX_FAILURES="a[$(touch hit)]"),
        "Set RINGFUSE_CLUSTER": slurm.submit(edited_copy("cpu-nodes.sbatch", slurm.new_folder())),
    }
    for remedy, job in mistakes.items():
        assert_one_error(job, remedy)


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    chosen = [item.callspec.params["name"] for item in request.session.items if "outcomes" in item.fixturenames]
    with bed_of(2, tmp_path_factory.mktemp("slurm")) as bed:
        change("slurm", bed, *SLURM_SETTINGS)
        slurm = Slurm(bed)
        with ThreadPoolExecutor(len(chosen)) as pool:
            yield {name: pool.submit(SCENARIOS[name][0], slurm, *SCENARIOS[name][1]) for name in chosen}
            slurm.close()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(outcomes, name):
    outcomes[name].result()


@pytest.mark.parametrize("script", ["cpu-nodes.sbatch", "gpu-node.sbatch", "gpu-nodes.sbatch", "job.sh"])
def test_outside_a_job_a_script_says_to_use_sbatch(script):
    ended = subprocess.run(["bash", CLUSTER / script], env=ENVIRONMENT, capture_output=True, text=True)
    assert ended.returncode == 2
    (line,) = ended.stderr.splitlines()
    assert "this is no SLURM job" in line and "sbatch " in line

"""Jobs that lose hosts, under mpirun and under SLURM. Each has hosts of its own on one bed, so all run side by side."""

import os
import shlex
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from bed import CLUSTER, bed_of, bed_verb, change
from command import read_json
from processes import is_running
from slurm_bed import PATIENCE, Slurm

HOSTS_EACH = 3
# Before its first checkpoint, only `run` knows how many ranks --batch-size was meant for.
TRAIN = "ringfuse train --model gpt-tiny --depth 1 --width 16 --heads 1 --seq-len 8 --data synthetic".split()
TRAIN += "--device cpu --batch-size 2 --checkpoint-every 5 --steps 100 --log-every 1 --out out".split()
PACED = [sys.executable, "-IS", Path(__file__).with_name("paced.py"), *TRAIN]
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_saved(folder):
    return any(folder.glob("out/checkpoints/step-*"))


def rank_on(host, folder):
    return int((folder / f"{host}.pid").read_text())


def run_with(slurm, fault, *flags, command=PACED, is_ready=has_saved):
    """Runs the command without SLURM, and calls `fault` with its folder once it is ready."""
    folder = slurm.new_folder()
    with ThreadPoolExecutor(1) as pool:
        words = ["on", slurm.bed, "tb0", "ringfuse", "run", "--heartbeat-timeout", "600", *flags, "--", *command]
        job = pool.submit(bed_verb, *words, cwd=folder)
        wait_until(lambda: is_ready(folder) or job.done())
        assert not job.done(), job.result()
        fault(folder)
        return folder, job.result()


def assert_lost(folder, host, ranks, global_batch):
    summary = read_json(folder / "out/summary.json")
    assert (summary["ranks"], summary["global_batch"], summary["steps"]) == (ranks, global_batch, 100)
    assert [(each["kind"], each["host"]) for each in summary["failures"]] == [("host_lost", host)]


@scenario
def spare_replaces_rank_0_that_is_cut_off(slurm, hosts):
    flags = ["-np", "2", "-H", ",".join(hosts), "--heartbeat-timeout", "10"]
    folder, ended = run_with(slurm, lambda _: change("cut", slurm.bed, hosts[0]), *flags)
    assert ended.returncode == 0, ended.stderr
    assert_lost(folder, hosts[0], 2, 4)
    assert f"restart 1 with 2 ranks on {hosts[1]}:1,{hosts[2]}:1" in ended.stderr
    wait_until(lambda: not is_running(rank_on(hosts[0], folder)))
    slurm.run("mpirun", "-H", f"{hosts[1]},{hosts[2]}", "-x", "ASAN_OPTIONS", *TRAIN, "--out", "whole", cwd=folder)
    assert (folder / "out/model.safetensors").read_bytes() == (folder / "whole/model.safetensors").read_bytes()


@scenario
def host_that_reaches_only_run_is_found_by_its_links(slurm, hosts):
    """One dead link does not say which end is at fault. The spare's connection, which never opens, does."""

    def cut_off_from_the_ranks(_):
        for other in hosts[1:]:
            change("cut", slurm.bed, hosts[0], other)

    flags = ["-np", "2", "-H", ",".join(hosts), "--heartbeat-timeout", "10"]
    folder, ended = run_with(slurm, cut_off_from_the_ranks, *flags)
    assert ended.returncode == 0, ended.stderr
    assert [(each["kind"], each["cause"]) for each in read_json(folder / "out/summary.json")["failures"]] == [
        ("link_lost", "the link between {} and {} has been down for 10 s".format(*sorted([hosts[0], other])))
        for other in hosts[1:]
    ]
    assert f"restart 2 with 2 ranks on {hosts[1]}:1,{hosts[2]}:1" in ended.stderr


@scenario
def busy_rank_is_no_dead_link(slurm, hosts):
    """Rank 0 neither reads nor accepts, so one connection's window is full, and the others overflow its backlog."""
    program = Path(__file__).with_name("busy_server.py")
    flags = ["-np", "2", "-H", ",".join(hosts), "--heartbeat-timeout", "10", "--max-restarts", "0"]
    slurm.run("ringfuse", "run", *flags, sys.executable, "-IS", program, hosts[0], "15", cwd=slurm.new_folder())


@scenario
def host_that_fails_again_is_left_out_and_the_batch_stays(slurm, hosts):
    die = f'test "$(hostname)" != {hosts[1]} || kill -KILL $$; exec "$@"'
    flags = ["-H", ",".join(hosts), "--min-np", "2"]
    folder = slurm.new_folder()
    slurm.run("ringfuse", "run", *flags, "--heartbeat-timeout", "600", "--", "sh", "-c", die, "sh", *TRAIN, cwd=folder)
    summary = read_json(folder / "out/summary.json")
    assert (summary["ranks"], summary["global_batch"]) == (2, 6)
    assert [each["host"] for each in summary["failures"]] == [hosts[1]] * 2


@scenario
def host_that_shuts_down_loses_no_step(slurm, hosts):
    def terminate_agent(folder):
        agent = Path(f"/proc/{rank_on(hosts[2], folder)}/stat").read_text().rpartition(")")[2].split()[1]
        os.kill(int(agent), signal.SIGTERM)

    folder, ended = run_with(slurm, terminate_agent, "-H", ",".join(hosts), "--min-np", "2")
    assert ended.returncode == 0, ended.stderr
    assert_lost(folder, hosts[2], 2, 6)
    assert "on SIGTERM to rank 2" in ended.stdout


@scenario
def discovery_adds_only_hosts_that_answer_and_all_hosts_may_shut_down(slurm, hosts):
    change("crash", slurm.bed, hosts[1])
    note = "echo $(hostname) $PPID >>start$RINGFUSE_RESTART_COUNT"
    text = f"trap 'exit 75' USR1 TERM; {note}; until test -e over; do sleep 0.1; done"

    def ranks_of(folder, start):
        path = folder / f"start{start}"
        return sorted(line.split() for line in path.read_text().splitlines()) if path.exists() else []

    def grow_and_shut_down(folder):
        (folder / "more").write_text(f"{hosts[1]}\n{hosts[2]}\n")
        wait_until(lambda: len(ranks_of(folder, 1)) == 2)
        assert {host for host, _ in ranks_of(folder, 1)} == {hosts[0], hosts[2]}
        for _, agent in ranks_of(folder, 1):
            os.kill(int(agent), signal.SIGTERM)
        wait_until(lambda: ranks_of(folder, 2))
        (folder / "over").touch()

    flags = ["-np", "1", "--host-discovery-script", f"echo {hosts[0]}; cat more; true"]
    _, ended = run_with(
        slurm, grow_and_shut_down, *flags, command=["sh", "-c", text], is_ready=lambda folder: ranks_of(folder, 0)
    )
    assert ended.returncode == 0, ended.stderr


@scenario
def srun_places_the_ranks_as_they_are_listed(slurm, hosts):
    listed = f"{hosts[2]}:1,{hosts[0]}:3"
    cores = "$(scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o 'CPUs=[0-9]*')"
    note = f'echo $SLURM_PROCID $(hostname) {cores} >>places; exec "$@" --steps 1'
    command = ["ringfuse", "run", "-H", listed, "--launcher", "srun --cpu-bind=none", "sh", "-c", note, "sh", *TRAIN]
    options = [f"--nodelist={','.join(hosts)}", "--nodes=3", "--ntasks-per-node=3", "--cpus-per-task=2"]
    job = slurm.submit(*options, f"--wrap={shlex.join(command)}").ends()
    assert sorted((job.folder / "places").read_text().splitlines()) == [
        f"{rank} {hosts[0 if rank else 2]} CPUs=8" for rank in range(4)
    ]
    assert "srun: Warning" not in job.log


def submit(slurm, hosts, *options, **variables):
    options = ["--partition=main", f"--nodelist={','.join(hosts)}", "--nodes=3", "--cpus-per-task=2", *options]
    job = slurm.submit("--ntasks-per-node=1", *options, CLUSTER / "cpu-nodes.sbatch", *PACED, **variables)
    job.wait_until(lambda: has_saved(job.folder))
    return job


def set_state(slurm, host, state):
    slurm.run("scontrol", "update", f"NodeName={host}", f"State={state}", "Reason=test")


@scenario
def allocation_outlives_a_node_that_crashes(slurm, hosts):
    """SLURM would notice after five minutes."""
    job = submit(slurm, hosts, RINGFUSE_RUN_FLAGS="--heartbeat-timeout 10")
    change("crash", slurm.bed, hosts[1])
    job.wait_until(lambda: job.lines("ringfuse job: ended with status 0"))
    set_state(slurm, hosts[1], "DOWN")  # Or the job would stay COMPLETING.
    assert_lost(job.ends(restarts=0).folder, hosts[1], 2, 6)


@scenario
def allocation_outlives_the_node_of_rank_0(slurm, hosts):
    job = submit(slurm, hosts, "--constraint=any|head", "--batch=head")
    set_state(slurm, hosts[0], "DOWN")
    assert_lost(job.ends(restarts=0).folder, hosts[0], 2, 6)


@scenario
def node_that_slurm_removes_is_lost_though_its_agent_still_answers(slurm, hosts):
    """SLURM kills the rank and its agent in either order. A stand-in for squeue fixes the order."""
    folder = slurm.new_folder()
    (folder / "squeue").write_text(f"#!/bin/sh\necho $SLURM_JOB_ID {hosts[0]},{hosts[2]}\n")
    (folder / "squeue").chmod(0o755)
    command = shlex.join(map(str, ["ringfuse", "run", "--min-np", "2", "--heartbeat-timeout", "600", *PACED]))
    options = [f"--nodelist={','.join(hosts)}", "--nodes=3", "--ntasks-per-node=1"]
    job = slurm.submit(*options, f"--wrap=PATH=$PWD:$PATH {command}", folder=folder)
    job.wait_until(lambda: has_saved(folder))
    os.kill(rank_on(hosts[1], folder), signal.SIGKILL)
    assert_lost(job.ends(restarts=0).folder, hosts[1], 2, 6)


@scenario
def mpirun_takes_a_spare_node(slurm, hosts):
    job = submit(slurm, hosts, RINGFUSE_LAUNCHER="mpirun", RINGFUSE_RUN_FLAGS="-np 2")
    set_state(slurm, hosts[1], "DOWN")
    assert_lost(job.ends(restarts=0).folder, hosts[1], 2, 4)


@scenario
def job_that_loses_its_batch_script_is_requeued(slurm, hosts):
    job = submit(slurm, hosts)
    job.wait_until(lambda: "standby" in slurm.run("squeue", "--steps", f"--jobs={job.id}"))
    set_state(slurm, hosts[0], "DOWN")
    job.wait_until(lambda: job.lines("ringfuse job: requeueing, since"))
    set_state(slurm, hosts[0], "RESUME")
    job.ends(restarts=1)
    assert len(job.lines("resuming from")) == 1 and read_json(job.folder / "out/summary.json")["ranks"] == 3


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    chosen = [item.callspec.params["function"] for item in request.session.items if "outcomes" in item.fixturenames]
    names = [f"tb{number + 1}" for number in range(HOSTS_EACH * len(chosen))]
    with bed_of(len(names), tmp_path_factory.mktemp("lost")) as bed:
        change("slurm", bed)
        slurm = Slurm(bed)
        for nodes, features in ((names, "any"), (names[HOSTS_EACH - 1 :: HOSTS_EACH], "any,head")):
            settings = [f"{kind}Features={features}" for kind in ("Available", "Active")]
            slurm.run("scontrol", "update", f"NodeName={','.join(nodes)}", *settings)
        with ThreadPoolExecutor(len(chosen)) as pool:
            yield {
                function: pool.submit(function, slurm, names[HOSTS_EACH * index :][:HOSTS_EACH])
                for index, function in enumerate(chosen)
            }
            slurm.close()


@pytest.mark.parametrize("function", SCENARIOS)
def test_scenario(outcomes, function):
    outcomes[function].result()

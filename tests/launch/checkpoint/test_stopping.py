"""Signals, time limits and the clock, on runs that would never end."""

import os
import signal
import time
from pathlib import Path

import pytest
from command import read_json, run, started
from runs import GPT, assert_same_run, checkpoint_steps, fault, frozen_time, history

ENDLESS = f"{GPT} --steps 99999999 --warmup-steps 0 --schedule constant --out out"
LEAVE_PID = ["sh", "-c", 'echo $$ >"rank${OMPI_COMM_WORLD_RANK:-$PMI_RANK}.pid"; exec "$@"', "sh"]


def has_stepped():
    return Path("out/metrics.jsonl").exists() and Path("out/metrics.jsonl").stat().st_size > 0


def rank_0_catches_term():
    process = Path("rank0.pid").read_text().strip() if Path("rank0.pid").exists() else ""
    status = Path(f"/proc/{process}/status").read_text() if process else ""
    return "ringfuse" in status and int(status.split("SigCgt:")[1].split()[0], 16) >> signal.SIGTERM - 1 & 1


def assert_stopped_cleanly(ended, cause):
    (step,) = checkpoint_steps()
    assert ended.with_status(75).output.count(f"stopped after step {step} of 99999999 {cause}") == 1
    assert ended.said("error") == []
    assert [line[0] for line in history("out")] == list(range(1, step + 1))
    # Whether there are best weights depends on how far the job got.
    files = sorted(set(os.listdir("out")) - {"best.safetensors"})
    assert files == ["accounts.json", "checkpoints", "metrics.jsonl", "run.json", "tensorboard", "validation.jsonl"]


@pytest.mark.parametrize(("name", "rank"), [("SIGUSR1", 0), ("SIGUSR1", 2), ("SIGTERM", 1)])
def test_a_signal_to_any_one_rank_stops_all_at_one_step(name, rank):
    with started(ENDLESS, 3, LEAVE_PID) as job:
        job.wait_until(has_stepped)
        os.kill(int(Path(f"rank{rank}.pid").read_text()), signal.Signals[name])
        assert_stopped_cleanly(job.finish(), f"on {name} to rank {rank}")


def test_no_thread_that_computes_takes_a_signal():
    with started(f"{ENDLESS} --threads 2") as job:
        job.wait_until(has_stepped)
        main = Path(f"/proc/{job.process.pid}/status").read_text()
    blocked = int(main.split("SigBlk:")[1].split()[0], 16)
    assert all(blocked >> number - 1 & 1 for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT))


def test_a_signal_during_a_save_loses_nothing():
    job = f"{GPT} --steps 12"
    run(f"{job} --out whole", 2).with_status(0)
    flags = "--checkpoint-every 3 --blocking-checkpoints --out out"
    run(f"{job} {flags}", 2, fault(signal.SIGTERM, 3, 2)).with_status(75)
    assert 3 < checkpoint_steps()[-1] <= 6
    run(f"{job} --out out", 2).with_status(0)
    assert_same_run()


def test_a_signal_after_an_error_does_not_advise_running_it_again():
    # Rank 1 never starts MPI, so rank 0 holds its error back until it is signalled.
    stall = ["sh", "-c", 'test "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 || exec sleep 1000; exec "$@"', "sh"]
    with started("train --no-such-flag", 2, [*LEAVE_PID, *stall]) as job:
        job.wait_until(rank_0_catches_term)
        os.kill(int(Path("rank0.pid").read_text()), signal.SIGTERM)
        assert "run the same command again" not in job.finish().with_status(2).output


def test_the_end_of_a_job_whose_other_rank_failed_is_no_request_to_stop():
    fail = 'test "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 && exec "$@"; until test -e go; do sleep 0.1; done; exit 9'
    with started(ENDLESS, 2, [*LEAVE_PID, "sh", "-c", fail, "sh"], OMPI_MCA_odls_base_sigkill_timeout="1") as job:
        job.wait_until(rank_0_catches_term)
        Path("go").touch()
        assert "run the same command again" not in job.finish().with_status(9).output


def test_a_job_stops_ahead_of_its_time_limit():
    assert_stopped_cleanly(run(f"{ENDLESS} --time-limit 0:01", 2), "ahead of the time limit")


def test_slurms_end_time_is_the_default_limit():
    # A limit that has passed is ignored. With the time frozen it lies ahead, however slowly the job starts.
    now = int(time.time())
    ended = run(ENDLESS, through=frozen_time(now), SLURM_JOB_END_TIME=str(now + 1))
    assert_stopped_cleanly(ended, "ahead of the time limit")
    run(ENDLESS, SLURM_JOB_END_TIME="soon").refused("SLURM_JOB_END_TIME is 'soon'", "unset it")
    run(f"{GPT} --steps 3 --out other", SLURM_JOB_END_TIME=str(now - 100)).with_status(0)


def test_checkpoints_follow_the_clock():
    with started(f"{ENDLESS} --checkpoint-minutes 0.001", 2) as job:
        job.wait_until(lambda: len(checkpoint_steps()) >= 2)


def test_a_job_whose_folder_was_taken_over_ends():
    with started(ENDLESS) as job:
        job.wait_until(has_stepped)
        Path("lock").write_text("process 7 on node9\nanother machine\n1\n")
        os.rename("lock", "out/.lock")
        job.finish().refused("process 7 on node9", "has taken out over", status=1)
    assert checkpoint_steps() == [] and Path("out/.lock").exists()


def test_a_live_job_keeps_another_out_but_a_dead_one_does_not():
    with started(f"{ENDLESS} --checkpoint-every 100") as job:
        job.wait_until(checkpoint_steps)
        run(ENDLESS, 2).refused("another job", f"process {job.process.pid}", "choose another --out")
        job.process.kill()
        job.finish()
    assert Path("out/.lock").exists()
    last = checkpoint_steps()[-1]
    assert f"resuming from out/checkpoints/step-{last}" in run(f"{ENDLESS} --time-limit 0:01").with_status(75).output
    assert read_json(f"out/checkpoints/step-{checkpoint_steps()[-1]}/manifest.json")["step"] > last

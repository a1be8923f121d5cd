"""Storage that fails, hangs, is slow or is nearly full. sweep.py covers every call; these check the messages."""

import errno
import os
import subprocess
from pathlib import Path

import pytest
from command import BIN, ENVIRONMENT, run, started
from runs import GPT, assert_same_run, checkpoint_steps, kill_after, snapshot, storage_fault

JOB = f"{GPT} --steps 6 --checkpoint-every 2"
ENDLESS = f"{GPT} --steps 99999999"


@pytest.mark.parametrize("name", ["checksums.xxh64", "manifest.json", "optimizer.safetensors"])
def test_a_checkpoint_that_cannot_be_read_is_not_damaged(name):
    kill_after(4, f"{JOB} --out out")
    before = snapshot()
    fault = storage_fault("stuck", f"0 pread ./out/checkpoints/step-4/{name}")
    run(f"{JOB} --out out --stall-timeout 2", None, fault).refused(name, "Input/output error", "again", status=1)
    assert snapshot() == before


def test_a_stale_handle_is_reopened():
    run(f"{JOB} --out whole").with_status(0)
    run(f"{JOB} --out out", None, storage_fault("stale", "0 pread ./data.txt", 30, errno.ESTALE)).with_status(0)
    assert "injected" in Path("../calls").read_text()
    assert_same_run()


def test_data_that_cannot_be_read_on_one_rank_is_no_bad_input():
    fault = storage_fault("stuck", "1 pread ./data.txt", 3)
    run(f"{JOB} --out out --stall-timeout 4", 2, fault).refused("rank 1", "data.txt", "file system", status=1)


def test_text_that_shrinks_is_named():
    with started(f"{ENDLESS} --out out") as job:
        job.wait_until(Path("out/metrics.jsonl").exists)
        os.truncate("data.txt", 0)
        job.finish().refused("data.txt", "shorter")


@pytest.mark.parametrize("kind", ["stuck", "hang"])
@pytest.mark.parametrize(
    "call", ["0 pwrite ./out/metrics.jsonl", "0 mkdir ./out/tensorboard", "0 open ./out/accounts.json.ringfuse.partial"]
)
def test_a_log_never_ends_a_run(kind, call):
    ended = run(f"{JOB} --out out --stall-timeout 2", None, storage_fault(kind, call)).with_status(0)
    (warning,) = ended.said("warning")
    assert call.split("/")[-1].split(".")[0] in warning
    assert checkpoint_steps() == [4, 6]


def test_a_reader_that_leaves_ends_no_run():
    reading, writing = os.pipe()
    os.close(reading)
    command = [BIN / "ringfuse", *JOB.split(), "--out", "out"]
    assert subprocess.run(command, stdout=writing, env=os.environ | ENVIRONMENT, check=False).returncode == 0
    os.close(writing)


def test_a_save_that_hangs_in_the_background_is_named():
    fault = storage_fault("hang", "0 open ./out/checkpoints")
    ended = run(f"{ENDLESS} --checkpoint-minutes 0.001 --stall-timeout 6 --out out", 2, fault)
    ended.refused("out/checkpoints has not returned", "--stall-timeout", status=1)


def test_a_hung_call_does_not_outlast_the_time_limit():
    fault = storage_fault("hang", "0 open ./data.txt")
    ended = run(f"{JOB} --time-limit 0:01 --stall-timeout 0 --out out", None, fault)
    ended.refused("data.txt", "time limit", status=1)


def test_a_slow_save_is_no_stall():
    """Its six syncs take twice the timeout together, and each a third of it."""
    fault = storage_fault("slow", "0 fsync ./out/checkpoints", 2000)
    run(f"{GPT} --steps 2 --stall-timeout 6 --out out", 2, fault).with_status(0)
    assert checkpoint_steps() == [2]


def run_with_room_for_two(job, runs='"$@"'):
    """Runs the job on a disk with room for two checkpoints, and copies its results to `out`."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    run(f"{job} --steps 1 --lr 0 --out sized").with_status(0)
    size = sum(-(-path.stat().st_size // 4096) * 4096 for path in Path("sized/checkpoints/step-1").iterdir())
    os.mkdir("small")
    script = f"mount -t tmpfs -o size={2 * size + 65536} none small && {runs} && cp -r small out"
    return run(f"{job} --stall-timeout 4 --out small", None, ["unshare", "-rm", "sh", "-c", script, "sh"])


def test_on_a_disk_with_room_for_two_checkpoints_the_run_keeps_moving_though_its_logs_grow():
    job = f"{GPT} --width 128 --steps 200 --checkpoint-every 20"
    run(f"{job} --out whole").with_status(0)
    warnings = run_with_room_for_two(job).with_status(0).said("warning")
    assert any("is nearly full" in line for line in warnings) and not any("no checkpoint" in line for line in warnings)
    assert checkpoint_steps() == [200]
    assert Path("out/best.safetensors").read_bytes() == Path("whole/best.safetensors").read_bytes()
    assert_same_run()


def test_on_such_a_disk_a_diverged_run_can_roll_back():
    job = f"{GPT} --optimizer sgd --clip-norm 0 --steps 90 --warmup-steps 90 --checkpoint-every 2 --amp fp32"
    job += " --width 32 --log-every 90 --no-tensorboard"
    ended = run_with_room_for_two(job, '! "$@" --lr 40 && "$@" --lr 0.1').with_status(0)
    assert "resuming from" in ended.output
    assert os.listdir("out/checkpoints") == ["step-90"]


@pytest.mark.parametrize(("name", "status", "left"), [("run.json", 1, 4), ("accounts.json", 0, 5)])
def test_a_quota_that_nothing_relieves_costs_one_old_checkpoint_at_most(name, status, left):
    run(f"{GPT} --steps 5 --checkpoint-every 1 --keep-checkpoints 5 --out out").with_status(0)
    fault = storage_fault("stuck", f"0 write ./out/{name}.ringfuse.partial", error=errno.EDQUOT)
    run(f"{GPT} --steps 6 --out out --stall-timeout 4", None, fault).with_status(status)
    assert len(checkpoint_steps()) == left
    assert checkpoint_steps()[-1] == 6 - status


def test_the_error_of_a_full_disk_removes_nothing_while_the_disk_has_room():
    kill_after(4, f"{JOB} --out out")
    fault = storage_fault("stuck", "0 mkdir ./out/checkpoints/partial-6", error=errno.ENOSPC)
    run(f"{JOB} --out out --stall-timeout 4", None, fault).with_status(0)
    assert checkpoint_steps() == [3, 4]

"""Storage that fails, hangs, crawls or is nearly full. The sweep has the general case; these have the messages."""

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


def test_a_stale_handle_is_opened_anew():
    run(f"{JOB} --out whole").with_status(0)
    run(f"{JOB} --out out", None, storage_fault("stale", "0 pread ./data.txt", 30, errno.ESTALE)).with_status(0)
    assert "struck" in Path("../calls").read_text()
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
@pytest.mark.parametrize("call", ["0 pwrite ./out/metrics.jsonl", "0 mkdir ./out/tensorboard"])
def test_a_log_never_ends_a_run(kind, call):
    ended = run(f"{JOB} --out out --stall-timeout 2", None, storage_fault(kind, call)).with_status(0)
    (warning,) = ended.said("warning")
    assert call.split("/")[-1] in warning
    assert checkpoint_steps() == [4, 6]


def test_a_reader_that_leaves_ends_no_run():
    reading, writing = os.pipe()
    os.close(reading)
    command = [BIN / "ringfuse", *JOB.split(), "--out", "out"]
    assert subprocess.run(command, stdout=writing, env=os.environ | ENVIRONMENT, check=False).returncode == 0
    os.close(writing)


def test_a_save_that_hangs_in_the_background_is_named():
    fault = storage_fault("hang", "0 open ./out/checkpoints")
    ended = run(f"{ENDLESS} --checkpoint-minutes 0.001 --stall-timeout 2 --out out", 2, fault)
    ended.refused("out/checkpoints has not returned", "--stall-timeout", status=1)


def test_a_hung_call_does_not_outlast_the_time_limit():
    fault = storage_fault("hang", "0 open ./data.txt")
    run(f"{JOB} --time-limit 0:01 --stall-timeout 0 --out out", None, fault).refused("data.txt", "time limit", status=1)


def test_a_slow_save_is_no_stall():
    """Its six syncs take twice the timeout."""
    fault = storage_fault("slow", "0 fsync ./out/checkpoints", 700)
    run(f"{GPT} --steps 2 --stall-timeout 2 --out out", 2, fault).with_status(0)
    assert checkpoint_steps() == [2]


def test_on_a_disk_with_room_for_two_checkpoints_the_run_keeps_moving():
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    job = f"{GPT} --width 64 --steps 12 --checkpoint-every 2"
    run(f"{job} --out whole").with_status(0)
    size = sum(path.stat().st_size for path in Path("whole/checkpoints/step-12").iterdir())
    os.mkdir("small")
    script = f'mount -t tmpfs -o size={int(2.2 * size)} none small && "$@" && cp -r small out'
    ended = run(f"{job} --out small", None, ["unshare", "-rm", "sh", "-c", script, "sh"]).with_status(0)
    (warning,) = ended.said("warning")
    assert "short of room" in warning
    assert checkpoint_steps() == [12]
    assert_same_run()


def test_the_error_of_a_full_disk_removes_nothing_while_the_disk_has_room():
    kill_after(4, f"{JOB} --out out")
    fault = storage_fault("stuck", "0 mkdir ./out/checkpoints/partial-6", error=errno.ENOSPC)
    run(f"{JOB} --out out --stall-timeout 4", None, fault).with_status(0)
    assert checkpoint_steps() == [3, 4]

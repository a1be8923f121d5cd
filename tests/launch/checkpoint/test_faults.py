"""Kills, full disks and damaged files."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
from command import run
from runs import GPT, assert_same_run, checkpoint_steps, fault, is_intact, kill_after, snapshot, storage_fault

JOB = f"{GPT} --steps 3 --checkpoint-every 1"
LONGER = f"{GPT} --steps 6"


def all_are_intact():
    return all(is_intact(path) for path in Path("out/checkpoints").glob("step-*"))


def test_a_kill_at_any_stage_of_a_save_loses_only_the_steps_since_the_last():
    run(f"{JOB} --out whole").with_status(0)
    stages = []
    for call in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        if run(f"{JOB} --out out", through=fault("kill", 3, call)).status != -signal.SIGKILL:
            break
        stages.append(checkpoint_steps())
        assert all_are_intact()
        assert f"resuming from out/checkpoints/step-{stages[-1][-1]}" in run(f"{JOB} --out out").with_status(0).output
        assert_same_run()
        assert all(name.startswith("step-") for name in os.listdir("out/checkpoints"))
    assert [steps for steps, _ in itertools.groupby(stages)] == [[1, 2], [1, 2, 3], [2, 3]]
    assert len(stages) >= 15


@pytest.mark.parametrize("call", [1, 2, 5, 10, 11])
def test_a_full_disk_leaves_the_last_good_checkpoints_intact(call):
    ended = run(f"{LONGER} --checkpoint-every 1 --out out", through=fault("full", 3, call)).with_status(0)
    first, last = ended.said("warning")
    assert "no checkpoint of step 3" in first and "No space left" in first and "Free some space" in first
    assert "no checkpoint of the last step" in last
    assert sorted(os.listdir("out/checkpoints")) == ["step-1", "step-2"]
    assert all_are_intact()


def test_saving_continues_when_there_is_space_again():
    full = storage_fault("stuck", "0 write ./out/checkpoints/partial-3/model.safetensors", error=errno.ENOSPC)
    ended = run(f"{LONGER} --checkpoint-every 1 --keep-checkpoints 6 --out out", through=full).with_status(0)
    assert len(ended.said("warning")) == 1
    assert checkpoint_steps() == [1, 2, 4, 5, 6]


def test_a_stop_that_cannot_save_is_a_failure():
    ended = run(f"{GPT} --steps 9999999 --time-limit 0:01 --out out", 2, fault("full", ""))
    ended.refused("ahead of the time limit", "could not save", "Free some space", status=1)
    assert checkpoint_steps() == []


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[-3] ^= 1
    path.write_bytes(contents)


DAMAGE = {
    "flipped": flip_a_bit,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "removed": Path.unlink,
}


@pytest.mark.parametrize("name", ["manifest.json", "model.safetensors", "optimizer.safetensors", "checksums.xxh64"])
def test_a_damaged_checkpoint_is_named_and_skipped(name):
    run(f"{LONGER} --out whole").with_status(0)
    kill_after(4, f"{LONGER} --out stopped")
    for damage in DAMAGE.values():
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("stopped", "out")
        damage(Path("out/checkpoints/step-4", name))
        ended = run(f"{LONGER} --out out").with_status(0)
        (warning,) = ended.said("warning")
        assert "step-4 is damaged, and is skipped" in warning
        assert "resuming from out/checkpoints/step-3" in ended.output
        assert Path("out/checkpoints/damaged-step-4").exists()
        assert_same_run()


def test_with_all_damaged_the_run_refuses_rather_than_starts_again():
    kill_after(4, f"{LONGER} --out out")
    for step in (3, 4):
        flip_a_bit(Path(f"out/checkpoints/step-{step}/model.safetensors"))
    before = snapshot()
    run(f"{LONGER} --out out", 2).refused("every checkpoint", "step-3", "step-4", "checksum", "to start again")
    assert snapshot() == before


def test_a_log_that_ends_in_half_a_line_is_repaired():
    run(f"{LONGER} --out whole").with_status(0)
    kill_after(4, f"{LONGER} --out out")
    with open("out/metrics.jsonl", "a") as log:
        log.write('{"step":6,"ep\0\0\0')
    run(f"{LONGER} --out out").with_status(0)
    assert_same_run()

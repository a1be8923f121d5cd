"""The same command, and commands that differ, on a folder with checkpoints."""

import os
from pathlib import Path

import pytest
from command import read_json, run
from files import write
from runs import CNN, GPT, RESNET, assert_same_run, checkpoint_steps, distance, history, kill_after, snapshot

RECIPES = {
    "own batch norm": (3, RESNET),
    "synchronised batch norm": (2, f"{RESNET} --sync-bn --optimizer lars --amp bf16"),
    "frozen layers": (2, f"{RESNET} --freeze conv1,bn1 --optimizer adamw --accumulate 2 --augment crop,flip"),
    "overflows": (2, f"{CNN} --global-batch 10 --loss-scale 16777216 --steps 14 --gradient-ranges"),
    "dropout": (2, f"{GPT} --steps 12 --dropout 0.2 --optimizer lamb"),
    "no masters": (None, f"{CNN} --global-batch 10 --opt-level O3"),
    "lstm": (None, "train --model lstm --width 8 --data data.txt --seq-len 8 --steps 12 --device cpu --log-every 1"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_resumed_run_has_the_bits_and_the_log_of_an_uninterrupted_one(name):
    ranks, job = RECIPES[name]
    run(f"{job} --no-checkpoints --out whole", ranks).with_status(0)
    assert not Path("whole/checkpoints").exists()
    kill_after(4, f"{job} --out out", ranks)
    ended = run(f"{job} --checkpoint-every 2 --out out", ranks).with_status(0)
    assert ended.output.count("resuming from out/checkpoints/step-4: 4 of") == 1
    assert_same_run()
    ours, theirs = read_json("out/summary.json"), read_json("whole/summary.json")
    assert ours["resumed_from_step"] == 4
    for field in ("steps", "skipped_steps", "test_loss"):
        assert ours[field] == theirs[field]
    if name == "overflows":
        assert ours["skipped_steps"] > 4
        assert Path("out/gradient_ranges.jsonl").read_text() == Path("whole/gradient_ranges.jsonl").read_text()


@pytest.mark.parametrize("batch", ["--global-batch 10", "--batch-size 5"])
def test_on_another_rank_count_the_global_batch_is_kept(batch):
    job = f"{CNN} --amp fp32 {batch}"
    run(f"{job} --out whole", 2).with_status(0)
    kill_after(4, f"{job} --out out", 2)
    assert distance("out/checkpoints/step-4", "whole") > 1e-3
    assert "rank count is now 3, not 2. The global batch stays 10" in run(f"{job} --out out", 3).with_status(0).output
    assert distance("out", "whole") < 1e-6


def test_batch_norm_on_another_rank_count_gets_a_warning():
    kill_after(4, f"{RESNET} --out out", 2)
    ended = run(f"{RESNET} --out out").with_status(0)
    assert any("without --sync-bn" in line for line in ended.said("warning"))
    assert [line[0] for line in history("out")] == list(range(1, 13))


def test_changed_settings_are_refused_by_name_and_nothing_is_lost():
    job = f"{GPT} --steps 8 --warmup-steps 1 --out out"
    kill_after(4, job)
    before = snapshot()
    run(f"{job} --lr 0.5 --seed 3", 2).refused(
        "--seed is 0, not 3", "--lr is 0.002, not 0.5", "step-4/model.safetensors"
    )
    run(f"{job} --steps 6").refused("--steps is 8, not 6")
    run(f"{job} --steps 20 --warmup-steps 2").refused("--warmup-steps is 1, not 2")
    write("other.txt", Path("data.txt").read_bytes()[::-1])
    run(f"{job} --data other.txt").refused("its training data (--data, --train-part) is", "fingerprint")
    assert snapshot() == before
    os.rename("data.txt", "moved.txt")
    run(f"{job} --data moved.txt --threads 2 --fusion-mib 1 --accumulate 2 --log-every 4").with_status(0)


def test_a_finished_run_can_be_made_longer():
    job = f"{GPT} --schedule constant --warmup-steps 2"
    run(f"{job} --steps 9 --out whole").with_status(0)
    run(f"{job} --steps 5 --out out").with_status(0)
    ended = run(f"{job} --steps 9 --out out").with_status(0)
    assert "now 9 steps long, not 5, and its schedule follows the new length" in ended.output
    assert_same_run()
    assert [read_json(f"out/{name}.json")["steps"] for name in ("summary-step-5", "summary")] == [5, 9]


def test_the_schedule_of_a_longer_run_follows_the_new_length():
    job = f"{GPT} --schedule linear --warmup-steps 0 --lr 0.01 --out out"
    kill_after(2, f"{job} --steps 4")
    run(f"{job} --steps 5").with_status(0)
    assert [line[3] for line in history("out")] == pytest.approx([0.01, 0.0075, 0.006, 0.004, 0.002])


def test_only_the_newest_are_kept_and_a_users_copy_stays():
    os.makedirs("out/checkpoints/step-2-best")
    run(f"{GPT} --steps 9 --checkpoint-every 2 --keep-checkpoints 3 --out out").with_status(0)
    os.rmdir("out/checkpoints/step-2-best")
    assert checkpoint_steps() == [6, 8, 9]
    assert read_json("out/summary.json")["checkpoints"] == 5

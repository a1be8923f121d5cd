"""What a checkpoint holds, and that those of every released format version open.

The folders in `version-N` were left by that version's release, killed after step 4 of the commands below. They are
never made again: a new format version adds a folder. Version 2 is from two ranks with --zero 3.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_tensors, run
from runs import CNN, GPT, RESNET, distance, history, is_intact, kill_after, snapshot, write_numbered_folders, xxh64

STORED = {
    "gpt": (None, f"{GPT} --steps 8 --amp fp32 --wire fp16 --loss-scale 128 --dropout 0.1 --epsilon 1e-4"),
    "resnet": (2, f"{RESNET} --steps 8 --amp fp32 --lr 0.01"),
}


@pytest.mark.parametrize(
    ("version", "name", "flags"),
    [(1, "gpt", ""), (1, "resnet", ""), (1, "resnet", "--zero 3"), (2, "gpt", ""), (2, "resnet", "--zero 1")],
)
def test_a_stored_version_resumes(version, name, flags):
    ranks, job = STORED[name]
    ranks, job = 2 if version == 2 else ranks, f"{job} {flags}"
    shutil.copytree(Path(__file__).parent / f"version-{version}" / name, "out")
    run(f"{job} --out whole", ranks).with_status(0)
    assert version == 2 or distance("out/checkpoints/step-4", "whole") > 1e-3
    ended = run(f"{job} --out out", ranks).with_status(0)
    assert "resuming from out/checkpoints/step-4" in ended.output
    assert distance("out", "whole") < 2e-5  # Another processor rounded the first four steps.
    np.testing.assert_allclose(np.array(history("out"), float), np.array(history("whole"), float), rtol=1e-3)


def test_version_1_resumes_with_the_defaults_that_it_began_with():
    job = f"{RESNET} --data folders --normalize data --schedule constant --warmup-steps 0 --amp fp32 --lr 0.01"
    write_numbered_folders()
    Path("names").write_text("\n".join(sorted(map(str, range(12)))))
    shutil.copytree(Path(__file__).parent / "version-1/folders", "out")
    run(f"{job} --steps 8 --alpha drop --class-names names --out whole").with_status(0)
    for steps in (6, 8):  # The second time from a checkpoint that this release wrote.
        assert (
            f"resuming from out/checkpoints/step-{steps - 2}"
            in run(f"{job} --steps {steps} --out out").with_status(0).output
        )
    assert distance("out", "whole") < 2e-5


def test_a_newer_version_is_refused_and_not_taken_for_damage():
    job = f"{GPT} --steps 8 --out out"
    kill_after(4, job)
    manifest, checksums = (Path("out/checkpoints/step-4", name) for name in ("manifest.json", "checksums.xxh64"))
    newer = json.dumps({"format_version": 99}).encode()
    checksums.write_text(checksums.read_text().replace(xxh64(manifest.read_bytes()), xxh64(newer)))
    manifest.write_bytes(newer)
    before = snapshot()
    run(job).refused("format version 99", "newer release")
    assert snapshot() == before


def test_weights_and_state_have_pytorchs_names_and_layouts():
    """After one step, SGD's momentum is the gradient, and so the weights' change over the learning rate."""
    job = f"{CNN} --global-batch 10 --steps 1 --amp fp32 --schedule constant --warmup-steps 0 --weight-decay 0"
    run(f"{job} --lr 0 --out start").with_status(0)
    run(f"{job} --lr 0.5 --out out", 2).with_status(0)
    checkpoint = Path("out/checkpoints/step-1")
    assert is_intact(checkpoint)
    assert distance(checkpoint, "out") == 0
    start, end = (read_tensors(f"{out}/model.safetensors") for out in ("start", "out"))
    state = read_tensors(checkpoint / "optimizer.safetensors")
    assert state["conv2.weight.momentum_buffer"].shape == (64, 32, 3, 3)
    for name in start:
        np.testing.assert_allclose(state[f"{name}.momentum_buffer"], (start[name] - end[name]) / 0.5, atol=1e-6)
    manifest = read_json(checkpoint / "manifest.json")
    assert (manifest["format_version"], manifest["step"]) == (1, 1)
    assert manifest["data"] == {"global_batch": 10, "epoch": 1, "next_sample": 10}


def test_a_checkpoints_weights_can_be_evaluated_with_the_mean_of_the_ranks_statistics():
    run(f"{RESNET} --amp fp32 --out out", 3).with_status(0)
    assert distance("out/checkpoints/step-12", "out") < 1e-6
    evaluation = "eval --model resnet20 --data data --device cpu --amp fp32 --out evaluated"
    run(f"{evaluation} --init out/checkpoints/step-12/model.safetensors").with_status(0)
    assert read_json("evaluated/summary.json")["test_loss"] == pytest.approx(
        read_json("out/summary.json")["test_loss"], 1e-4
    )

"""A run that learnt nothing, or diverged, fails and names the right cause."""

from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_tensors, run, write_tensors

JOB = "train --model mlp --data set.npz --device cpu --global-batch 16 --out out"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(64, 5))
    np.savez("set.npz", x=values, y=values[:, :3].argmax(1))


def fails(flags, *pieces):
    """Asserts that the run fails, and fails again when it resumes from its last checkpoint."""
    for _ in range(2):
        ended = run(f"{JOB} {flags}").refused(*pieces, status=1)
    assert not Path("out/summary.json").exists() and not Path("out/model.safetensors").exists()
    return ended.errors


@pytest.mark.parametrize("flag", ["--loss-scale", "--static-loss-scale"])
def test_every_step_is_skipped(flag):
    fails(f"{flag} 1e12 --steps 5", "5 of the 5 steps", f"Lower {flag}")


@pytest.mark.parametrize(
    "flags", ["--lr 30 --steps 4", "--optimizer adamw --lr 3 --steps 30", "--lr 1 --momentum 0.99 --steps 25"]
)
def test_a_loss_that_blows_up_and_stays_finite(flags):
    fails(f"--amp fp32 --schedule constant --warmup-steps 0 {flags}", "diverged", "learning rate")


def test_a_loss_that_does_not_fall_is_no_failure():
    run(f"{JOB} --lr 0 --steps 25").with_status(0)
    assert read_json("out/summary.json")["skipped_steps"] == 0


@pytest.mark.parametrize("flags", ["--steps 3", "--steps 30", "--steps 3 --amp bf16"])
def test_a_nan_before_any_update_is_not_blamed_on_the_learning_rate(flags):
    run(f"{JOB} --steps 1 --no-checkpoints --out start").with_status(0)
    write_tensors("huge", {name: 1e15 * values for name, values in read_tensors("start/model.safetensors").items()})
    assert "learning rate" not in fails(f"--init huge {flags}", "starting weights", "--init")


@pytest.mark.parametrize(
    "flags",
    [
        "--beta1 0.8",
        "--trust-coefficient 0.1",
        "--autocast linear=fp32 --amp fp32",
        "--static-loss-scale 8 --amp bf16",
        "--min-lr 0.001 --schedule constant",
        "--token-bits 32",
        "--axes NHW --model lstm",
    ],
)
def test_a_flag_without_effect_is_refused(flags):
    run(f"{JOB} {flags}").refused(flags.split()[0], "Leave it out")


def test_batch_norm_needs_more_than_one_value():
    job = "train --model resnet18 --width 2 --data synthetic --classes 3 --device cpu --steps 1 --global-batch 2"
    run(f"{job} --image-size 32", 2).refused("layer4", "--sync-bn")
    run(f"{job} --image-size 32 --sync-bn", 2).with_status(0)

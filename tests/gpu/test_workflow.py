"""Validation, regression and prediction on emulated GPUs, against the CPU."""

from pathlib import Path

import numpy as np
import pytest
from command import BIN, read_json, read_json_lines, run
from gpu_ledger import emulated
from runs import distance

GPUS = emulated(BIN.parent) | {"RINGFUSE_EMULATOR_SCHEDULE": "late"}
ON_GPUS = "--device cuda --share-gpus"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (24, 8, 8), np.uint8)
    targets = np.c_[1e6 * images[:, 0, 0].astype(float), 1e-5 * images.mean((1, 2))]
    targets[random.random(targets.shape) < 0.2] = np.nan
    np.savez("set.npz", x_train=images[:15], y_train=targets[:15], x_val=images[15:], y_val=targets[15:])


def predictions(out):
    return np.genfromtxt(f"{out}/predictions.csv", delimiter=",", skip_header=1)


def test_a_regression_with_batch_norm_is_the_cpus():
    job = "train --model resnet20 --width 2 --data set.npz --global-batch 8 --epochs 2 --amp fp32"
    job += " --optimizer sgd --loss huber"
    run(f"{job} --device cpu --out cpu", 2).with_status(0)
    run(f"{job} {ON_GPUS} --transport nccl --out gpu", 2, **GPUS).with_status(0)
    run(f"{job} {ON_GPUS} --transport nccl --out plain --eval-every 0", 2, **GPUS).with_status(0)
    assert Path("gpu/model.safetensors").read_bytes() == Path("plain/model.safetensors").read_bytes()
    assert distance("gpu", "cpu") < 1e-4
    ours, theirs = (read_json_lines(f"{out}/validation.jsonl") for out in ("gpu", "cpu"))
    assert len(ours) == 2 and [line["loss"] for line in ours] == pytest.approx(
        [line["loss"] for line in theirs], rel=1e-4
    )
    assert read_json("gpu/summary.json")["test_rmse"] == pytest.approx(
        read_json("cpu/summary.json")["test_rmse"], rel=1e-4
    )

    predict = "predict --init gpu/best.safetensors --data set.npz --amp fp32 --global-batch 4"
    run(f"{predict} --device cpu --out expected").with_status(0)
    run(f"{predict} {ON_GPUS} --out found", 2, **GPUS).with_status(0)
    assert predictions("found").shape == (9, 3) and predictions("found") == pytest.approx(
        predictions("expected"), rel=1e-4
    )

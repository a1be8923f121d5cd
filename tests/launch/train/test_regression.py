"""Regression: the losses, missing targets, and errors in the data's units, against NumPy."""

from pathlib import Path

import numpy as np
import numpy_mlp
import pytest
from command import read_json, read_json_lines, read_metadata, run
from files import csv, write

RANDOM = np.random.default_rng(0)
INPUTS = np.c_[RANDOM.uniform(1e5, 5e6, 60), RANDOM.uniform(1e-5, 5e-5, 60)]
TARGETS = np.c_[1e-20 * INPUTS[:, 0] / INPUTS[:, 1], 1.7e9 + 40 * np.sin(INPUTS[:, 0] / 1e6)]
TARGETS[RANDOM.random(TARGETS.shape) < 0.25] = np.nan
TARGETS[8:16] = np.nan  # A whole batch.
JOB = "train --model mlp --data tables --targets flow,time --device cpu"
PLAIN = "--optimizer sgd --lr 0.0002 --momentum 0 --weight-decay 0 --schedule constant --warmup-steps 0 --no-shuffle"
# Each gives the losses and their derivatives, for some errors.
LOSSES = {
    "mse": lambda errors: (errors**2, 2 * errors),
    "l1": lambda errors: (abs(errors), np.sign(errors)),
    "huber --huber-delta 0.5": lambda errors: (
        np.where(abs(errors) < 0.5, errors**2 / 2, 0.5 * (abs(errors) - 0.25)),
        errors.clip(-0.5, 0.5),
    ),
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [["" if np.isnan(value) else repr(float(value)) for value in row] for row in np.c_[INPUTS, TARGETS]]
    for name, part in (("train", rows[:37]), ("val", rows[37:])):
        write(f"tables/{name}.csv", csv([["pressure", "viscosity", "flow", "time"], *part]))


def scaled_inputs(weights):
    mean, deviation = (
        np.array(flag.split("=")[1].split(","), float) for flag in read_metadata(weights)["input_normalization"].split()
    )
    return (INPUTS - mean) / deviation


@pytest.mark.parametrize("loss", LOSSES)
def test_training_and_evaluation_are_numpys(loss):
    job = f"{JOB} {PLAIN} --amp fp32 --global-batch 8 --log-every 1 --loss {loss}"
    run(f"{job} --lr 0 --steps 1 --no-checkpoints --out start").with_status(0)
    run(f"{job} --steps 5 --accumulate 2 --out out", 3).with_status(0)

    inputs, weights = scaled_inputs("out/model.safetensors"), numpy_mlp.load("start/model.safetensors")
    mean, deviation = np.nanmean(TARGETS[:37], 0), np.nanstd(TARGETS[:37], 0)
    targets = (TARGETS - mean) / deviation

    def loss_and_gradient(rows):
        known = ~np.isnan(targets[rows])
        values, slopes = LOSSES[loss](np.where(known, numpy_mlp.forward(weights, inputs[rows]) - targets[rows], 0))
        return (values.sum() / known.sum(), slopes / known.sum()) if known.any() else (None, 0 * slopes)

    for step, line in enumerate(read_json_lines("out/metrics.jsonl")):
        rows = slice(8 * step, min(8 * step + 8, 37))
        expected, upstream = loss_and_gradient(rows)
        assert line["loss"] == pytest.approx(expected, rel=1e-4)
        for name, gradient in numpy_mlp.gradients(weights, inputs[rows], upstream).items():
            weights[name] -= 0.0002 * gradient
    for name, found in numpy_mlp.load("out/model.safetensors").items():
        assert np.abs(found - weights[name]).max() < 1e-6

    predicted = mean + deviation * numpy_mlp.forward(weights, inputs[37:])
    errors = predicted - TARGETS[37:]
    rmse = dict(zip(["flow", "time"], np.sqrt(np.nanmean(errors**2, 0)), strict=True))
    run("eval --init out --data tables --device cpu --amp fp32 --out again", 2).with_status(0)
    for out in ("out", "again"):
        summary = read_json(f"{out}/summary.json")
        assert summary["test_loss"] == pytest.approx(loss_and_gradient(slice(37, 60))[0], rel=1e-4)
        assert summary["test_rmse"] == pytest.approx(rmse, rel=1e-4, abs=0) and summary["test_accuracy"] is None
        for column, found in enumerate(read_json(f"{out}/evaluation.json")["targets"]):
            known = ~np.isnan(TARGETS[37:, column])
            true = TARGETS[37:, column][known]
            assert found["count"] == known.sum()
            assert found["mae"] == pytest.approx(np.nanmean(abs(errors[:, column])), rel=1e-4, abs=0)
            assert found["r2"] == pytest.approx(1 - np.nanmean(errors[:, column] ** 2) / true.var(), abs=1e-3)
            assert np.abs(found["true"] - true).max() < 1e-5 * deviation[column]
            assert np.abs(found["predicted"] - predicted[known, column]).max() < 1e-4 * deviation[column]
    assert read_json_lines("out/validation.jsonl")[-1]["rmse"] == read_json("out/summary.json")["test_rmse"]
    assert b"validation/rmse/flow" in next(Path("out/tensorboard").iterdir()).read_bytes()


def test_the_defaults_learn_in_fp16_and_predict_in_the_datas_units():
    pressure, viscosity = np.random.default_rng(1).uniform([1e5, 1e-5], [5e6, 5e-5], (200, 2)).T
    more = np.c_[pressure, viscosity, 1e-20 * pressure / viscosity, 1.7e9 + 40 * np.sin(pressure / 1e6)]
    write("tables/train.csv", Path("tables/train.csv").read_text() + csv(more.tolist()))
    run(f"{JOB} --out out").with_status(0)
    settings = read_json("out/summary.json")["settings"]
    assert (settings["--amp"], settings["--optimizer"]) == ("fp16", "adamw")
    assert settings["--steps"] == "100"
    write("new.csv", csv([["viscosity", "pressure"], *INPUTS[37:, ::-1].tolist()]))
    run("predict --init out --data new.csv --device cpu --out found", 2).with_status(0)
    found = np.genfromtxt("found/predictions.csv", delimiter=",", names=True)
    assert found.dtype.names == ("sample", "flow", "time") and found["sample"].tolist() == list(range(23))
    for column, name in enumerate(["flow", "time"]):
        rmse = np.sqrt(np.nanmean((found[name] - TARGETS[37:, column]) ** 2))
        assert rmse == pytest.approx(read_json("out/summary.json")["test_rmse"][name], rel=0.02, abs=0)
        assert rmse < 0.1 * np.nanstd(TARGETS[:, column])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--huber-delta 2", "needs --loss huber"),
        ("--nesterov", "not adamw"),
        ("--label-smoothing 0.1", "is for classes"),
    ],
)
def test_flags_that_do_not_apply(flags, cause):
    run(f"{JOB} --out out {flags}").refused(cause)
    assert not Path("out").exists()


def test_a_regression_loss_is_refused_for_classes():
    run("train --model mlp --data synthetic --device cpu --loss l1 --out out").refused("--loss is for regression")

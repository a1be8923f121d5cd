"""The U-Net trains as its twin in PyTorch does, on grids that it cannot halve and with missing targets."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from command import read_json_lines, read_tensors, run, write_tensors
from pytorch_python import run_with_pytorch

GRIDS = {"W": (11,), "HW": (9, 6), "DHW": (5, 4, 3)}
SGD = "--optimizer sgd --lr 0.1 --momentum 0.9 --weight-decay 0 --clip-norm 0 --schedule constant --warmup-steps 0"


def standardized(values):
    axes = (0, *range(2, values.ndim))
    return (values - np.nanmean(values, axes, keepdims=True)) / np.nanstd(values, axes, keepdims=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For each grid: the data, PyTorch's first weights, and its losses and weights after three steps."""
    folder, random = tmp_path_factory.mktemp("unet"), np.random.default_rng(0)
    for axes, grid in GRIDS.items():
        x, y = random.normal(size=(5, 2, *grid)), random.normal(size=(5, 3, *grid))
        y[random.random(y.shape) < 0.2] = np.nan
        fields = {"x": standardized(x), "y": standardized(y)}
        np.savez(folder / f"{axes}.npz", **fields)
        with h5py.File(folder / f"{axes}.h5", "w") as file:
            file.update(fields)
    run_with_pytorch(Path(__file__).parents[1] / "peers/torch_unet.py", *folder.glob("*.npz"))
    for axes in GRIDS:
        write_tensors(folder / f"{axes}.safetensors", dict(np.load(folder / f"{axes}-before.npz")))
    return folder


def train(folder, axes, out, flags, ranks=None):
    data = f"--data {folder}/{axes}.h5 --inputs x --axes NC{axes} --test-part none"
    start = f"--model unet --init {folder}/{axes}.safetensors"
    return run(f"train {start} {data} --device cpu --amp fp32 --no-checkpoints {flags} --out {out}", ranks)


@pytest.mark.parametrize("axes, ranks", [("W", None), ("HW", 3), ("DHW", 2)])
def test_training_is_that_of_pytorch(folder, tmp_path, axes, ranks):
    train(folder, axes, tmp_path, f"--targets y {SGD} --global-batch 5 --steps 3 --log-every 1", ranks).with_status(0)
    wanted = dict(np.load(folder / f"{axes}-after.npz"))
    losses = [line["loss"] for line in read_json_lines(tmp_path / "metrics.jsonl")]
    assert losses == pytest.approx(wanted.pop("losses"), rel=1e-5)
    found = read_tensors(tmp_path / "model.safetensors")
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-5, err_msg=name)


def test_other_targets_need_a_new_last_layer(folder, tmp_path):
    train(folder, "HW", tmp_path, "--targets x --steps 1").refused("head.")
    train(folder, "HW", tmp_path, "--targets x --steps 1 --lr 0 --new-classifier").with_status(0)
    found = read_tensors(tmp_path / "model.safetensors")
    assert found["head.weight"].shape == (2, 4, 1, 1)
    np.testing.assert_array_equal(found["stem.weight"], np.load(folder / "HW-before.npz")["stem.weight"])

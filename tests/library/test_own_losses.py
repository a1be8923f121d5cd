"""Whatever a program's loss is, ranks and micro-batches give the answer of one process."""

import h5py
import line
import numpy as np
import pytest
from command import BIN, read_json, read_json_lines, read_tensors, run


def masked(x, y):
    return ((x - y) ** 2)[y >= 0].mean()


def dice(x, y):
    p = 1 / (1 + np.exp(-x))
    return np.mean(1 - 2 * (p * abs(y)).sum(0) / (p + abs(y)).sum(0))


# The loss, and what the log says of it.
LOSSES = {
    "two-means": (lambda x, y: np.mean((x - y) ** 2) + 0.5 * np.mean(abs(x - y)), "a mean"),
    "sum-by-count": (lambda x, y: np.sum((x - y) ** 2) / len(x), "a mean"),
    "sum": (lambda x, y: 0.05 * np.sum((x - y) ** 2), "a sum"),
    "rare-sum": (lambda x, y: 0.05 * np.sum((y < 0) * (x - y) ** 2), "a sum"),
    "masked": (masked, "all-reduced"),
    "weighted": (lambda x, y: np.average((x - y) ** 2, weights=np.exp(y)), "all-reduced"),
    "dice": (dice, "all-reduced"),
    "rmse": (lambda x, y: np.sqrt(np.mean((x - y) ** 2)), "all-reduced"),
    "flooded": (lambda x, y: max(np.mean((x - y) ** 2), 0.001), "all-reduced"),
    "rescaled-mask": (masked, "all-gathered"),
    "largest": (lambda x, y: np.max((x - y) ** 2), "all-gathered"),
    "contrastive": (lambda x, y: np.mean(np.log(np.exp(x @ y.T).sum(1)) - (x * y).sum(1)), "all-gathered"),
    "mask-and-count": (lambda x, y: masked(x, y) + np.sum(x**2) / len(x), "all-gathered"),
    "counted-on-host": (masked, "all-gathered"),
    "tiny-sum": (lambda x, y: np.mean((x - y) ** 2) + 0.01 * np.sum(np.minimum(x, 0) ** 2), "all-reduced"),
    "rare-pairs": (
        lambda x, y: np.mean((x - y) ** 2) + np.mean((abs(y - y[:, None]) > 1) * (x - x[:, None]) ** 2),
        "all-gathered",
    ),
    "two-heads": (lambda x, y: np.mean((x - y) ** 2 + (np.tanh(x) - y) ** 2), "a mean"),
    "nan-masked": (lambda x, y: np.nanmean((x - y) ** 2), "all-reduced"),
}


class Table:
    """Samples whose columns have a mean of 0 and a deviation of 1, so that training leaves them as they are."""

    def __init__(self, folder, rows, has_gaps=False):
        values = np.random.default_rng(rows).normal(size=(rows, 5))
        if has_gaps:
            values[:7, 3] = values[5:8, 4] = np.nan
        values = (values - np.nanmean(values, 0)) / np.nanstd(values, 0)
        self.folder, self.x, self.y = folder, values[:, :3], values[:, 3:]
        (folder / "data").mkdir()
        for split in ("train", "val"):
            np.savetxt(folder / f"data/{split}.csv", values, delimiter=",", header="a,b,c,u,v", comments="")

    def train(self, out, flags, ranks=None, amp="fp32"):
        words = f"train --device cpu --amp {amp} --data {self.folder}/data --targets u,v --out {self.folder / out}"
        return run(f"{words} {flags}", ranks, program=BIN / "own_losses")

    def weights(self, out):
        return read_tensors(self.folder / out / "model.safetensors")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    table = Table(tmp_path_factory.mktemp("first"), 20)
    table.train("run", "--model sum --lr 0 --steps 1").with_status(0)
    return table.weights("run")


def train_in_numpy(first, table, loss):
    """Three steps of SGD with momentum, on central differences. Returns the weights, and the loss before each step and
    after the last."""
    inputs = np.column_stack([table.x, np.ones(len(table.x))])
    weights, velocity, losses = np.column_stack([first["line.weight"], first["line.bias"]]).astype(float), 0, []

    def at(weights):
        return loss(inputs @ weights.T, table.y)

    for _ in range(3):
        losses.append(at(weights))
        slopes = [(at(weights + step) - at(weights - step)) / 2e-7 for step in 1e-7 * np.eye(8).reshape(8, 2, 4)]
        velocity = 0.9 * velocity + np.reshape(slopes, (2, 4))
        weights = weights - 0.1 * velocity
    return {"line.weight": weights[:, :3], "line.bias": weights[:, 3]}, [*losses, at(weights)]


@pytest.mark.parametrize(
    "name, rows, ranks, flags",
    [
        *((name, 20, 3, f"--accumulate {1 + index % 2}") for index, name in enumerate(LOSSES)),
        ("masked", 20, None, "--accumulate 3"),
        ("dice", 2, 3, ""),  # One rank has no samples.
        ("contrastive", 2, 3, ""),
        ("dice", 2, 3, "--zero 3"),
        ("contrastive", 4, 3, "--zero 3 --accumulate 2"),
        ("masked", 4, 3, "--zero 2 --accumulate 2"),
        ("two-heads", 20, 3, "--zero 1"),
    ],
)
def test_ranks_and_micro_batches_give_numpys_answer(tmp_path, first, name, rows, ranks, flags):
    loss, said = LOSSES[name]
    table = Table(tmp_path, rows, has_gaps=name == "nan-masked")
    assert said in table.train("run", f"--model {name} --log-every 1 {flags}", ranks).with_status(0).output
    weights, losses = train_in_numpy(first, table, loss)
    line.assert_close(table.weights("run"), weights)
    logged = [each["loss"] for each in read_json_lines(tmp_path / "run/metrics.jsonl")]
    assert [*logged, read_json(tmp_path / "run/summary.json")["test_loss"]] == pytest.approx(losses, rel=1e-4)


def test_a_second_forward_pass_drops_the_same_values_and_leaves_batch_norms_statistics_alone(tmp_path):
    # Here the floor is never reached and no target is missing, so both losses are the mean squared error.
    table = Table(tmp_path, 20)
    for name, rate in (("flooded", 0.1), ("sum-by-count", 0.05)):
        table.train(name, f"--model normalized-{name} --lr {rate} --accumulate 2 --sync-bn", 3).with_status(0)
    line.assert_close(table.weights("flooded"), table.weights("sum-by-count"))


@pytest.mark.parametrize("name", ["sum", "nan-gradient"])
def test_missing_targets_are_refused_unless_the_loss_masks_them(tmp_path, name):
    Table(tmp_path, 20, has_gaps=True).train("run", f"--model {name}").refused("missing targets", "isnan")


def test_a_loss_may_point_to_a_model_that_has_dropout(tmp_path):
    table = Table(tmp_path, 20)
    for ranks in (None, 2):
        table.train(f"run{ranks}", "--model two-heads --dropout 0.5", ranks).with_status(0)
    line.assert_close(table.weights("runNone"), table.weights("run2"))


def test_sums_in_a_loss_stay_in_fp32_at_opt_level_2(tmp_path):
    table = Table(tmp_path, 20)
    table.train("full", "--model large-sums --steps 1 --lr 0").with_status(0)
    table.train("half", "--model large-sums --steps 1 --lr 0", amp="fp16 --opt-level O2").with_status(0)
    full, half = (read_json(tmp_path / name / "summary.json")["test_loss"] for name in ("full", "half"))
    assert half == pytest.approx(full, rel=1e-2)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_validation_batch_without_targets_is_passed_over(tmp_path, first, ranks):
    table = Table(tmp_path, 20)
    with open(tmp_path / "data/val.csv", "a") as file:
        file.write("0,0,0,nan,nan\n")
    table.train("run", "--model nan-masked", ranks).with_status(0)
    wanted = train_in_numpy(first, table, LOSSES["nan-masked"][0])[1][-1]
    assert read_json(tmp_path / "run/summary.json")["test_loss"] == pytest.approx(wanted, rel=1e-4)


def test_a_loss_that_divides_by_zero_is_not_taken_for_an_overflow(tmp_path):
    table = Table(tmp_path, 20)
    with open(tmp_path / "data/val.csv", "a") as file:
        file.write("0,0,0,nan,nan\n")
    table.train("run", "--model per-sample").refused("dividing by 0", status=1)


def test_a_field_with_its_axes_swapped_is_refused(tmp_path):
    with h5py.File(tmp_path / "fields.h5", "w") as file:
        file["x"], file["y"] = np.random.default_rng(0).normal(size=(2, 6, 4, 5))
    data = f"--data {tmp_path}/fields.h5 --inputs x --targets y --axes NHW"
    job = f"train --device cpu --model transposing {data} --out {tmp_path}/run"
    run(job, program=BIN / "own_losses").refused("[2, 5, 4, 1]", "[2, 4, 5, 1]")

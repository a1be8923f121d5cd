import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import surrogate
from command import BIN, read_metadata, read_tensors, run, write_tensors
from line import samples

REFUSALS = [
    "input_shape is [2, 2, 3], and `channels` does not say",
    "open a quote",
    "either output_shape, for regression, or classes",
    "'options' is null",
    "there is no trainer",
    "holds the MPI lock already",
    "the data of the inputs is null",
    "the inputs have the wrong type",
    "the inputs are on GPU 0",
    "the shape [10, 2, 3, 2], but the trainer was created for [samples, 2, 2, 3]",
    "the inputs have 1 samples, but the targets have 10",
    "'targets' is null",
    "'path' is null",
    "'size' is not set",
    "inputs[1][1][0][2] is inf",
    "the trainer is finished",
]


def predicted_by_command(weights, data, out):
    run(f"predict --init {weights} --data {data} --out {out} --amp fp32 --device cpu").with_status(0)
    return np.loadtxt(out / "predictions.csv", delimiter=",", skiprows=1, ndmin=2)[:, 1:]


def loss_of(outputs, indices):
    targets = samples(indices, 5, 2)
    targets[indices % 3 == 0, 0] = np.nan
    return surrogate.masked_squared_error(outputs, targets)


def test_any_shares_give_the_one_process_answer_and_mistakes_cost_nothing(tmp_path):
    lines = run(["train", tmp_path], 3, program=BIN / "c_trainer").with_status(0).output.splitlines()
    surrogate.assert_said_by_all([line for line in lines if re.match("refused|failed", line)], 3, REFUSALS)
    assert not any(line.startswith("failed") for line in lines)
    weights, loss = surrogate.check_training(tmp_path, [1, 2, 4, 5], loss_of)
    assert surrogate.rows(lines, "result").tolist() == [pytest.approx([4, 4, -1, loss], rel=1e-5)] * 3

    predicted = np.array(sorted(surrogate.rows(lines, "predicted").tolist()))
    inputs = surrogate.inputs_of(surrogate.indices_of(5))
    expected = surrogate.predict(weights, inputs) * [1, 4] + [1e9, 0]
    np.testing.assert_allclose(predicted[:, 1:], expected, rtol=0, atol=1e-4)

    stored = inputs.reshape(-1, 2, 2, 3).transpose(0, 2, 3, 1) * [16, 1] + [280, 0]
    np.save(tmp_path / "new.npy", stored)
    found = predicted_by_command(tmp_path / "last.safetensors", f"{tmp_path}/new.npy --axes NHWC", tmp_path / "out")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_weights_of_the_command_bring_their_scale(tmp_path):
    random = np.random.default_rng(0)
    inputs = random.normal([100, 200, 300], [5, 20, 80], (40, 3))
    targets = np.column_stack([inputs.sum(1), 1e-3 * inputs[:, 0]])
    np.savetxt(tmp_path / "a.csv", np.hstack([inputs, targets]), delimiter=",", header="p,q,r,s,t", comments="")
    flags = f"--model mlp --data {tmp_path}/a.csv --targets s,t --steps 2 --device cpu --amp fp32 --no-checkpoints"
    run(f"train {flags} --out {tmp_path}/run").with_status(0)
    (trained,) = (tmp_path / "run").glob("model.safetensors")
    write_tensors(
        tmp_path / "bytes.safetensors", read_tensors(trained), read_metadata(trained) | {"input_values": "bytes"}
    )

    of_bytes, of_run = (f"--device cpu --amp fp32 --init {tmp_path}/{name}" for name in ("bytes.safetensors", "run"))
    cases = [
        f"{of_run} --mean 3",
        f"{of_run} --target-std 2",
        of_bytes,
        "--model gpt2",
        f"{of_bytes} --values bytes",
        of_run,
    ]
    ended = run(["infer", "3", "2", *cases], program=BIN / "c_trainer", FOLDER=str(tmp_path)).with_status(0)
    *refusals, divided, plain = ended.output.splitlines()
    surrogate.assert_said_by_all(
        refusals, 1, ["than --mean and --std", "than --target-mean", "--values bytes", "no tokens"]
    )
    for line, row in ((plain, np.array([100, 200, 300])), (divided, np.array([100, 200, 300]) / 255)):
        outputs = surrogate.predict(surrogate.load(trained), (row - inputs.mean(0)) / inputs.std(0))
        assert list(map(float, line.split())) == pytest.approx(outputs * targets.std(0) + targets.mean(0), rel=1e-4)

    # Saved again, they still find their columns by name.
    (tmp_path / "new.csv").write_text("r,p,q\n300,100,200\n")
    found = predicted_by_command(tmp_path / "again.safetensors", tmp_path / "new.csv", tmp_path / "out")
    assert found[0] == pytest.approx(list(map(float, plain.split())), rel=1e-6)


def test_the_library_exports_only_its_header():
    header = (Path(__file__).parents[2] / "launch/trainer.h").read_text()
    declared = set(re.findall(r"^\w[\w *]* (ringfuse_\w+)\(", header, re.MULTILINE))
    exported = subprocess.check_output(
        ["nm", "-D", "--defined-only", BIN.parent / "lib/libringfuse-trainer.so.1"], text=True
    )
    assert {line.split()[2].split("@")[0] for line in exported.splitlines() if line.split()[1] != "A"} == declared

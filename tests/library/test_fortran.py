import h5py
import numpy as np
import pytest
import surrogate
from command import BIN, run
from line import samples

PROGRAM = BIN / "fortran_program"


def lines_of(scenario, folder, ranks):
    lines = run([scenario, folder], ranks, program=PROGRAM).with_status(0).output.splitlines()
    return lines, [line for line in lines if line.startswith("stat")]


def field_loss(outputs, indices):
    targets = samples(indices, 5, 12).reshape(-1, 2, 2, 3)
    targets[indices % 3 == 0, 0, 0, 1] = np.nan
    return surrogate.masked_squared_error(outputs, targets.transpose(0, 2, 3, 1).reshape(-1, 12))


def cross_entropy(outputs, indices):
    shares, wanted = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True), np.eye(3)[indices % 3]
    return -np.mean(np.log((shares * wanted).sum(1))), (shares - wanted) / len(outputs)


@pytest.mark.parametrize("ranks", [1, 3])
def test_sections_of_fields_give_the_one_process_answer(tmp_path, ranks):
    lines, refusals = lines_of("fields", tmp_path, ranks)
    expected = [
        "ringfuse_channels_last for u(nx, ny, variables)",
        "stat 1 the trainer exists already",
        "but the trainer was created for [3, 2, 2, samples]",
        "inputs(3, 1, 2, 4) is nan",
        "stat 1 there is no trainer",
    ]
    if ranks > 1:
        expected.append("inputs are [3, 3, 2], but [3, 2, 2] on rank 0")
    surrogate.assert_said_by_all(refusals, ranks, expected)
    weights, loss = surrogate.check_training(tmp_path, [1, 2, 3], field_loss)
    assert surrogate.rows(lines, "result").tolist() == [pytest.approx([3, loss], rel=1e-5)] * ranks

    predicted = surrogate.rows(lines, "predicted")
    assert len(predicted) == len(surrogate.indices_of(3)) + ranks
    fields = surrogate.predict(weights, surrogate.inputs_of(predicted[:, 0])).reshape(-1, 6, 2) * [1, 4] + [1e9, 0]
    np.testing.assert_allclose(predicted[:, 1:], fields.transpose(0, 2, 1).reshape(-1, 12), rtol=0, atol=1e-4)


@pytest.mark.skipif(not (BIN.parent / "lib/ringfuse/ringfuse-hdf5.so").exists(), reason="built without HDF5")
def test_the_command_predicts_the_same_fields_from_a_file(tmp_path):
    predicted = surrogate.rows(lines_of("fields", tmp_path, None)[0], "predicted")
    inputs = surrogate.inputs_of(predicted[:, 0]).reshape(-1, 2, 2, 3)
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file["x0"], file["x1"] = 280 + 16 * inputs[:, 0], inputs[:, 1]
    flags = f"--init {tmp_path}/last.safetensors --data {tmp_path}/new.h5 --out {tmp_path}/out --amp fp32 --device cpu"
    run(f"predict {flags}").with_status(0)
    with h5py.File(tmp_path / "out/predictions.h5") as file:
        found = np.stack([file["y0"], file["y1"]], 1).reshape(-1, 12)
    np.testing.assert_allclose(found, predicted[:, 1:], rtol=0, atol=1e-4)


def test_labels_count_from_one_and_a_run_resumes(tmp_path):
    lines, refusals = lines_of("labels", tmp_path, 2)
    surrogate.assert_said_by_all(refusals, 2, ["labels(2) is 0. Give one from 1 to 3"])
    weights, _ = surrogate.check_training(tmp_path, [1, 2], cross_entropy)
    ((sample, *logits),) = surrogate.rows(lines, "predicted")
    assert logits == pytest.approx(surrogate.predict(weights, surrogate.inputs_of([sample]))[0], abs=1e-5)
    assert (tmp_path / "a run/metrics.jsonl").exists()
    assert (tmp_path / "a run/model.safetensors").read_bytes() == (tmp_path / "last.safetensors").read_bytes()


def predictions(path, count, values):
    return surrogate.predict(surrogate.load(path), samples(np.arange(count), 3, values))[:, 0]


def test_any_way_of_passing_an_array_gives_its_values(tmp_path):
    lines, _ = lines_of("arrays", tmp_path, None)
    expected = predictions(tmp_path / "first.safetensors", 4, 3)
    np.testing.assert_allclose(surrogate.rows(lines, "predicted"), [expected] * 6, rtol=0, atol=1e-5)
    # The model's inputs have their two variables last.
    for name, values in (("line", 12), ("box", 24)):
        inputs = samples(np.arange(2), 3, values).reshape(2, 2, -1).transpose(0, 2, 1).reshape(2, -1)
        expected = surrogate.predict(surrogate.load(tmp_path / f"{name}.safetensors"), inputs)[:, 0]
        np.testing.assert_allclose(surrogate.rows(lines, name).reshape(2, 2), [expected] * 2, rtol=0, atol=1e-5)


def test_overflow_is_survived_and_a_finished_run_predicts(tmp_path):
    ended = run(["endings", tmp_path], program=PROGRAM, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive").with_status(0)
    lines = ended.output.splitlines()
    assert "skipped 1" in lines
    expected = ["stat 1 a prediction is not finite in fp16", "stat 1 MPI_Finalize has ended the trainer"]
    surrogate.assert_said_by_all([line for line in lines if line.startswith("stat")], 1, expected)
    assert sum("Call finish first" in line for line in ended.said("warning")) == 1
    expected = np.resize(predictions(tmp_path / "model.safetensors", 31, 3), 4100)  # The samples repeat.
    np.testing.assert_allclose(surrogate.rows(lines, "predicted")[0], expected, rtol=0, atol=1e-5)


def test_without_stat_an_error_stops_the_program():
    run(["stop"], program=PROGRAM).refused("--model", "mpl")

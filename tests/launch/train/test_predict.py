"""`predict`: its rows against NumPy, their order on any number of ranks, and the files that it leaves alone."""

import csv
import os
from pathlib import Path

import numpy as np
import numpy_mlp
import pytest
from command import read_json, read_tensors, run, write_tensors
from files import encoded, samples, write
from runs import snapshot, storage_fault

NAMES = ["-1", "007", '=SUM(A1), "x"', "東京"]
INPUTS = np.random.default_rng(0).normal(size=(1501, 4))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    np.savez(folder / "set.npz", x=INPUTS[:200], y=np.array(NAMES)[INPUTS[:200].argmax(1)])
    run(
        f"train --model mlp --data {folder}/set.npz --steps 3 --device cpu --no-checkpoints --out {folder}/run"
    ).with_status(0)
    return folder / "run"


@pytest.fixture
def job(trained, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    np.save("new.npy", INPUTS)
    np.save("few.npy", INPUTS[:2])
    return f"predict --init {trained} --data new.npy --device cpu --amp fp32 --out out"


def rows_in(out="out"):
    with open(f"{out}/predictions.csv", newline="", encoding="utf-8") as file:
        return list(csv.reader(file, strict=True))


@pytest.mark.parametrize(("ranks", "batch"), [(None, 256), (3, 2), (2, 77)])
def test_rows_are_numpys_and_in_order(job, trained, ranks, batch):
    count = 1501 if batch > 2 else 45
    np.save("new.npy", INPUTS[:count])
    run(f"{job} --probabilities --global-batch {batch}", ranks).with_status(0)
    expected = numpy_mlp.softmax(numpy_mlp.forward(numpy_mlp.load(trained / "model.safetensors"), INPUTS[:count]))
    header, *rows = rows_in()
    assert header == ["sample", "label", "probability", *(f"probability_{name}" for name in NAMES)]
    assert [row[0] for row in rows] == [str(number) for number in range(count)]
    # A spreadsheet would run the third name as a formula.
    assert [row[1] for row in rows] == [["-1", "007", "'" + NAMES[2], "東京"][best] for best in expected.argmax(1)]
    assert np.abs(np.array([row[2:] for row in rows], float) - np.c_[expected.max(1), expected]).max() < 1e-5
    assert read_json("out/summary.json")["samples"] == count


def test_file_names_stay_text_and_a_corrupt_image_keeps_its_row(job):
    images, labels = samples(7)
    np.savez("images.npz", x=images, y=labels)
    run("train --model cnn --data images.npz --steps 2 --lr 0.01 --device cpu --out run").with_status(0)
    names = ["+1.png", "a\nb.png", 'b,"c".png', "broken.png", os.fsdecode(b"caf\xe9.png"), "z.png", "sub/é.png"]
    for name, image in zip(names, images, strict=True):
        write(f"new/{name}", encoded(image)[: 60 if name == "broken.png" else None])
    command = "predict --init run --device cpu --amp fp32 --global-batch 5"
    run(f"{command} --data new --out out", 2).refused("broken.png", "--skip-corrupt")
    assert not list(Path("out").glob("predictions*"))
    run(f"{command} --data new --out out --skip-corrupt", 2).with_status(0)
    run(f"{command} --data images.npz --out arrays").with_status(0)
    found, expected = rows_in()[1:], rows_in("arrays")[1:]
    assert [row[0] for row in found] == ["'+1.png", *names[1:4], "caf\\xE9.png", *names[5:]]
    assert found.pop(3)[1:] == ["", ""]
    del expected[3]
    assert [row[1] for row in found] == [row[1] for row in expected]
    assert [float(row[2]) for row in found] == pytest.approx([float(row[2]) for row in expected], abs=1e-5)


def test_nothing_is_overwritten(job, trained):
    job += " --data few.npy"
    write("out/predictions.csv", "sample,label\n0,mine\n")
    run(job).refused("predictions.csv", "will not be overwritten")
    Path("out/predictions.csv").unlink()
    run(job).with_status(0)
    before = snapshot()
    assert run(job).with_status(0).said("warning") == []
    run(f"{job} --data new.npy").refused("another run")
    assert snapshot() == before

    write("out/predictions.csv", "edited")
    assert "predictions.1.csv" in run(job).with_status(0).errors
    assert snapshot() == before | {Path("out/predictions.1.csv"): b"edited"}
    before = snapshot(trained)
    run(f"{job} --out {trained}").refused("its command is train")
    assert snapshot(trained) == before


def test_a_failed_write_is_tried_again(job):
    run(f"{job} --out whole").with_status(0)
    run(job, None, storage_fault("once", "0 pwrite ./out/predictions.csv.ringfuse.partial", 2)).with_status(0)
    assert "injected" in Path("../calls").read_text()
    assert rows_in() == rows_in("whole")


def test_an_overflow_is_an_error_and_not_a_row(job, trained):
    write_tensors("huge", {name: 300 * values for name, values in read_tensors(trained / "model.safetensors").items()})
    run(f"{job} --model mlp --init huge --amp fp16").refused("sample 0 is not finite", "--amp bf16", status=1)
    assert not list(Path("out").glob("predictions*"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("--data new.npy --out out", "--init is missing"),
        ("--init RUN --data new.npy", "--out is missing"),
        ("--init RUN --data new.npy --out out --holdout 0.5", "--holdout"),
        ("--init RUN --data new.npy --out out --model lstm", "generate"),
    ],
)
def test_bad_usage(job, trained, command, cause):
    run(f"predict {command.replace('RUN', str(trained))}").refused(cause)
    assert not Path("out").exists()

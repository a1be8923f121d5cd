"""Validation during training: its log, the best weights, early stopping, and what survives a resume."""

import shutil
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import numpy_mlp
import pytest
from command import read_json, read_json_lines, read_metadata, read_tensors, run
from files import samples, write, write_folders
from runs import RESNET, assert_same_run, checkpoint_steps, fault, kill_after, snapshot, storage_fault, write_data

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(60, 6))
LABELS = (INPUTS[:, :3] + 0.5 * RANDOM.normal(size=(60, 3))).argmax(1)  # The noise makes the model overfit.
JOB = (
    "train --model mlp --data set.npz --device cpu --amp fp32 --global-batch 16 --epochs 8 --lr 0.01 "
    "--schedule constant --warmup-steps 0 --log-every 1"
)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    np.savez("set.npz", x_train=INPUTS[:30], y_train=LABELS[:30], x_val=INPUTS[30:], y_val=LABELS[30:])
    write_data()


def validations(out="out"):
    return [{**line, "seconds": 0} for line in read_json_lines(Path(out, "validation.jsonl"))]


def logits_of(path):
    return numpy_mlp.forward(numpy_mlp.load(path), INPUTS[30:])


def assert_same_validation(out="out", whole="whole"):
    assert_same_run(out, whole)
    assert validations(out) == validations(whole)
    has_same_bits = Path(out, "best.safetensors").read_bytes() == Path(whole, "best.safetensors").read_bytes()
    assert has_same_bits


def test_each_epoch_is_validated_as_numpy_would():
    ended = run(f"{JOB} --out out --checkpoint-every 2 --keep-checkpoints 8", 3).with_status(0)
    lines = validations()
    assert [(line["step"], line["epoch"]) for line in lines] == [(2 * epoch, epoch) for epoch in range(1, 9)]
    losses = []
    for line in lines:
        logits = logits_of(f"out/checkpoints/step-{line['step']}/model.safetensors")
        losses.append(numpy_mlp.cross_entropy(logits, LABELS[30:]))
        assert line["loss"] == pytest.approx(losses[-1], rel=1e-5)
        assert line["accuracy"] == pytest.approx(np.mean(logits.argmax(1) == LABELS[30:]))
        assert line["best"] == (losses[-1] == min(losses))
    best = 2 * (np.argmin(losses) + 1)
    assert 2 < best < 16
    assert np.array_equal(
        logits_of("out/best.safetensors"), logits_of(f"out/checkpoints/step-{best}/model.safetensors")
    )
    summary = read_json("out/summary.json")
    assert (summary["best_step"], summary["stopped_early"], summary["test_loss"]) == (best, False, lines[-1]["loss"])
    assert summary["best_loss"] == min(line["loss"] for line in lines)
    assert ended.output.count("validation loss") == 9 and "out/best.safetensors" in ended.output
    (events,) = Path("out/tensorboard").iterdir()
    assert events.read_bytes().count(b"validation/loss") == events.read_bytes().count(b"validation/accuracy") == 8

    cells = {(label, found): count for label, found, count in read_json("out/evaluation.json")["confusion"]}
    assert cells == Counter(zip(LABELS[30:], logits.argmax(1), strict=True))


def test_validation_leaves_batch_norm_and_dropout_alone():
    job = f"{RESNET} --dropout 0.2 --augment crop"
    run(f"{job} --eval-every 0 --out whole", 2).with_status(0)
    run(f"{job} --eval-every 1 --out out", 2).with_status(0)
    assert_same_run()
    assert [line["step"] for line in validations()] == list(range(1, 13))
    assert [line["loss"] for line in validations("whole")] == [validations()[-1]["loss"]]
    run("eval --init out/best.safetensors --model resnet20 --data data --device cpu --out best").with_status(0)
    lowest = min(line["loss"] for line in validations())
    assert read_json("best/summary.json")["test_loss"] == pytest.approx(lowest, rel=1e-3)


def test_a_killed_or_stopped_run_ends_with_the_same_log_and_best_weights():
    run(f"{JOB} --out whole").with_status(0)
    for step in (3, 6, 13):
        kill_after(step, f"{JOB} --out out")
    run(f"{JOB} --out out").with_status(0)
    assert_same_validation()

    # The stop comes at a step that is due, so the next job validates first.
    run(f"{JOB} --out stopped --checkpoint-every 2 --blocking-checkpoints", None, fault(signal.SIGUSR1, 2)).with_status(
        75
    )
    assert checkpoint_steps("stopped")[-1] == 4 and len(validations("stopped")) == 1
    run(f"{JOB} --out stopped").with_status(0)
    assert_same_validation("stopped")

    Path("stopped/summary.json").unlink()
    run(f"{JOB} --out stopped").with_status(0)
    assert_same_validation("stopped")


def test_a_longer_run_validates_the_old_last_step_once():
    run(f"{JOB} --out whole").with_status(0)
    run(f"{JOB} --out out --epochs 2").with_status(0)
    run(f"{JOB} --out out").with_status(0)
    assert_same_validation()


def test_a_longer_run_remembers_a_last_validation_between_epochs():
    run(f"{JOB} --out whole --eval-every 1").with_status(0)
    best = read_json("whole/summary.json")["best_step"]
    job = f"{JOB} --out out --eval-every {best + 1}".replace("--epochs 8", "")
    run(f"{job} --steps {best}").with_status(0)
    run(f"{job} --steps 99 --patience 1").with_status(0)
    assert [(line["step"], line["best"]) for line in validations()] == [(best, True), (best + 1, False)]
    assert read_json("out/summary.json")["stopped_early"]


def test_a_read_error_in_a_validation_costs_no_steps():
    job = f"{RESNET} --stall-timeout 2"
    trace = storage_fault("once", "none")
    run(f"{job} --out traced --steps 1", None, trace).with_status(0)
    call = "0 pread ./data/t10k-images-idx3-ubyte"
    fault = storage_fault("stuck", call, Path("../calls").read_text().splitlines().count(call))
    run(f"{job} --out out", None, fault).refused("t10k-images", "--eval-every 0", status=1)
    assert checkpoint_steps() == [3]
    run(f"{job} --out out").with_status(0)
    assert [line["step"] for line in validations()] == [3, 6, 9, 12]


def test_patience_stops_early_and_more_patience_goes_on():
    run(f"{JOB} --out whole --patience 20").with_status(0)
    assert "already finished" in run(f"{JOB} --out whole").with_status(0).output
    losses = [line["loss"] for line in validations("whole")]
    count = next(end for end in range(3, 9) if min(losses[end - 2 : end]) >= min(losses[: end - 2]))
    assert count < 8
    job = f"{JOB} --out out --log-every 50"
    kill_after(2 * count - 1, f"{job} --patience 2")  # The count of validations must survive.
    assert "stopped early" in run(f"{job} --patience 2").with_status(0).output
    assert validations() == validations("whole")[:count]
    summary = read_json("out/summary.json")
    assert (summary["steps"], summary["stopped_early"]) == (2 * count, True)
    assert read_json_lines("out/metrics.jsonl")[-1]["step"] == 2 * count

    before = snapshot()
    assert "already finished" in run(f"{job} --patience 2").with_status(0).output
    run(f"{job} --patience 1").refused("--patience is 2, not 1")
    assert snapshot() == before
    run(job).with_status(0)
    assert validations() == validations("whole")
    assert Path("out/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    assert Path(f"out/model-step-{2 * count}.safetensors").exists()


def test_a_loss_that_is_not_finite_is_never_the_best():
    values = INPUTS.copy()
    values[30:] *= 15000  # They fit into fp16, but the sums do not.
    np.savez("set.npz", x_train=values[:30], y_train=LABELS[:30], x_val=values[30:], y_val=LABELS[30:])
    run(f"{JOB} --out out --amp fp16 --loss-scale 64 --lr 0.2 --epochs 4 --values plain").refused(
        "not finite", status=1
    )
    lines = validations()
    assert [line["step"] for line in lines] == [2, 4, 6, 8] and lines[-2]["loss"] is None
    assert not any(line["best"] for line in lines if line["loss"] is None)
    assert Path("out/model.safetensors").exists()


def test_a_corrupt_validation_image_costs_no_training():
    write_folders("photos/train", *samples(6))
    write_folders("photos/val", *samples(6, seed=1))
    write("photos/val/b/0003.png", Path("photos/val/b/0003.png").read_bytes()[:60])
    job = "train --model cnn --data photos --device cpu --epochs 3 --lr 0.01"
    ended = run(f"{job} --out out").refused("0003.png", "The weights are saved")
    assert len([line for line in ended.said("warning") if "without validation" in line]) == 1
    run(f"{job} --out patient --patience 5").refused("0003.png", "--skip-corrupt")
    assert checkpoint_steps("patient") == [1]
    run(f"{job} --out patient --patience 5 --skip-corrupt").with_status(0)
    assert [line["step"] for line in validations("patient")] == [1, 2, 3]


def test_best_weights_from_elsewhere_are_never_overwritten():
    run(f"{JOB} --out other --epochs 1 --seed 1").with_status(0)
    theirs = Path("other/best.safetensors").read_bytes()
    write("out/best.safetensors", theirs)
    run(f"{JOB} --out out").refused("best.safetensors", "will not be overwritten")
    shutil.rmtree("out")
    kill_after(1, f"{JOB} --out out")
    write("out/best.safetensors", theirs)
    assert "best.1.safetensors" in run(f"{JOB} --out out").with_status(0).errors
    assert Path("out/best.1.safetensors").read_bytes() == theirs
    assert int(read_metadata("out/best.safetensors")["validation_step"]) == read_json("out/summary.json")["best_step"]
    assert read_tensors("out/best.safetensors").keys() == read_tensors("out/model.safetensors").keys()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--patience 2 --test-part none", "--patience needs a validation split"),
        ("--eval-every 2 --test-part none", "--eval-every needs a validation split"),
        ("--patience 2 --eval-every 0", "--eval-every 0"),
    ],
)
def test_flags_that_need_validation(flags, cause):
    run(f"{JOB} --out out {flags}").refused(cause)
    assert not Path("out").exists()

import line
import numpy as np
import pytest
from command import BIN, read_json, read_tensors, run
from runs import is_intact


def own(words, ranks=None, **variables):
    return run(words, ranks, program=BIN / "own_program", **variables)


def train(out, flags="", ranks=None):
    return own(f"train --device cpu --amp fp32 --out {out} {flags}", ranks)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    train(out, "--lr 0 --steps 1").with_status(0)
    return read_tensors(out / "model.safetensors")


def held_out_loss(weights):
    indices = range(100, 109)
    outputs = line.samples(indices, 3, 3) @ weights["line.weight"].T + weights["line.bias"]
    return line.squared_error(outputs, indices)[0]


@pytest.mark.parametrize("ranks, flags", [(None, ""), (3, "--accumulate 2"), (2, "--model halved --lr 0.2")])
def test_a_regression_gives_numpys_answer(tmp_path, first, ranks, flags):
    train(tmp_path, flags, ranks).with_status(0)
    weights, _ = line.train(first, [range(20)] * 6, line.squared_error)
    line.assert_close(read_tensors(tmp_path / "model.safetensors"), weights)
    summary = read_json(tmp_path / "summary.json")
    assert summary["test_loss"] == pytest.approx(held_out_loss(weights) / (2 if "halved" in flags else 1), rel=1e-4)
    assert summary["test_accuracy"] is None


def test_it_resumes_only_with_its_own_flags_unchanged_and_evaluates(tmp_path, first):
    train(tmp_path, "--epochs 2", 2).with_status(0)
    train(tmp_path, "--fault none").refused("--fault")
    assert "resum" in train(tmp_path).with_status(0).output.lower()
    weights, _ = line.train(first, [range(20)] * 6, line.squared_error)
    line.assert_close(read_tensors(tmp_path / "model.safetensors"), weights)
    own(f"eval --device cpu --amp fp32 --init {tmp_path}/model.safetensors --out {tmp_path}/score", 2).with_status(0)
    assert read_json(tmp_path / "score/summary.json")["test_loss"] == pytest.approx(held_out_loss(weights), rel=1e-4)
    own(f"predict --device cpu --amp fp32 --init {tmp_path} --out {tmp_path}/found", 2).with_status(0)
    found = np.loadtxt(tmp_path / "found/predictions.csv", delimiter=",", skiprows=1)
    expected = line.samples(range(100, 109), 3, 3) @ weights["line.weight"].T + weights["line.bias"]
    assert found == pytest.approx(np.c_[range(9), expected], abs=1e-4)


def test_eval_takes_the_model_of_the_weights_and_warns_of_other_flags(tmp_path):
    train(tmp_path, "--model halved --count 24").with_status(0)
    same = own(f"eval --device cpu --amp fp32 --init {tmp_path} --count 24 --out {tmp_path}/score").with_status(0)
    assert read_json(tmp_path / "score/summary.json")["test_loss"] == read_json(tmp_path / "summary.json")["test_loss"]
    assert same.said("warning") == []
    (warning,) = own(f"eval --device cpu --init {tmp_path}").with_status(0).said("warning")
    assert "another --count" in warning


def test_copies_of_a_pass_give_other_masks_and_weights_remember_their_size(tmp_path):
    layers = []
    for rate in ("0", "0.1"):
        train(tmp_path / rate, f"--model masks --width 5 --lr {rate}").with_status(0)
        layers.append(read_tensors(tmp_path / rate / "model.safetensors")["first.weight"])
    assert layers[0].shape == (5, 3) and (layers[0] != layers[1]).all()
    assert (
        "width 5" in own(f"eval --device cpu --model masks --init {tmp_path}/0/model.safetensors").with_status(0).output
    )


def test_dropout_is_refused_unless_the_model_uses_it(tmp_path):
    for model in ("line", "masks"):
        train(tmp_path, f"--model {model} --dropout 0.1").refused("--dropout has no effect", "plan.dropout")
    train(tmp_path, "--model mlp --dropout 0.1 --steps 1 --lr 0").with_status(0)
    train(tmp_path / "own", "--model heedful --dropout 0.1 --steps 1").with_status(0)


def test_sharding_and_recomputing_keep_the_bits_of_an_own_model(tmp_path):
    found = []
    for flags in ("", "--zero 1 --recompute", "--zero 3", "--zero 3 --recompute"):
        out = tmp_path / str(len(found))
        ended = train(out, f"--model looped --amp bf16 --lr 0.01 --fusion-mib 0 {flags}", 3).with_status(0)
        assert "no effect" not in ended.errors
        found.append((out / "model.safetensors").read_bytes())
    assert len(set(found)) == 1
    assert "That fits" in own("estimate --model looped --ranks 2 --memory 1G").with_status(0).output
    train(tmp_path / "lost", "--model forgetful --zero 3", 2).refused("neither trained nor saved")


def test_weights_that_forward_assigns_are_the_same_at_every_stage_and_spare_a_save(tmp_path):
    job = "--model constrained --lr 0.05 --fusion-mib 0 --checkpoint-every 1 --keep-checkpoints 6"
    found = set()
    for zero in (0, 1, 3):
        out = tmp_path / str(zero)
        train(out, f"{job} --zero {zero}", 3).with_status(0)
        found.add((out / "model.safetensors").read_bytes())
        assert all(is_intact(out / f"checkpoints/step-{step}") for step in range(1, 7))
    assert len(found) == 1


def test_a_ranks_own_exception_in_validation_ends_a_sharded_job(tmp_path):
    train(tmp_path, "--model constrained --zero 3 --stall-timeout 20", 2).refused("rank 1", "not four", status=1)


def test_a_study_runs_the_program_itself(tmp_path):
    own(f"scale --device cpu --count 64 --ranks 1,2 --scaling weak --repeats 1 --steps 5 --out {tmp_path}").with_status(
        0
    )
    points = read_json(tmp_path / "results.json")["points"]
    assert [(point["ranks"], point["failure"], len(point["runs"])) for point in points] == [(1, "", 1), (2, "", 1)]
    assert "line" in (tmp_path / "report.html").read_text()


def test_help_has_its_name_models_and_flags():
    text = own("train --help").with_status(0).output
    for piece in ("own_program train", "one layer", "--count N", "of samples (default: 20)", "resnet50"):
        assert piece in text
    assert "gpt2" not in text and "--augment" not in text


@pytest.mark.parametrize(
    "flags, pieces",
    [
        ("--fault throws", ["training sample 7: the tape is torn"]),
        ("--fault nan", ["training sample 7: target 1 is nan"]),
        ("--fault huge --amp fp16", ["input value 2 is 1e+06", "--amp bf16"]),
        ("--fault both", ["2 classes and 2 targets"]),
        ("--count 0", ["training data is empty"]),
        ("--count many", ["--count", "many"]),
        ("--data elsewhere", ["elsewhere is not ours"]),
        ("--model cnn", ["cnn fails on a trial batch of [2, 3]: it gives [2, 5]", "needs [2, 2]"]),
        ("--model forgetful", ["2 parameters that would be neither trained nor saved"]),
        ("--fault far", ["target 0 is 100000, beyond fp16"]),
        ("--model unreduced", ["not one value"]),
    ],
)
def test_a_mistake_is_said_once(tmp_path, flags, pieces):
    own(f"train --device cpu --out {tmp_path} {flags}", 2).refused(*pieces)


def test_names_are_checked():
    own("train", MODEL_NAME="line").refused("two models named line")
    own("train", MODEL_NAME="$(id)").refused("Use letters")
    own("train", FLAG_NAME="out").refused("--out, which ringfuse needs itself")

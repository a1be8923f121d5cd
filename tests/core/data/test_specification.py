"""Weights carry what training decided about its input, and later commands follow that."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_metadata, read_tensors, run, write_tensors
from files import csv, encoded, photo, samples, write, write_folders

pytestmark = pytest.mark.usefixtures("ringfuse")

MLP = "--model mlp --device cpu --amp fp32"
RESNET = "--model resnet20 --device cpu --amp fp32"
GPT = "--model gpt-tiny --device cpu --amp fp32"
BRIEFLY = "--steps 3 --global-batch 8 --lr 0.01 --no-checkpoints --out run"
WEIGHTS = "run/model.safetensors"

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(60, 3)) * [1e6, 1e-5, 1] + [3e6, 0, 1.7e9]
LABELS = np.arange(60) % 3
NAMES = np.array(["red", "green", "blue"])


def write_table(path, rows=..., order=(0, 1, 2, 3), features=FEATURES):
    table = [
        ["pressure", "viscosity", "time", "kind"],
        *([*x, y] for x, y in zip(features[rows].tolist(), NAMES[LABELS[rows]], strict=True)),
    ]
    write(path, csv([row[column] for column in order] for row in table))


def evaluate(flags, ranks=None):
    out = f"score-{len(os.listdir())}"
    run(f"eval --init {WEIGHTS} {flags} --out {out}", ranks).with_status(0)
    summary = read_json(f"{out}/summary.json")
    return summary["test_samples"], pytest.approx(summary["test_loss"], rel=1e-5)


def trained(flags):
    run(f"train {flags} {BRIEFLY}").with_status(0)
    summary = read_json("run/summary.json")
    return summary["test_samples"], summary["test_loss"]


def by_numpy(inputs, labels):
    """The sample count and the loss of the saved mlp."""
    weights, x = read_tensors(WEIGHTS), inputs.reshape(len(inputs), -1)
    for layer in ("fc1", "fc2", "fc3"):
        x = (x if layer == "fc1" else np.maximum(x, 0)) @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
    return len(labels), np.mean(np.log(np.exp(x).sum(1)) - x[np.arange(len(x)), labels])


def keep_metadata(*keys, **more):
    write_tensors(WEIGHTS, read_tensors(WEIGHTS), {key: read_metadata(WEIGHTS)[key] for key in keys} | more)


def test_a_table_is_read_by_its_names_on_the_scale_of_training():
    write_table("train.csv", slice(45))
    trained(f"{MLP} --data train.csv --label-column kind")
    rows = np.r_[45:60:3, 46:60:3]  # Two of the classes, and other means.
    write_table("new.csv", rows, (2, 3, 0, 1))
    inputs = (FEATURES[rows] - FEATURES[:45].mean(0)) / FEATURES[:45].std(0)
    expected = by_numpy(inputs, 2 - LABELS[rows])
    assert (
        evaluate(f"{MLP} --data new.csv", 2)
        == evaluate(f"{MLP} --data new.csv --normalize data --classes 3")
        == expected
    )
    write("bare.csv", "".join(Path("train.csv").read_text().splitlines(True)[1:4]))
    assert evaluate(f"{MLP} --data bare.csv") == by_numpy(
        (FEATURES[:3] - FEATURES[:45].mean(0)) / FEATURES[:45].std(0), [2, 1, 0]
    )

    run(f"eval {MLP} --init {WEIGHTS} --data new.csv --normalize none").refused("another normalisation")
    write("coded.csv", Path("new.csv").read_text().replace("red", "0").replace("green", "1"))
    run(f"eval {MLP} --init {WEIGHTS} --data coded.csv").refused("has a number as its label", "--class-names")
    assert (
        evaluate(f"{MLP} --data coded.csv --class-names {write('codes', '2' + os.linesep + '1' + os.linesep + '0')}")
        == expected
    )
    write_table("less.csv", order=(0, 2, 3))
    for job in ("eval", "train"):
        run(f"{job} {MLP} --init {WEIGHTS} --data less.csv").refused("less.csv", "'viscosity'", WEIGHTS)

    before = read_metadata(WEIGHTS)
    run(f"train {MLP} --init {WEIGHTS} --data new.csv --steps 1 --lr 0 --log-every 1 --out more").with_status(0)
    assert read_json("more/metrics.jsonl")["loss"] == pytest.approx(expected[1], rel=1e-5)
    for key in ("input_columns", "input_normalization", "class_names"):
        assert read_metadata("more/model.safetensors")[key] == before[key]


def test_the_same_fraction_is_held_out_of_the_same_data_alone():
    write_table("all.csv")
    result = trained(f"{MLP} --data all.csv --holdout 0.2")
    write_table("moved.csv", order=(3, 2, 1, 0))
    assert evaluate(f"{MLP} --data all.csv") == evaluate(f"{MLP} --data moved.csv", 2) == result
    write_table("other.csv", features=1.5 * FEATURES)
    assert evaluate(f"{MLP} --data other.csv")[0] == 60
    run(f"eval {MLP} --init {WEIGHTS} --data all.csv --holdout 0.5").refused("trained on")
    whole = run(f"eval {MLP} --init {WEIGHTS} --data all.csv --test-part all.csv").with_status(0)
    assert "training loss" in whole.output and "on 60 samples" in whole.output
    write_table("longer.csv", np.r_[59:0:-1, 0:5])
    run(f"eval {MLP} --init {WEIGHTS} --data longer.csv").refused("differs from", "--test-part")
    assert (
        "48 training and 12 validation" in run(f"train {MLP} --init {WEIGHTS} --data all.csv --steps 1 --lr 0").output
    )


def test_the_splits_that_a_run_named_hold_for_its_data():
    for number in range(3):
        write_table(f"data/part_{number}.csv", slice(20 * number, 20 * number + 20))
    result = trained(f"{MLP} --data data --test-part part_1")
    assert evaluate(f"{MLP} --data data") == result and result[0] == 20


def test_images_get_the_size_crop_channels_and_normalisation_of_training():
    for number in range(12):
        write(f"data/{'val' if number < 4 else 'train'}/{number % 2}/{number}.png", encoded(photo(20, 30, number)))
    result = trained(f"{RESNET} --width 2 --data data --image-size 12 --channels 1 --augment imagenet --normalize data")
    assert evaluate(f"{RESNET} --data data") == evaluate(f"{RESNET} --data data/val") == result


def test_arrays_keep_their_axes_and_their_scale():
    images, labels = samples(shape=(3, 3, 3))
    np.savez("set.npz", x_train=images / 255, y_train=labels, x_test=images[::2] / 255, y_test=labels[::2])
    result = trained(f"{MLP} --data set.npz --axes NCHW")
    assert evaluate(f"{MLP} --data set.npz") == result
    np.savez("bytes.npz", x=images[::2], y=labels[::2])
    run(f"eval {MLP} --init {WEIGHTS} --data bytes.npz").refused("reach about 2", "--values bytes")
    assert evaluate(f"{MLP} --data bytes.npz --values bytes") == result
    write_table("table.csv")
    run(f"eval {MLP} --init {WEIGHTS} --data table.csv").refused(WEIGHTS)


def test_weights_for_16_bits_refuse_8():
    images, labels = samples()
    write_folders("deep", images.astype(np.uint16) * 4, labels)
    write_folders("shallow", images, labels)
    trained(f"{MLP} --data deep")
    assert evaluate(f"{MLP} --data deep") == by_numpy((images - images.mean()) / images.std(), labels)
    run(f"eval {MLP} --init {WEIGHTS} --data shallow").refused("8-bit", "16-bit")


def test_classes_that_are_numbers_or_have_no_names():
    images, labels = samples(24, classes=12)
    np.savez("set.npz", x=images, y=labels)
    write_folders("numbers", images, labels, [str(number) for number in range(12)])
    write_folders("words", images, labels, "zyxwvutsrqpo")
    write("names", "\n".join("zyxwvutsrqpo"))
    trained(f"{MLP} --data set.npz")
    expected = by_numpy(images / 255, labels)
    assert evaluate(f"{MLP} --data numbers") == evaluate(f"{MLP} --data words --class-names names") == expected
    run(f"eval {MLP} --init {WEIGHTS} --data words").refused("--class-names")
    keep_metadata()
    run(f"eval {MLP} --init {WEIGHTS} --data numbers").refused("--class-names")
    assert evaluate(f"{MLP} --data words") == by_numpy(images / 255, 11 - labels)  # As torchvision numbers them.


def test_weights_of_version_1_keep_the_input_that_they_had():
    values = np.random.default_rng(0).integers(0, 9, (12, 70))
    np.savez("set.npz", x_train=values, y_train=LABELS[:12], x_test=values[:6], y_test=LABELS[:6])
    np.savez("new.npz", x=values[:6], y=LABELS[:6])
    trained(f"{MLP} --data set.npz --values bytes")
    keep_metadata("input_geometry", "input_normalization", "classes", "model", ringfuse_format="1")
    expected = by_numpy(values[:6] / 255, LABELS[:6])
    assert evaluate(f"{MLP} --data set.npz") == evaluate(f"{MLP} --data new.npz --values bytes") == expected
    run(f"eval {MLP} --init {WEIGHTS} --data new.npz").refused("255", "--values")


def test_other_programs_weights_get_the_values_as_they_are_or_ask():
    values = np.random.default_rng(0).normal(size=(12, 3)) * [1, 20, 0.01]
    np.savez("set.npz", x=values, y=LABELS[:12])
    trained(f"{MLP} --data set.npz")
    keep_metadata()
    assert evaluate(f"{MLP} --data set.npz") == by_numpy(values, LABELS[:12])
    np.savez("far.npz", x=values + [0, 0, 300], y=LABELS[:12])
    run(f"eval {MLP} --amp fp16 --init {WEIGHTS} --data far.npz").refused("feature 2", "fp16", "--mean")


def test_imagenets_weights_need_their_normalisation_named():
    images, labels = samples(8, (8, 8, 3))
    np.savez("set.npz", x=images, y=labels)
    result = trained(f"{RESNET} --width 2 --data set.npz --classes 1000 --normalize imagenet --test-part set.npz")
    keep_metadata()
    run(f"eval {RESNET} --init {WEIGHTS} --data set.npz").refused("--normalize imagenet")
    assert evaluate(f"{RESNET} --data set.npz --normalize imagenet") == result


@pytest.mark.parametrize(
    "key", ["input_geometry", "input_normalization", "input_axes", "input_columns", "label_place", "holdout"]
)
def test_damaged_metadata_is_refused(key):
    write_table("all.csv")
    trained(f"{MLP} --data all.csv")
    keep_metadata(*read_metadata(WEIGHTS), **{key: "--mean=1,2 --std=0,1" if key == "input_normalization" else "99"})
    run(f"eval {MLP} --init {WEIGHTS} --data all.csv").refused(WEIGHTS, key)


@pytest.mark.parametrize("sizes", ["--width 32 --depth 1", "--width 128 --depth 4"])
def test_a_language_model_keeps_its_length_its_split_and_its_heads(sizes):
    words = ["".join(RANDOM.choice(list("abcdefgh"), 5)) for _ in range(5)]
    write("text", " ".join(RANDOM.choice(words, 900)))
    recipe = "--seq-len 12 --holdout 0.05 --steps 80 --global-batch 6 --no-checkpoints"
    run(f"train {GPT} {sizes} --heads 2 --data text {recipe} --out run").with_status(0)
    result = tuple(read_json("run/summary.json")[key] for key in ("test_samples", "test_loss"))
    assert evaluate(f"{GPT} --data text") == result

    keep_metadata(format="pt")
    eval_flags = f"{GPT} --data text --seq-len 12 --holdout 0.05"
    run(f"eval {eval_flags} --init {WEIGHTS}").refused("--heads")
    assert evaluate(f"{eval_flags} --heads 2") == result
    write("run/config.json", json.dumps({"n_embd": int(sizes.split()[1]), "n_head": 2}))
    assert evaluate(eval_flags) == result
    write(
        "run/config.json",
        json.dumps(read_json("run/config.json") | {"layer_norm_epsilon": 1e-5, "activation_function": "relu"}),
    )
    run(f"eval {eval_flags} --init {WEIGHTS}").refused("config.json", "activation_function", "relu")


def test_a_resumed_run_follows_its_checkpoint_and_other_flags_make_another_run():
    write_table("all.csv")
    job = f"train {MLP} --data all.csv --global-batch 8 --schedule constant --warmup-steps 0 --lr 0.01"
    run(f"{job} --steps 4 --out whole").with_status(0)
    run(f"{job} --steps 2 --out run").with_status(0)
    run(f"{job} --steps 4 --out run --normalize none").refused("another run", "normalisation")
    write_table("all.csv", order=(2, 0, 1, 3))
    assert "resuming" in run(f"{job} --steps 4 --out run").with_status(0).output
    assert Path(WEIGHTS).read_bytes() == Path("whole/model.safetensors").read_bytes()


@pytest.mark.parametrize("first", ["--holdout 0.2", ""])
def test_training_from_weights_never_validates_on_their_samples(ringfuse, first):
    write_table("old.csv", slice(10, 50))
    write_table("grown.csv", slice(50))
    write_table("fresh.csv", slice(50, 60))
    weights = ringfuse.read("old.csv", first).as_weights()
    for flags in ["--holdout 0.2", ""] if first else ["--holdout 0.2"]:
        ringfuse.refuses("was trained on", "--test-part none", data="grown.csv", flags=f"{weights} {flags}")
    ringfuse.refuses("Leave --holdout out", data="old.csv", flags=f"{weights} --holdout 0.3")
    assert ringfuse.read("grown.csv", f"{weights} --test-part none").held_out is None
    assert len(ringfuse.read("grown.csv", f"{weights} --test-part fresh.csv").held_out.labels) == 10
    assert len(ringfuse.read("fresh.csv", f"{weights} --holdout 0.2").held_out.labels) == 2
    assert any("nothing is validated" in each for each in ringfuse.read("fresh.csv", weights).warnings) == bool(first)


def test_tokens_may_grow_at_their_end_but_not_shrink(ringfuse):
    text = np.random.default_rng(0).integers(97, 123, 6000, np.uint8).tobytes()
    flags = "--model gpt-tiny --seq-len 10"
    weights = ringfuse.read(write("old.txt", text[:5000]), flags).as_weights()
    assert len(ringfuse.read(write("grown.txt", text), f"{flags} {weights}").held_out.labels) == 59
    ringfuse.refuses("was trained on", data=write("cut.txt", text[:4000]), flags=f"{flags} {weights}")

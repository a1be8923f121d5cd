"""Which files are trained on, and which are held out."""

import os

import numpy as np
import pytest
from files import csv, npy, rows, samples, shard, write, write_folders, write_idx

IMAGES, LABELS = samples(40)
OTHERS = samples(6, seed=1)


def write_table(name, images=IMAGES, labels=LABELS):
    write(name, csv(rows(images, labels)))


@pytest.mark.parametrize(
    "training, held_out",
    [
        ("train.csv", "test.csv"),
        ("mnist_TRAIN.csv", "mnist_Valid.csv"),
        ("trainSet.tsv", "validation.tsv"),
        ("Training/part.csv", "VAL/part.csv"),
        ("unpacked/archive/train.csv", "unpacked/archive/t10k.csv"),
        ("contest_train.csv", "contest_test.csv"),
    ],
)
def test_parts_are_found_by_name(ringfuse, training, held_out):
    write_table(training)
    write_table(held_out, *OTHERS)
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS) and found.held_out.holds(*OTHERS)
    assert found.notes[:2] == [f"training on {training}", f"scoring on {held_out}"]
    assert ringfuse.read(job="eval").held_out.holds(*OTHERS)


def test_validation_is_preferred_and_flags_choose(ringfuse):
    write_table("train.csv")
    write_table("val.csv", *OTHERS)
    write_table("test.csv", IMAGES[:3], LABELS[:3])
    assert ringfuse.read().held_out.holds(*OTHERS)
    assert ringfuse.read(flags="--test-part TEST").held_out.holds(IMAGES[:3], LABELS[:3])
    assert ringfuse.read(flags="--test-part none").held_out is None
    found = ringfuse.read(flags="--train-part val.csv")
    assert found.training.holds(*OTHERS) and found.held_out.holds(IMAGES[:3], LABELS[:3])
    ringfuse.refuses("--test-part dev", "val.csv", flags="--test-part dev")


def test_parts_may_differ_in_format(ringfuse):
    write_idx(".", "train", IMAGES, LABELS)
    write("val.tar", shard(*OTHERS))
    assert ringfuse.read().held_out.holds(*OTHERS)


def test_two_candidates_are_not_guessed_between(ringfuse):
    write_table("digits_train.csv")
    write_table("letters_train.csv", *OTHERS)
    ringfuse.refuses("digits_train.csv", "letters_train.csv", "--train-part")
    assert ringfuse.read(flags="--train-part letters").training.holds(*OTHERS)


def test_numbered_files_follow_each_other(ringfuse):
    for number in range(10):
        write(f"x_train_{number + 1}.npy", npy(IMAGES[4 * number : 4 * number + 4]))
        write(f"y_train_{number + 1}.npy", npy(LABELS[4 * number : 4 * number + 4]))
    assert ringfuse.read().training.holds(IMAGES, LABELS)
    os.remove("y_train_3.npy")
    ringfuse.refuses("10 arrays of images", "9 of labels")


def test_a_class_may_be_called_train(ringfuse):
    write_folders(".", IMAGES, LABELS, ["bus", "car", "train"])
    found = ringfuse.read()
    assert found.class_names == ["bus", "car", "train"] and found.training.holds(IMAGES, LABELS)


def test_a_fraction_is_held_out_whatever_the_seed_and_the_format(ringfuse):
    write_table("table/all.csv")
    write_folders("folders", IMAGES, LABELS)
    found = ringfuse.read("table", "--holdout 0.25")
    both = [found.training, found.held_out]
    assert [len(part.labels) for part in both] == [30, 10] and set(found.held_out.labels) == {0, 1, 2}
    pairs = [(image.tobytes(), label) for part in both for image, label in zip(part.pixels, part.labels, strict=True)]
    assert sorted(pairs) == sorted(zip(map(np.ndarray.tobytes, IMAGES.astype(int)), LABELS, strict=True))
    for again in (
        ringfuse.read("folders", "--holdout 0.25 --seed 5"),
        ringfuse.read("table", "--holdout 0.25", job="eval"),
    ):
        np.testing.assert_array_equal(again.held_out.inputs, found.held_out.inputs)


def test_what_is_missing_is_named(ringfuse):
    ringfuse.refuses("holds no data", "WebDataset")
    ringfuse.refuses("absent", "No such file", data="absent")
    ringfuse.refuses("no file matches", data="*.tar")
    write_table("test.csv")
    ringfuse.refuses("test.csv", "no training part", "--train-part")
    os.rename("test.csv", "train.csv")
    ringfuse.refuses("no held-out part", "--test-part", job="eval")
    ringfuse.refuses("holds no tokens", flags="--model gpt2 --seq-len 4")
    write("val.csv", "")
    ringfuse.refuses("val.csv", "--test-part none")

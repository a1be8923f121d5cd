"""Which class a label stands for."""

import numpy as np
import pytest
from files import csv, samples, shard, write, write_folders


def write_labels(labels, name="label", file="train.csv"):
    write(file, csv([["a", name], *([row % 7 / 2, label] for row, label in enumerate(labels))]))


@pytest.mark.parametrize("odd", ["vin rose\u0301", "vin  ros\u00e9", "vin\u00a0ros\u00e9\u00a0", "\u200bvin ros\u00e9"])
def test_spellings_that_look_the_same_are_one_class(ringfuse, odd):
    write_labels(["vin ros\u00e9", odd, "white"])
    found = ringfuse.read()
    first, second, white = found.training.labels
    assert found.classes == 2 and first == second != white


@pytest.mark.parametrize("odd", ["VIN ROS\u00c9", "vinros\u00e9"])
def test_other_spellings_are_the_users_to_judge(ringfuse, odd):
    write_labels(["vin ros\u00e9", odd, "white"])
    ringfuse.refuses("row 2", "row 3", odd, "--class-names")
    write("one", "\ufeffwhite\nvin ros\u00e9\n")
    write("two", f"white\nvin ros\u00e9\n{odd}")
    assert list(ringfuse.read(flags="--class-names one").training.labels) == [1, 1, 0]
    assert list(ringfuse.read(flags="--class-names two").training.labels) == [1, 2, 0]
    write("none", "white\nwhite\n")
    ringfuse.refuses("line 2", flags="--class-names none")


def test_the_held_out_split_may_spell_its_classes_otherwise(ringfuse):
    write_labels(["cat", "dog"])
    write_labels(["Dog", "CAT"], file="test.csv")
    assert list(ringfuse.read().held_out.labels) == [1, 0]


def test_a_missing_label_is_not_a_class(ringfuse):
    write_labels(["cat", "none", "NA", "dog"])
    ringfuse.refuses("row 4", "'NA'", "missing")


@pytest.mark.parametrize("first", [0, 1])
def test_folders_that_are_named_by_number_go_with_numbered_labels(ringfuse, first):
    images, labels = samples(12, classes=12)
    write_folders("train", images, labels, [str(first + number) for number in range(12)])
    write("val.tar", shard(images, first + labels))
    found = ringfuse.read()
    assert found.classes == 12 and sorted(found.training.pixels.tolist()) == sorted(found.held_out.pixels.tolist())
    order = [images.tolist().index(image.tolist()) for image in found.training.pixels[..., 0]]
    assert list(found.training.labels) == order and found.held_out.holds(images, labels)


@pytest.mark.parametrize(
    "name, labels",
    [
        ("target", np.arange(250, 901)),
        ("label", np.arange(18, 40)),
        ("target", np.arange(2000) % 101),
        ("label", np.arange(300)),
    ],
)
def test_a_measurement_is_not_taken_for_classes(ringfuse, name, labels):
    write_labels(labels, name)
    ringfuse.refuses("measurement", f"--classes {labels.max() + 1}")
    assert ringfuse.read(flags=f"--classes {labels.max() + 1}").classes == labels.max() + 1


def test_many_classes_that_are_called_so(ringfuse):
    write_labels(np.arange(2000) % 101, "class")
    assert ringfuse.read().classes == 101


def test_a_measurement_of_images_is_not_taken_for_classes(ringfuse):
    np.savez("set.npz", x=samples(300)[0], y=np.arange(300) % 200)
    ringfuse.refuses("measurement", "--classes 200")

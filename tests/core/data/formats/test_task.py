"""Whether labels are classes or targets."""

import numpy as np
import pytest
from files import csv, write

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(90, 2))
CLASSES = np.arange(90) % 3
FRACTIONS = RANDOM.normal(size=90)
KELVIN = RANDOM.integers(250, 900, 90)
STRAY = np.where(np.arange(90) == 40, 2.5, CLASSES)


def table(name, labels):
    write("t.csv", csv([["depth", "width", name], *zip(*INPUTS.T, labels, strict=True)]))


@pytest.mark.parametrize(
    ("name", "labels", "flags", "classes"),
    [
        ("target", FRACTIONS, "", 0),
        ("price", FRACTIONS, "--targets price", 0),
        ("price", FRACTIONS, "--label-column last", 0),
        ("flux", 1e20 * FRACTIONS, "--targets last", 0),
        ("target", KELVIN, "--task regression", 0),
        ("target", CLASSES, "", 3),
        ("kind", CLASSES, "--targets kind --task classification", 3),
        ("kind", CLASSES, "--targets kind --classes 5", 5),
        ("kind", CLASSES, "--inputs width,depth", 3),
        ("kind", np.array(["sand", "clay", "silt"])[CLASSES], "--targets kind", 3),
        ("kind", CLASSES > 0, "--targets kind", 2),
        ("target", np.arange(90) % 45, "--task classification", 45),
    ],
)
def test_the_task_of_a_table(ringfuse, name, labels, flags, classes):
    table(name, labels)
    found = ringfuse.read(flags=flags)
    assert (found.classes, found.metadata.get("target_names")) == (classes, None if classes else name)


@pytest.mark.parametrize(
    ("name", "labels", "flags", "message"),
    [
        ("target", KELVIN, "", "--task regression"),
        ("kind", CLASSES, "--targets kind", "Pass --task classification or regression"),
        ("kind", STRAY, "--targets kind", "Pass --task classification or regression"),
        ("label", STRAY, "", "row 42 has the label 2.5"),
        ("label", CLASSES / 2, "", "has the label 0.5"),
        ("class", FRACTIONS, "", "--targets"),
        ("price", FRACTIONS, "", "--targets"),
        ("price", FRACTIONS, "--task regression", "--targets"),
        ("price", FRACTIONS, "--inputs depth,width", "was taken for its classes"),
    ],
)
def test_a_table_that_could_be_either_is_refused(ringfuse, name, labels, flags, message):
    table(name, labels)
    ringfuse.refuses(message, flags=flags)


def test_one_hot_rows_are_targets_only_on_request(ringfuse):
    hot = np.eye(3)[CLASSES]
    np.savez("hot.npz", x=INPUTS, y=hot)
    write("hot.csv", csv([["depth", "width", "a", "b", "c"], *np.c_[INPUTS, hot]]))
    hot[7] = [0.5, 0.5, 0]
    np.savez("stray.npz", x=INPUTS, y=hot)
    assert ringfuse.read("hot.npz").classes == 3
    ringfuse.refuses("sample 7 is not one-hot", "--task regression", data="stray.npz")
    ringfuse.refuses("one-hot", "--task regression", data="hot.csv", flags="--targets a,b,c")
    assert ringfuse.read("stray.npz", "--task regression").training.labels.shape == (90, 3)


def test_a_classifier_keeps_its_task(ringfuse):
    table("target", CLASSES)
    weights = ringfuse.read("t.csv").as_weights()
    ringfuse.refuses("was trained for classification", data="t.csv", flags=f"{weights} --task regression")
    table("target", FRACTIONS)
    ringfuse.refuses("has the label", data="t.csv", flags=weights, job="eval")


@pytest.mark.parametrize("numbers", [[2007, 2008, 2009], [4, 5, 8], [0, 10, 100]])
def test_stated_classes_need_not_count_from_zero(ringfuse, numbers):
    table("target", np.array(numbers)[CLASSES])
    found = ringfuse.read("t.csv", "--task classification")
    assert (found.class_names, list(found.training.labels)) == ([str(number) for number in numbers], list(CLASSES))
    table("target", np.array(numbers)[np.maximum(CLASSES, 1)])
    assert list(ringfuse.read("t.csv", found.as_weights(), job="eval").held_out.labels) == list(np.maximum(CLASSES, 1))


def test_a_stray_label_is_no_stated_class(ringfuse):
    table("target", np.where(STRAY == 2.5, 255, CLASSES))
    ringfuse.refuses("row 42 has the label 255", flags="--task classification")

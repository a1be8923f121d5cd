"""No value changes in silence, and none is lost on its way to fp16."""

import numpy as np
import pytest
from files import csv, write

LABELS = np.arange(40) % 2


def write_features(kind, values):
    if kind == "npz":
        np.savez("set.npz", x=values, y=LABELS[: len(values)])
        return "set.npz"
    names = [f"f{column}" for column in range(values.shape[1])]
    return write(
        "set.csv", csv([[*names, "label"], *([*row, y] for row, y in zip(values.tolist(), LABELS, strict=False))])
    )


@pytest.mark.parametrize("kind", ["npz", "csv"])
@pytest.mark.parametrize("count", [10, 64, 70, 100])
def test_small_counts_are_not_divided(ringfuse, kind, count):
    values = np.random.default_rng(0).integers(0, 4, (40, count), np.uint8)
    np.testing.assert_array_equal(ringfuse.read(write_features(kind, values)).training.inputs[:, 0, 0], values)


@pytest.mark.parametrize("seed", range(12))
def test_any_scale_is_brought_into_range_before_it_is_narrowed(ringfuse, seed):
    random = np.random.default_rng(seed)
    count = random.choice([3, 64])
    scales = 10.0 ** random.integers(-60, 60, count)
    normal = random.normal(size=(40, count))
    values = scales * (normal + random.choice([0, 1e9], count))
    read = ringfuse.read(write_features(["npz", "csv"][seed % 2], values)).training.inputs[:, 0, 0]
    np.testing.assert_allclose(read, (normal - normal.mean(0)) / normal.std(0), atol=1e-5)


def test_a_field_far_from_zero_keeps_its_detail_and_is_padded_with_its_mean(ringfuse):
    detail = np.random.default_rng(0).normal(size=(40, 6, 6, 2))
    np.savez("set.npz", x=detail * [1, 1e-9] + [1e9, 0], y=LABELS)
    expected = (detail - detail.mean((0, 1, 2))) / detail.std((0, 1, 2))
    np.testing.assert_allclose(ringfuse.read().training.inputs, expected, atol=1e-5)
    assert abs(ringfuse.read(flags="--augment crop").training.inputs).max() <= abs(expected).max() + 1e-5


@pytest.mark.parametrize("stray", [-9999, 99999, 1e20])
def test_an_outlier_does_not_squeeze_the_others(ringfuse, stray):
    values = np.random.default_rng(0).random((500, 2))
    values[[77, 300], 1] = stray
    np.savez("set.npz", x=values, y=np.arange(500) % 2)
    ringfuse.refuses("sample 77", f"{stray:g}", "feature 1", "--normalize data")
    assert abs(ringfuse.read(flags="--normalize data").training.inputs).max() > 15


def test_a_rare_feature_stays_within_reach(ringfuse):
    values = np.zeros((5000, 2))
    values[778] = 500
    np.savez("set.npz", x=values, y=np.arange(5000) % 2)
    assert 31 < ringfuse.read().training.inputs.max() <= 32


def test_splits_must_have_one_scale_as_features_too(ringfuse):
    values = np.random.default_rng(0).random((40, 30))
    for training, held_out in [(values, 255 * values), (255 * values, values)]:
        np.savez("set.npz", x_train=training, y_train=LABELS, x_test=held_out, y_test=LABELS)
        ringfuse.refuses("x_test", "x_train", "Scale both")


def test_values_that_are_left_as_they_are_must_not_vanish(ringfuse):
    data = write_features("npz", 1e-9 * np.random.default_rng(0).random((40, 2)))
    ringfuse.refuses("feature 0", "fp16", data=data, flags="--values plain")


def test_a_value_beyond_the_type_is_named(ringfuse):
    write("train.csv", "a,depth,label\n1,2,0\n3,4,1\n")
    write("test.csv", "a,depth,label\n1,2,0\n3,99999,1\n3,4,1\n")
    ringfuse.refuses("test.csv: row 3", "99999", "'depth'", "fp16")
    assert ringfuse.read(flags="--amp bf16").held_out.inputs.max() == 99999

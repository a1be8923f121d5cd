"""Regression targets from tables and arrays, against NumPy."""

import gzip

import numpy as np
import pytest
from files import csv, idx, samples, write, write_folders


def wells(count=60, seed=0):
    random = np.random.default_rng(seed)
    pressure, viscosity = random.uniform(1e5, 5e6, count), random.uniform(1e-5, 5e-5, count)
    flow, heat = 1e-20 * pressure / viscosity, 300 + 40 * np.sin(pressure / 1e6)
    return {"flow": flow, "pressure": pressure, "viscosity": viscosity, "heat": heat}


def save(path, columns, order=None, header=True):
    order = order or list(columns)
    write(path, csv([order] * header + list(zip(*map(columns.get, order), strict=True))))


def stacked(columns, *names):
    return np.column_stack([columns[name] for name in names])


def scale_of(found):
    return [np.array(found.metadata[key].split(","), float) for key in ("target_mean", "target_std")]


def standardized(values, like=None):
    like = values if like is None else like
    return (values - np.nanmean(like, 0)) / np.nanstd(like, 0)


def assert_close(found, wanted):
    np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=1e-6, atol=1e-6)


def test_inputs_and_targets_are_standardised_in_the_order_of_the_flags(ringfuse):
    columns = wells() | {"depth in m": np.linspace(0, 1, 60), "spare": np.ones(60)}
    save("wells.csv", columns)
    found = ringfuse.read(flags="--targets heat,flow --inputs 'viscosity, depth in m,2' --amp fp16")
    assert (found.classes, found.metadata["task"], found.metadata["target_names"]) == (0, "regression", "heat,flow")
    assert_close(found.training.labels, standardized(stacked(columns, "heat", "flow")))
    assert_close(found.training.inputs, standardized(stacked(columns, "viscosity", "depth in m", "pressure")))
    assert "left out: column 6 ('spare')" in found.notes[0]
    assert found.training.missing == []


def test_any_magnitude_and_offset_keeps_its_digits(ringfuse):
    noise = np.random.default_rng(1).normal(size=(50, 5))
    targets = np.c_[noise * [1e-20, 1e20, 1e-3, 1e-150, 1] + [0, 0, 1.7e9, 0, 0], np.full(50, 7.5), np.zeros(50)]
    np.savez("all.npz", x=noise, y=targets)
    found = ringfuse.read()
    mean, deviation = scale_of(found)
    np.testing.assert_allclose(deviation[:5], targets[:, :5].std(0), rtol=1e-3)
    np.testing.assert_allclose(found.training.labels[:, :5], standardized(noise), atol=2e-3)
    np.testing.assert_array_equal(found.training.labels, ((targets - mean) / deviation).astype(np.float32))
    assert (mean[5:].tolist(), deviation[5:].tolist()) == ([7.5, 0], [1, 1])
    assert "'y5' is 7.5 in all" in found.warnings[0]


def test_missing_targets_are_counted_and_left_out_of_the_statistics(ringfuse):
    write("t.csv", "x,a,b\n1,,\n2,1.5,NA\n3,nan,4\n4,2.5,6\n5,-nan,?\n6,5,2\n")
    found = ringfuse.read(flags="--targets a,b")
    wanted = np.array([[np.nan, np.nan], [1.5, np.nan], [np.nan, 4], [2.5, 6], [np.nan, np.nan], [5, 2]])
    assert_close(found.training.labels, standardized(wanted))
    assert found.training.missing == [2, 1, 1, 0, 2, 0]


def test_statistics_are_of_the_training_samples_on_any_rank_count(ringfuse):
    targets = np.random.default_rng(2).normal(5, 3, (40, 3))
    targets[::7, 1] = np.nan
    for part in (0, 1):
        np.save(f"x_train_{part}.npy", np.arange(40.0)[20 * part :][:20])
        np.save(f"y_train_{part}.npy", targets[20 * part :][:20])
    alone = ringfuse.read(flags="--holdout 0.25 --normalize none")
    trained = targets[alone.training.inputs.ravel().astype(int)]
    shared = ringfuse.read(flags="--holdout 0.25 --normalize none", ranks=3)
    assert (shared.metadata, shared.training.fingerprint) == (alone.metadata, alone.training.fingerprint)
    for split in (alone.training, alone.held_out, shared.training, shared.held_out):
        assert_close(split.labels, standardized(targets[split.inputs.ravel().astype(int)], trained))
    assert alone.training.missing == np.isnan(alone.training.labels).sum(1).tolist()
    again = ringfuse.read(flags=alone.as_weights(), job="eval")
    np.testing.assert_array_equal(again.held_out.labels, alone.held_out.labels)


@pytest.mark.parametrize(("dtype", "order", "count"), [("<f2", "C", 1), (">f4", "F", 3), ("<i2", "C", 3000)])
def test_images_have_targets_of_any_type(ringfuse, dtype, order, count):
    images, _ = samples()
    targets = np.random.default_rng(3).normal(0, 100, (12, count)).astype(dtype, order=order)
    if count == 1:
        np.savez_compressed("all.npz", images=images, targets=targets)
    else:
        np.savez("all.npz", images=images, y=targets)
    found = ringfuse.read("all.npz")
    np.testing.assert_array_equal(found.training.pixels[..., 0], images)
    assert_close(found.training.labels, standardized(targets.astype(float)))
    assert found.metadata["target_names"].split(",")[-1] == ("targets" if count == 1 else f"y{count - 1}")


def test_the_fingerprint_covers_the_targets_in_any_format(ringfuse):
    columns = wells()
    inputs, targets = stacked(columns, "pressure", "viscosity"), stacked(columns, "flow", "heat")
    save("wells.csv", columns)
    write("idx/x-idx2-ubyte", idx(inputs, "f8"))
    write("idx/y-idx2-ubyte.gz", gzip.compress(idx(targets, "f8")))
    first = ringfuse.read("wells.csv", "--targets flow,heat").training.fingerprint
    assert ringfuse.read("idx").training.fingerprint == first
    targets[33, 1] += 1e-9
    np.savez("edited.npz", x=inputs, y=targets)
    assert ringfuse.read("edited.npz").training.fingerprint != first


def test_later_data_is_matched_by_name_and_not_measured_again(ringfuse):
    known, new = wells(), wells(9, seed=1)
    save("known.csv", known)
    save("new.csv", new | {"other": np.ones(9)}, ["heat", "viscosity", "other", "flow", "pressure"])
    save("bare.csv", new, header=False)
    np.savez("new.npz", x=stacked(new, "pressure", "viscosity"), y=stacked(new, "heat", "flow"))
    trained = ringfuse.read("known.csv", "--targets flow,heat")
    weights = trained.as_weights()
    for data, flags, job in [
        ("new.csv", "", "eval"),
        ("new.csv", "--targets 1,4", "train"),
        ("bare.csv", "", "eval"),
        ("new.npz", "--targets heat,flow", "eval"),
    ]:
        found = ringfuse.read(data, f"{weights} {flags}", job=job)
        split = found.training or found.held_out
        for values, names in [(split.labels, ("flow", "heat")), (split.inputs, ("pressure", "viscosity"))]:
            assert_close(values, standardized(stacked(new, *names), stacked(known, *names)))
        for key in ("target_names", "target_mean", "target_std"):
            assert found.metadata[key] == trained.metadata[key]

    save("one.csv", new, ["flow", "pressure", "viscosity"])
    save("none.csv", new, ["pressure", "viscosity"])
    write_folders("photos", *samples())
    for data, flags, message in [
        ("one.csv", "", "has no column 'heat', but that is a target"),
        ("none.csv", "", "has no values of the target 'flow'"),
        ("new.csv", "--targets other,heat", "--targets gives other columns"),
        ("new.csv", "--inputs pressure", "--inputs gives other columns"),
        ("new.csv", "--task classification", "was trained for regression"),
        ("new.npz", "--targets a,flow", "predicts 'heat', which --targets lacks"),
        ("photos", "", "needs targets"),
    ]:
        ringfuse.refuses(message, data=data, flags=f"{weights} {flags}", job="eval")


def test_another_programs_outputs_are_in_the_datas_units(ringfuse):
    inputs, targets = np.random.default_rng(4).normal(size=(2, 30, 2))
    np.savez("all.npz", x=inputs, y=50 * targets)
    write("two.json", '{"outputs": "2"}')
    write("three.json", '{"outputs": "3"}')
    assert_close(ringfuse.read("all.npz", "--init two.json", job="eval").held_out.labels, 50 * targets)
    ringfuse.refuses("has 2 targets", "predicts 3", data="all.npz", flags="--init three.json", job="eval")
    np.savez("all.npz", x=inputs, y=1e6 * targets)
    ringfuse.refuses("out of reach", "--new-classifier", data="all.npz", flags="--init two.json --amp fp16")


def test_an_unlabelled_test_table_is_passed_over_with_a_warning(ringfuse):
    save("train.csv", wells())
    save("test.csv", wells(5) | {"flow": [""] * 5, "heat": ["NA"] * 5})
    found = ringfuse.read(flags="--targets flow,heat")
    assert found.held_out is None
    assert "test.csv has no labels" in found.warnings[0]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("heat", "inf", "row 9 has 'inf' in column 4 ('heat')"),
        ("heat", "hot", "row 9 has 'hot' in column 4 ('heat')"),
        ("heat", "-9999", "row 9 has the value -9999 as the target 'heat'"),
        ("flow", "-1", "row 9 has the value -1 as the target 'flow'"),
        ("viscosity", "", "row 9 has nothing in column 3 ('viscosity')"),
        ("viscosity", "NaN", "row 9 has 'NaN' in column 3 ('viscosity')"),
    ],
)
def test_a_bad_cell_is_named(ringfuse, column, cell, message):
    columns = wells()
    columns[column] = [cell if row == 7 else value for row, value in enumerate(columns[column])]
    save("wells.csv", columns)
    ringfuse.refuses(message, flags="--targets flow,heat")
    if cell.startswith("-"):
        assert ringfuse.read(flags="--targets flow,heat --normalize data").training.labels.min() < -7


def test_bad_arrays_and_flags_are_refused(ringfuse):
    inputs, targets = np.random.default_rng(5).normal(size=(2, 30, 3))
    np.savez("good.npz", x=inputs, y=targets)
    np.savez("input.npz", x=np.where(inputs == inputs[4, 2], np.nan, inputs), y=targets)
    np.savez("target.npz", x=inputs, y=np.where(targets == targets[5, 1], np.inf, targets))
    np.savez("empty.npz", x=inputs, y=targets * [1, 1, np.nan])
    save("wells.csv", wells())
    for data, flags, message in [
        ("input.npz", "", "x: sample 4 holds NaN or infinity in column 2"),
        ("target.npz", "", "y: sample 5 has infinity in column 1"),
        ("empty.npz", "", "'y2' has no value"),
        ("good.npz", "--targets a,b", "has 3 columns, but --targets names 2"),
        ("good.npz", "--inputs a", "--inputs has no effect"),
        ("wells.csv", "--targets flow,hat", "has no column 'hat'"),
        ("wells.csv", "--targets flow,1", "twice"),
        ("wells.csv", "--targets flow --inputs flow,heat", "cannot be predicted too"),
        ("wells.csv", "--targets flow,heat --task classification", "classification has one label"),
    ]:
        ringfuse.refuses(message, data=data, flags=flags)

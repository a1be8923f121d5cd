"""Columns that are matched to the inputs by their position."""

import numpy as np
import pytest
from files import csv, write

ROWS = np.random.default_rng(0).normal([50, 1.5, 26, 150], [10, 0.5, 4, 70], (40, 4))
NAMES = ["age", "dose", "bmi", "y"]
SCALED = (ROWS - ROWS.mean(0)) / ROWS.std(0)


def trained_on(ringfuse, flags="", columns=(0, 1, 2, 3)):
    write("known.csv", csv([[NAMES[column] for column in columns], *ROWS[:, columns]]))
    return ringfuse.read("known.csv", f"--targets y {flags}").as_weights()


def inputs_of(ringfuse, data, flags, job="predict"):
    return pytest.approx(ringfuse.read(data, flags, job=job).held_out.inputs[:, 0, 0], abs=1e-5)


def test_reordered_inputs_need_their_numbers_in_a_table_and_an_array(ringfuse):
    weights = trained_on(ringfuse, "--inputs bmi,age,dose")
    for order, numbers in [([0, 1, 2], "3,1,2"), ([2, 0, 1], "1,2,3")]:
        write("new.csv", csv(ROWS[:, order]))
        np.savez("new.npz", x=ROWS[:, order], y=ROWS[:, 3])
        for data, job in [("new.csv", "predict"), ("new.npz", "predict"), ("new.npz", "eval")]:
            ringfuse.refuses(f"--inputs {numbers} if", data=data, flags=weights, job=job)
            assert SCALED[:, [2, 0, 1]] == inputs_of(ringfuse, data, f"{weights} --inputs {numbers}", job)
    ringfuse.refuses("from 1 to 3", data="new.npz", flags=f"{weights} --inputs 1,2,4", job="predict")


def test_an_id_is_not_taken_for_an_input(ringfuse):
    weights = trained_on(ringfuse)
    write("new.csv", csv(np.c_[[7, 52, 31], ROWS[:3, :3]]))
    ringfuse.refuses("column 2", "'dose'", "--ignore-columns 1", data="new.csv", flags=weights, job="predict")
    for flags in ("--ignore-columns 1", "--inputs 2,3,4"):
        assert SCALED[:3, :3] == inputs_of(ringfuse, "new.csv", f"{weights} {flags}")
    weights = trained_on(ringfuse, columns=(0, 2, 3))
    write("new.csv", csv(np.c_[[1, 2, 3], ROWS[:3, [0, 2]]]))
    ringfuse.refuses("counts up", "--values plain", data="new.csv", flags=weights, job="predict")
    counted = (np.c_[[1, 2, 3], ROWS[:3, 0]] - ROWS[:, [0, 2]].mean(0)) / ROWS[:, [0, 2]].std(0)
    assert counted == inputs_of(ringfuse, "new.csv", f"{weights} --values plain")


def test_a_comma_beside_one_input_needs_its_meaning(ringfuse):
    weights = trained_on(ringfuse, columns=(0, 3))
    write("new.csv", "42,5\n54,25\n")
    ringfuse.refuses("--decimal comma", data="new.csv", flags=weights, job="predict")
    for mark, ages in [("comma", [[42.5], [54.25]]), ("point", [[42], [54]])]:
        scaled = (np.array(ages) - ROWS[:, 0].mean()) / ROWS[:, 0].std()
        assert scaled == inputs_of(ringfuse, "new.csv", f"{weights} --decimal {mark}")
    ringfuse.refuses("semicolons", data="new.csv", flags=f"{weights} --decimal comma", job="eval")


def test_weights_from_an_array_say_that_they_know_no_names(ringfuse):
    np.savez("known.npz", x=ROWS[:, :3], y=ROWS[:, 3])
    weights = ringfuse.read("known.npz").as_weights()
    write("new.csv", csv([NAMES, *ROWS]))
    assert "no names for its inputs" in ringfuse.read("new.csv", weights, job="predict").warnings[0]
    write("new.csv", csv([["dose", "age", "bmi", "y"], *ROWS[:, [1, 0, 2, 3]]]))
    for job in ("predict", "eval"):
        ringfuse.refuses("by position", "('age')", "--inputs", data="new.csv", flags=weights, job=job)
        assert SCALED[:, :3] == inputs_of(ringfuse, "new.csv", f"{weights} --inputs age,dose,bmi", job)

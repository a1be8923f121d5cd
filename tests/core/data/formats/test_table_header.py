"""Which rows at the top of a table are samples, and which of its names are the inputs."""

import numpy as np
import pytest
from files import csv, write

ROWS = np.random.default_rng(0).uniform(1, 2, (20, 3))
BODY = "Bob,1.25,1.5\nCy,1.75,1.125\n"


@pytest.fixture
def weights(ringfuse):
    write("known.csv", csv([["T", "t", "y"], *ROWS]))
    return ringfuse.read("known.csv", "--targets y").as_weights()


def predict(ringfuse, flags, data="new.csv"):
    """The inputs in the file's units, and the log."""
    found = ringfuse.read(data, flags, job="predict")
    inputs = found.held_out.inputs[:, 0, 0] * ROWS[:, :2].std(0) + ROWS[:, :2].mean(0)
    return inputs.round(4).tolist(), " ".join(found.notes)


def test_a_first_row_without_values_is_refused_as_a_later_one(ringfuse, weights):
    np.savez("known.npz", x=ROWS[:, :2], y=ROWS[:, 2])
    nameless = ringfuse.read("known.npz").as_weights("nameless.json")
    for row in ["Ann,,", "Ann,unknown,", "Ann,NA,NA", "n.d.,n.d.,n.d.", "Ann,<0.5,", ",,", "Ann,M,M", "Ann,oops,lost"]:
        write("new.csv", f"name,T,t\n{row}\n{row}\n{BODY}")
        for flags in (weights, f"{nameless} --inputs T,t"):
            ringfuse.refuses("row 2 has", "in column 2 ('T')", data="new.csv", flags=flags, job="predict")
    for top in ["Ann,,", "Ann,NA,NA", "n.d.,n.d.,n.d.", ",,"]:
        write("new.csv", f"{top}\n{BODY}")
        ringfuse.refuses("row 1 has", data="new.csv", flags=f"{weights} --inputs 2,3", job="predict")


@pytest.mark.parametrize(
    "row", ["gull,Skye,,", "tern,Mull,NA,NA", "tern,Mull,n.d.,n.d.", "gull,Mull,lost,lost", "gull,,,"]
)
def test_training_drops_no_first_row(ringfuse, row):
    write("train.csv", f"kind,island,a,b\n{row}\ngull,Skye,1.5,2\nauk,Skye,2.5,3\n")
    ringfuse.refuses("row 2 has", "column 3 ('a')", "out of --inputs", flags="--label-column kind --inputs a,b")


def test_what_a_prediction_skips_is_said(ringfuse, weights):
    write("new.csv", f"Run 3,,\n,,\nname,T,t\n,°C,m/s\n{BODY}name,T,t\n{BODY},,\n")
    inputs, notes = predict(ringfuse, weights)
    assert inputs == [[1.25, 1.5], [1.75, 1.125]] * 2
    assert "units: row 4 of new.csv" in notes and "header: 1" in notes and "empty cells from row 10" in notes


def test_a_pattern_gives_every_row_of_every_file(ringfuse, weights):
    for number, name in enumerate(["a", "b_test", "train", "x", "y"]):
        write(f"sites/{name}.csv", f"T,t\n1.{number},2\n")
        np.save(f"sites/{name}.npy", [[1 + number / 10, 2]])
    for pattern in ("sites/*.csv", "sites/*.npy"):
        assert predict(ringfuse, weights, pattern)[0] == [[1, 2], [1.1, 2], [1.2, 2], [1.3, 2], [1.4, 2]]
    assert predict(ringfuse, f"{weights} --test-part b_test", "sites/*.csv")[0] == [[1.1, 2]]
    for text, message in [
        ("id,T,t\nA1,,\nA2,1,2\n", "row 2 has nothing"),
        ("T,t\n1,2\n,\n", "row 3 has nothing"),
        ("T,t\n", "only a header"),
    ]:
        write("sites/b_test.csv", text)
        ringfuse.refuses("b_test.csv", message, data="sites/*.csv", flags=weights, job="predict")


def test_the_fault_in_a_header_is_named(ringfuse, weights):
    for text, message in [
        ("T,t,note\n1.5,2,nice, clean\n2.5,2,ok\n", "row 2 has 4 values, but the header has 3"),
        ("T,t,note\n1.5,2,nice, clean, new\n", "row 2 has 5 values, but the header has 3"),
        ("t,y\n1,2\n", "no column 'T'"),
        ("T\n1\n2\n", "no column 't'"),
        ("1\n2\n", "only one column"),
        ("T,t,t\n1,2,1.5\n", "column 2 ('t') and column 3 ('t')"),
    ]:
        write("new.csv", text)
        ringfuse.refuses(message, data="new.csv", flags=weights, job="predict")
    assert predict(ringfuse, f"{weights} --ignore-columns 2")[0] == [[1, 1.5]]


@pytest.mark.parametrize("flags", ["", "--inputs 2", "--ignore-columns 1"])
def test_two_columns_of_one_name_are_read_as_in_training(ringfuse, flags):
    write("known.csv", csv([["a", "a", "target"], *ROWS]))
    trained = ringfuse.read("known.csv", flags)
    found = ringfuse.read("known.csv", trained.as_weights(), job="predict")
    np.testing.assert_array_equal(found.held_out.inputs, trained.training.inputs)

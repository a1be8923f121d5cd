"""CSV, as people save it."""

import gzip
import random

import numpy as np
import pytest
from files import csv, rows, samples, write

IMAGES, LABELS = samples(24)
TABLE = rows(IMAGES, LABELS)
LABEL_LAST = [row[1:] + row[:1] for row in TABLE]


def changed(row, column, value):
    table = [list(cells) for cells in TABLE]
    table[row][column] = value
    return csv(table)


SAVED = {
    "clean": csv(TABLE),
    "BOM": "\ufeff" + csv(TABLE),
    "BOM and no header": "\ufeff" + csv(TABLE[1:]),
    "CRLF": csv(TABLE, end="\r\n"),
    "CR": csv(TABLE, end="\r"),
    "no last line end": csv(TABLE).strip(),
    "semicolons": csv(TABLE, ";"),
    "tabs": csv(TABLE, "\t"),
    "spaces": csv(TABLE, ", "),
    "blank lines": "\n" + csv(TABLE, end="\n\n") + ",,,\n  \n",
    "a title": "Digits, as of 12 May 2024\n\n" + csv(TABLE),
    "a padded title": "Digits" + "," * 64 + "\n" + csv(TABLE),
    "a title and no header": "Digits\n" + csv(TABLE[1:]),
    "Excel's hint": "sep=;\n" + csv(TABLE, ";"),
    "label last": csv(LABEL_LAST),
    "label last and no header": csv(LABEL_LAST[1:]),
    "label in the middle": csv(row[1:9] + row[:1] + row[9:] for row in TABLE),
    "another name": changed(0, 0, "Ziffer"),
    "quotes": csv([f'"{cell}"' for cell in row] for row in TABLE),
    "last commas": csv(TABLE, end=",\n"),
    "pandas' index": csv([number - 1 if number else "", *row] for number, row in enumerate(TABLE)),
    "an id": csv([f"img{number}" if number else "Id", *row] for number, row in enumerate(TABLE)),
    "numpy.savetxt": "# " + csv([TABLE[0], *([f"{cell:.18e}" for cell in row] for row in TABLE[1:])]),
    "decimal commas": csv([TABLE[0], *([f"{cell},0" for cell in row] for row in TABLE[1:])], ";"),
    "two files joined": csv(TABLE[:9]) + csv(TABLE[:1] + TABLE[9:]),
    "two files with BOMs joined": "\ufeff" + csv(TABLE[:9]) + "\ufeff" + csv(TABLE[:1] + TABLE[9:]),
    "Latin-1": ("Données\n" + csv(TABLE)).encode("latin-1"),
    "gzipped": gzip.compress(csv(TABLE).encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_gives_the_clean_result(ringfuse, way):
    write("train.csv", SAVED[way])
    found = ringfuse.read()
    assert found.format == "CSV" and found.training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("seed", range(30))
def test_habits_combine(ringfuse, seed):
    pick = random.Random(seed).choice
    table = pick([TABLE, LABEL_LAST])[pick([0, 1]) :]
    quote, end = pick(["", '"']), pick(["\n", "\r\n", "\r"])
    lines = [csv([[f"{quote}{cell}{quote}" for cell in row]], "?", end * pick([1, 1, 2])) for row in table]
    text = pick(["", "\ufeff"]) + pick(["", f"My digits{end}", f'"Run 3; by day, 2024"{end}{end}']) + "".join(lines)
    write("Train.CSV", text.replace("?", pick(",;\t")))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_features_and_named_classes(ringfuse):
    write("iris.csv", 'length,width,kind\n5.1,-3.5,"virginica, wild"\n4.9,3e2,setosa\n7,.5,setosa\n')
    found = ringfuse.read("iris.csv")
    np.testing.assert_array_equal(found.training.inputs[:, 0, 0], np.float32([[5.1, -3.5], [4.9, 300], [7, 0.5]]))
    assert (found.class_names, list(found.training.labels)) == (["setosa", "virginica, wild"], [1, 0, 0])
    ringfuse.refuses("iris.csv: row 2", "cannot be resized", data="iris.csv", flags="--augment flip")
    ringfuse.refuses("cnn needs images", data="iris.csv", flags="--model cnn")


def test_the_held_out_file_may_order_its_columns_differently(ringfuse):
    write("train.csv", csv(TABLE))
    write("test.csv", csv([row[::-1] for row in TABLE[:6]], ";"))
    assert ringfuse.read().held_out.holds(IMAGES[:5], LABELS[:5])


def test_kaggles_unlabelled_test_file_is_not_scored(ringfuse):
    write("train.csv", csv(TABLE))
    write("test.csv", csv(row[1:] for row in TABLE))
    write("sample_submission.csv", "ImageId,Label\n1,0\n")
    found = ringfuse.read()
    assert found.held_out is None and "test.csv has no labels" in found.warnings[0]
    ringfuse.refuses("test.csv", "no label column", flags="--test-part test")
    ringfuse.refuses("test.csv", "only pixels", data="test.csv")


def test_an_unclear_label_must_be_named(ringfuse):
    write("train.csv", "a,b,c\n0,1.5,1\n1,2.5,0\n1,3.5,0\n")
    ringfuse.refuses("train.csv", "column 1", "column 3", "--label-column")
    for column, labels in {"A": [0, 1, 1], "first": [0, 1, 1], "3": [1, 0, 0], "last": [1, 0, 0]}.items():
        assert list(ringfuse.read(flags=f"--label-column {column}").training.labels) == labels
    ringfuse.refuses("no column", "'d'", flags="--label-column d")


BROKEN = {
    "a word": (changed(5, 3, "n/a"), ["row 6", "'n/a'", "column 4", "pixel2"]),
    "a word in the first row": (changed(1, 3, "n/a"), ["row 2", "'n/a'"]),
    "a gap": (changed(5, 3, ""), ["row 6", "nothing", "column 4"]),
    "NaN": (changed(5, 3, "nan"), ["row 6", "column 4"]),
    "a huge value": (changed(5, 3, "1e60"), ["row 6", "column 4"]),
    "a long row": (changed(5, 3, "1,2"), ["row 6", "66 values", "65"]),
    "a short first row": (csv([TABLE[0], TABLE[1][:9], *TABLE[2:]]), ["row 2", "9 values"]),
    "a cut file": (csv(TABLE)[:-40], ["row 25", "most rows have 65"]),
    "rows count blank lines": ("Title\n\n" + changed(5, 0, "-1"), ["row 8", "label -1"]),
    "no label": (changed(5, 0, ""), ["row 6", "no label"]),
    "a word as a label": (changed(5, 0, "?"), ["row 6", "'?'", "others are numbers"]),
    "an open quote": (changed(5, 3, '"7'), ["row 6", "quote"]),
    "two labels": (changed(0, 9, "Label"), ["column 1", "column 10", "--label-column"]),
    "only a header": (csv(TABLE[:1]), ["no rows of numbers"]),
    "empty": ("", ["no rows of numbers"]),
    "UTF-16": (csv(TABLE).encode("utf-16"), ["UTF-16", "iconv"]),
    "a workbook": (b"PK\x03\x04" + bytes(99), ["workbook"]),
    "an endless row": (gzip.compress(b"1" * (1 << 20)) * 1000, ["row 1", "32 MiB"]),
    "endless cells": (gzip.compress(b"1," * (1 << 20)) * 500, ["row 1", "2^20 values"]),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_names_the_file_and_the_row(ringfuse, fault):
    contents, pieces = BROKEN[fault]
    write("train.csv", contents)
    ringfuse.refuses("train.csv", *pieces)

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
    "remarks": csv(
        [*row, ["Remarks", "", '"smudged, 2 times"', "7", ""][min(n, n % 4 + 1)]] for n, row in enumerate(TABLE)
    ),
    "remarks without a name": csv([*row, "odd" if number == 9 else ""] for number, row in enumerate(TABLE)),
    "who wrote it": csv([row[0], f"Writer {'x' * number}", *row[1:]] for number, row in enumerate(TABLE)),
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
    "two files with titles joined": "Digits\n# " + csv(TABLE[:9]) + "Digits\n# " + csv(TABLE[:1] + TABLE[9:]),
    "a title with a number": "Exported, 2024\n" + csv(TABLE[1:]),
    "units": csv([TABLE[0], ["class"] + ["grey"] * 64, *TABLE[1:]]),
    "pandas' numbers as names": csv([range(65), *LABEL_LAST[1:]]),
    "pandas' numbers, joined": csv([[0, *range(64)], *TABLE[1:]]),
    "pandas' numbers and a name": csv([[*range(64), "y"], *LABEL_LAST[1:]]),
    "an index and no header": csv([number, *row] for number, row in enumerate(TABLE[1:])),
    "R's row names": csv([TABLE[0], *([f'"{number}"', *row] for number, row in enumerate(TABLE[1:], 1))], " "),
    "a header without the label": csv([TABLE[0][1:], *TABLE[1:]]),
    "another id": csv([number * 7 if number else "PictureId", *row] for number, row in enumerate(TABLE)),
    "Latin-1": ("Données\n" + csv(TABLE)).encode("latin-1"),
    "gzipped": gzip.compress(csv(TABLE).encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_gives_the_clean_result(ringfuse, way):
    write("train.csv", SAVED[way])
    found = ringfuse.read()
    assert found.format == "CSV" and found.training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("seed", range(30))
def test_formatting_variants_combine(ringfuse, seed):
    pick = random.Random(seed).choice
    table = pick([TABLE, LABEL_LAST])[pick([0, 1]) :]
    quote, end = pick(["", '"']), pick(["\n", "\r\n", "\r"])
    lines = [csv([[f"{quote}{cell}{quote}" for cell in row]], "?", end * pick([1, 1, 2])) for row in table]
    text = pick(["", "\ufeff"]) + pick(["", f"My digits{end}", f'"Run 3; by day, 2024"{end}{end}']) + "".join(lines)
    write("Train.CSV", text.replace("?", pick(",;\t")))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_features_and_named_classes(ringfuse):
    write("iris.csv", 'length,width,kind\n5.1,-3.5,"virginica, wild"\n4.9,3e2,setosa\n7,.5,setosa\n')
    found = ringfuse.read("iris.csv", "--normalize none")
    np.testing.assert_array_equal(found.training.inputs[:, 0, 0], np.float32([[5.1, -3.5], [4.9, 300], [7, 0.5]]))
    assert (found.class_names, list(found.training.labels)) == (["setosa", "virginica, wild"], [1, 0, 0])
    ringfuse.refuses("iris.csv: row 2", "cannot be resized", data="iris.csv", flags="--augment flip")
    ringfuse.refuses("cnn needs images", data="iris.csv", flags="--model cnn")


FEATURES = [[number + 0.5, 2.25, -number] for number in range(12)]


@pytest.mark.parametrize(
    "header", ["a,b,c,label", "0,1,2,3", "0,1,2,y", "400,410,430,variety", "2020,2019,size,kind", ""]
)
@pytest.mark.parametrize("names", [("digit", "letter"), ("label", "target"), (0, 1)])
def test_a_header_is_told_from_a_sample(ringfuse, header, names):
    write("train.csv", header + "\n" + csv([*row, names[number // 6]] for number, row in enumerate(FEATURES)))
    read = ringfuse.read().training
    np.testing.assert_array_equal(read.inputs[:, 0, 0], FEATURES)
    assert list(read.labels) == [0] * 6 + [1] * 6


def test_true_and_false_are_numbers(ringfuse):
    write("train.csv", "a,b,label\nTrue,FALSE,0\nFalse,true,1\n")
    np.testing.assert_array_equal(ringfuse.read().training.inputs[:, 0, 0], [[1, 0], [0, 1]])


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("corners", ["any grey", "mostly black"])
def test_a_label_is_told_from_a_pixel_in_a_long_file(ringfuse, corners, is_last):
    images, labels = samples(3000, classes=25)
    if corners == "mostly black":
        images[:, [0, -1]] = np.where(images[:, [0, -1]] > 5, 0, images[:, [0, -1]])
    labels[labels == 9] = 10
    write("train.csv", csv(np.roll(row, -1 if is_last else 0) for row in rows(images, labels)[1:]))
    assert ringfuse.read().training.holds(images, labels)


@pytest.mark.parametrize("first, last", [("01", "345"), ("MFI", "123456789"), ("123456", "24"), ("ab", ["-1", "1"])])
def test_two_ends_that_could_be_classes_are_not_ranked(ringfuse, first, last):
    write("train.csv", csv([first[row % len(first)], 0.5, last[row % len(last)]] for row in range(50)))
    ringfuse.refuses("column 1", "column 3", "--label-column")


def test_held_out_columns_are_not_guessed(ringfuse):
    write("train.csv", "a,b,c,label\n1,2,3,0\n4,5,7,1\n")
    write("test.csv", "a,b,c,fold\n1,2,3,1\n4,5,7,0\n")
    assert ringfuse.read().held_out is None
    write("test.csv", "c,b,alpha,label\n1,2,3,1\n4,5,7,0\n")
    ringfuse.refuses("test.csv", "no column 'a'")


def test_the_held_out_file_may_order_its_columns_differently(ringfuse):
    write("train.csv", csv(TABLE))
    write("test.csv", csv([row[::-1] for row in TABLE[:6]], ";"))
    assert ringfuse.read().held_out.holds(IMAGES[:5], LABELS[:5])


def test_kaggles_unlabelled_test_file_is_not_evaluated(ringfuse):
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
    write("train.csv", "0,1,2\n0,1.5,1\n1,2.5,0\n")
    ringfuse.refuses("column 2 ('1')", "column 3 ('2')", "either", flags="--label-column 2")


BROKEN = {
    "a word": (changed(5, 3, "n/a"), ["row 6", "'n/a'", "column 4", "pixel2"]),
    "a word in the first row": (changed(1, 3, "n/a"), ["row 2", "'n/a'"]),
    "a gap": (changed(5, 3, ""), ["row 6", "nothing", "column 4"]),
    "NaN": (changed(5, 3, "nan"), ["row 6", "column 4"]),
    "a huge value": (changed(5, 3, "1e999"), ["row 6", "column 4"]),
    "a long row": (changed(5, 3, "1,2"), ["row 6", "66 values", "65"]),
    "a short first row": (csv([TABLE[0], TABLE[1][:9], *TABLE[2:]]), ["row 2", "9 values"]),
    "a cut file": (csv(TABLE)[:-40], ["row 25", "most rows have 65"]),
    "rows count blank lines": ("Title\n\n" + changed(5, 0, "-1"), ["row 8", "label -1"]),
    "no label": (changed(5, 0, ""), ["row 6", "no label"]),
    "a word as a label": (changed(5, 0, "?"), ["row 6", "'?'", "others are numbers"]),
    "an open quote": (changed(5, 3, '"7'), ["row 6", "quote"]),
    "two labels": (changed(0, 9, "Label"), ["column 1", "column 10", "--label-column"]),
    "many missing labels": ("a,b,label\n1,2,0\n3,4,NA\n5,6,1\n", ["row 3", "'NA'"]),
    "a first row of gaps": ("a,b,c,label\n,,,cat\n1,2,4,dog\n", ["row 2", "nothing"]),
    "a first row of NA": ("label,a,b\nNA,NA,NA\n1,2,4\n", ["row 2", "'NA'"]),
    "thousands or decimals": ("a\tb\tlabel\n15\t1,037\t0\n", ["row 2", "'1,037'", "column 2", "--decimal"]),
    "two decimal marks": ("a;b;label\n1.5;2;0\n3;2,5;1\n", ["row 3", "'2,5'", "column 2", "point"]),
    "a column of categories": (
        "a,sex,label\n" + "1,male,0\n2,female,1\n" * 9,
        ["row 2", "Encode", "--ignore-columns 'sex'"],
    ),
    "units": ("a,b,label\n" + csv([row, f"{row} kg", row % 2] for row in range(20)), ["row 2", "'0 kg'"]),
    "a column that starts empty": ("a,b,label\n" + "1,,0\n2,,1\n" * 99 + "3,4,1\n", ["row 2", "nothing", "'b'"]),
    "an empty label column": ("a,b,c,label\n1,2,3,\n4,5,6,\n", ["row 2", "no label", "column 4"]),
    "a first column of categories": ("sex,b,score\n0,1.5,700\n1,2.5,90\n0,3.5,412\n", ["'sex'", "--label-column"]),
    "classes in the middle": (
        "a,outcome,b,smoker\n.5,0,.5,1\n.5,1,.5,0\n",
        ["'outcome'", "'smoker'", "--label-column"],
    ),
    "thousands after a point": ("a\tlabel\n950\t0\n1.037\t1\n", ["row 3", "'1.037'", "--decimal"]),
    "a label and a target": ("label,a,target\n0,1.5,1\n1,2.5,0\n", ["column 1", "column 3", "--label-column"]),
    "a header or a sample": ("0,1,2,3\n3,1,0,2\n2,2,1,1\n", ["'0,1,2,3'", "--header"]),
    "pixels in one cell": ("label,pixels,use\n0,70 80 82 9,Training\n1,5 6 8 9,Training\n", ["row 2", "'pixels'"]),
    "one-hot labels": ("x1,x2,is_1,is_2\n.5,.5,0,1\n.5,.5,1,0\n", ["--label-column"]),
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


def shown(value, decimal, thousands, minus):
    return f"{value:,.{0 if value == int(value) else 2}f}".translate({44: thousands, 46: decimal, 45: minus})


@pytest.mark.parametrize("seed", range(20))
def test_numbers_as_spreadsheets_show_them(ringfuse, seed):
    pick = random.Random(seed).choice
    decimal = pick(".,")
    style = (decimal, pick([{".": ",", ",": "."}[decimal], " ", "\u00a0", "\u202f", "'", ""]), pick("-\u2212"))
    values = (
        np.random.default_rng(seed).integers(-(10 ** np.arange(2, 10)), 10 ** np.arange(2, 10), (6, 8)).astype(float)
    )
    values[-1] += 0.25  # Only the last row shows the decimal mark.
    table = [[*(f'"{shown(value, *style)}"' for value in row), number % 2] for number, row in enumerate(values)]
    write("train.csv", csv([[*"abcdefgh", "label"], *table], pick(",;\t")))
    read = ringfuse.read(flags="--normalize none --amp fp32").training
    np.testing.assert_array_equal(read.inputs[:, 0, 0], values.astype(np.float32))


def test_flags_answer_the_questions(ringfuse):
    def features(flags):
        return ringfuse.read(flags=f"--normalize none {flags}").training.inputs[:, 0, 0].tolist()

    write("train.csv", "a;sex;label\n1,500;male;0\n2,250;male;1\n")
    assert features("--ignore-columns SEX --decimal point") == [[1500], [2250]]
    assert features("--ignore-columns 2 --decimal comma") == [[1.5], [2.25]]
    write("train.csv", "0,1,2,3\n3,1,0,2\n2,2,1,1\n")
    assert features("--header yes --label-column last") == [[3, 1, 0], [2, 2, 1]]
    assert features("--header no --label-column last") == [[0, 1, 2], [3, 1, 0], [2, 2, 1]]
    np.savez("set.npz", x=IMAGES, y=LABELS)
    ringfuse.refuses("--label-column", "NumPy", data="set.npz", flags="--label-column a")


def test_a_renamed_column_is_not_taken_by_its_position(ringfuse):
    write("train.csv", "a,b,c,label\n1,2,3,0\n4,5,7,1\n")
    write("test.csv", "b,c,d,label\n1,2,3,1\n4,5,7,0\n")
    ringfuse.refuses("test.csv", "no column 'a'")
    write("test.csv", "a,b,c,label\n1,2,3,\n4,5,7,\n")
    assert ringfuse.read().held_out is None
    write("test.csv", "extra,Class, C ,B,A\n9,1,3,2,1\n9,0,7,5,4\n")
    assert ringfuse.read().held_out.inputs[:, 0, 0].tolist() == [[1, 2, 3], [4, 5, 7]]

"""Data without labels, as `predict` opens it."""

import numpy as np
import pytest
from files import cifar, csv, encoded, idx, samples, shard_entries, tar, write, write_folders, write_idx

IMAGES, LABELS = samples(6)
ROWS = np.random.default_rng(0).uniform(1, 2, (40, 5)) * [1, 1e6, 1e-5, 1, 1]
NAMES = ["flow", "pressure", "viscosity", "heat", "depth"]


def save(path, columns, header=True, rows=ROWS):
    write(path, csv([[NAMES[column] for column in columns]] * header + rows[:, columns].tolist()))


def predict(ringfuse, data, flags, **settings):
    found = ringfuse.read(data, flags, job="predict", **settings)
    assert found.training is None
    return found


@pytest.fixture
def classifier(ringfuse):
    write_folders("../known", IMAGES, LABELS)
    return ringfuse.read("../known").as_weights("../weights.json")


@pytest.mark.parametrize("header", [True, False])
def test_a_table_needs_only_its_inputs(ringfuse, header):
    save("known.csv", [0, 1, 2, 3, 4], header)
    trained = ringfuse.read("known.csv", "--targets 4,1 --inputs 3,2")
    weights = trained.as_weights()
    save("whole.csv", [0, 1, 2, 3, 4], header=False)
    save("untargeted.csv", [1, 2, 4], header=False)
    save("inputs.csv", [1, 2], header)
    write("blank.csv", csv([NAMES] * header + [["", row[1], row[2], "unknown", ""] for row in ROWS]))
    for data, flags in [
        ("whole.csv", ""),
        ("untargeted.csv", ""),
        ("blank.csv", ""),
        ("inputs.csv", "--targets heat,flow" if header else "--inputs 2,1"),
    ]:
        found = predict(ringfuse, data, f"{weights} {flags}")
        np.testing.assert_array_equal(found.held_out.inputs, trained.training.inputs)
        assert found.held_out.names == [str(row) for row in range(40)]
        assert found.metadata["target_mean"] == trained.metadata["target_mean"]
    if not header:
        ringfuse.refuses("--inputs", data="inputs.csv", flags=weights, job="predict")


def test_a_tables_labels_are_not_read(ringfuse):
    def table(labels):
        return [[row[1], *label, row[2]] for row, label in zip(ROWS, labels, strict=True)]

    write("known.csv", csv([["a", "label", "b"], *table([["cat"], ["dog"]] * 20)]))
    trained = ringfuse.read("known.csv")
    for rows in (table([[""], ["emu"]] * 20), table([[""]] * 40), table([[]] * 40)):
        write("new.csv", csv(rows))
        found = predict(ringfuse, "new.csv", trained.as_weights())
        np.testing.assert_array_equal(found.held_out.inputs, trained.training.inputs)
        assert found.class_names == ["cat", "dog"]
    write("new.csv", csv([row[0], 1, ""] for row in table([[]] * 40)))
    ringfuse.refuses("row 1 has nothing in column 3", data="new.csv", flags=trained.as_weights(), job="predict")


def test_a_single_input_and_a_single_row(ringfuse):
    write("known.csv", csv([["x", "target"], *[[x, x / 7] for x in range(10)]]))
    weights = ringfuse.read("known.csv").as_weights()
    np.save("new.npy", [1.5, 30])
    write("bare.csv", "1.5\n30\n")
    write("comma.csv", "\ufeffx\r\n1,5\r\n30\r\n")
    write("blank.csv", "x,target\n1.5,\n30,\n")
    write("small.csv", "x\n0.01\n")
    for data in ("new.npy", "bare.csv", "comma.csv", "blank.csv", "small.csv"):
        wanted = (np.array([0.01] if data == "small.csv" else [1.5, 30]) - 4.5) / np.arange(10).std()
        np.testing.assert_allclose(predict(ringfuse, data, weights).held_out.inputs.ravel(), wanted, rtol=1e-6)
    write("gap.csv", 'x\n1\n""\n3\n')
    ringfuse.refuses("row 3 has nothing in column 1 ('x')", data="gap.csv", flags=weights, job="predict")


def test_other_units_are_refused_but_a_wider_range_is_not(ringfuse):
    save("known.csv", [0, 1, 2])
    weights = ringfuse.read("known.csv", "--targets flow").as_weights()
    save("wide.csv", [1, 2], rows=ROWS * [1, 20, 0.001, 1, 1])
    save("megapascal.csv", [1, 2], rows=ROWS[:1] * [1, 1e-6, 1, 1, 1])
    save("centipoise.csv", [1, 2], rows=ROWS * [1, 1, 1e3, 1, 1])
    assert predict(ringfuse, "wide.csv", weights).held_out.inputs.max() > 100
    ringfuse.refuses("Scale both alike", data="megapascal.csv", flags=weights, job="predict")
    ringfuse.refuses("'viscosity'", "--values plain", data="centipoise.csv", flags=weights, job="predict")
    assert len(predict(ringfuse, "centipoise.csv", f"{weights} --values plain").held_out.inputs) == 40


@pytest.mark.parametrize("flags", ["--holdout 0.25", "--test-part none"])
def test_the_test_split_is_taken_and_the_holdout_never_applies(ringfuse, flags):
    save("data/train.csv", [0, 1, 2])
    save("data/test.csv", [2, 1], rows=ROWS[:7])
    write("data/sample_submission.csv", "id,flow\n1,0\n")
    weights = ringfuse.read("data", f"--targets flow {flags}").as_weights()
    found = predict(ringfuse, "data", weights)
    assert len(found.held_out.inputs) == 7
    assert found.notes[0] == "predicting test.csv"
    assert found.notes[1].endswith("sample_submission.csv, train.csv")
    assert len(predict(ringfuse, "data/train.csv", weights).held_out.inputs) == 40
    assert len(predict(ringfuse, "data", f"{weights} --test-part train").held_out.inputs) == 40
    ringfuse.refuses("--holdout has no effect", data="data", flags=f"{weights} --holdout 0.5", job="predict")


def test_arrays_need_no_labels(ringfuse, classifier):
    np.save("new.npy", IMAGES)
    np.save("last.npy", IMAGES.transpose(1, 2, 0))
    np.save("flat.npy", IMAGES.reshape(6, 64))
    np.savez("lone.npz", IMAGES)
    np.savez("splits.npz", x_train=IMAGES[:2], y_train=LABELS[:2], x_test=IMAGES)
    np.savez("unknown.npz", x=IMAGES, y=np.full(2, -1.5))
    write_idx("idx", "train", IMAGES[:2], LABELS[:2])
    write("idx/t10k-images-idx3-ubyte", idx(IMAGES))
    for part in (9, 10):
        write(f"parts/x_{part}.idx", idx(IMAGES[3 * (part - 9) :][:3]))
    for data in ("new.npy", "last.npy", "flat.npy", "lone.npz", "splits.npz", "unknown.npz", "idx", "parts"):
        found = predict(ringfuse, data, classifier)
        assert found.held_out.holds(IMAGES, [0] * 6)
        assert (found.held_out.names, found.class_names) == (list("012345"), list("abc"))


def test_cifars_labels_are_not_read(ringfuse):
    images, _ = samples(3, (32, 32, 3))
    write("test_batch.bin", cifar(images, [255] * 3))
    write("../weights.json", '{"outputs": "10"}')
    found = predict(ringfuse, ".", "--init ../weights.json")
    assert found.held_out.holds(images, [0] * 3)
    assert found.classes == 10


def test_shards_give_their_entries_names(ringfuse, classifier):
    write("a-0.tar", tar(shard_entries(IMAGES[:2], ["emu", ""], "a/")))
    write("a-1.tar", tar([(f"{9 - index}.png", encoded(IMAGES[index])) for index in range(2, 6)] + [("._1.png", b"")]))
    found = predict(ringfuse, ".", classifier)
    assert found.held_out.holds(IMAGES, [0] * 6)
    assert found.held_out.names == ["a/0000.png", "a/0001.png", "7.png", "6.png", "5.png", "4.png"]
    assert predict(ringfuse, ".", classifier, ranks=2).held_out.names == found.held_out.names


@pytest.mark.parametrize(
    ("data", "taken", "others"),
    [
        ("new", ["1.png", "10.png", "no ending", "test_2.png", "train.png"], [".hidden.png", "notes.txt", "1.npy"]),
        ("new", ["z.png", "2023/a.png", "2023/may/a.png", "test drive/b/c.png"], ["__MACOSX/._z.png"]),
        ("new", ["wrapper/cat/1.png", "wrapper/emu/1.png", "wrapper/train/1.png"], []),
        ("new", ["no ending"], []),
        ("new", ["test/1.png", "test/2.png"], ["train/cat/1.png", "preview.png"]),
        ("new", ["val/cat/1.png", "val/dog/1.png"], ["train/cat/1.png", "test/1.png"]),
        ("new", ["1.png"], ["labels.csv"]),
        ("new/test.png", ["test.png"], ["other.png"]),
        ("new/photo", ["photo"], ["other.png"]),
        ("new/*/a*", ["test/a", "train/a.png"], ["train/b.png"]),
        ("new/*", ["a.png", "b/1.png", "c/1.png"], []),
        ("new/{b,a}.png", ["b.png", "a.png"], ["c.png"]),
    ],
)
def test_images_are_named_by_their_paths(ringfuse, classifier, data, taken, others):
    for name, image in zip(taken, IMAGES, strict=False):
        write(f"new/{name}", encoded(image))
    for name in others:
        write(f"new/{name}", encoded(IMAGES[5]) if name.endswith("png") else "text")
    found = predict(ringfuse, data, classifier)
    assert found.held_out.names == taken
    assert found.held_out.holds(IMAGES[: len(taken)], [0] * len(taken))
    for name in others if data == "new" and others[:1] in (["train/cat/1.png"], ["labels.csv"]) else []:
        assert name.split("/")[0] in " ".join(found.notes[-1:] + found.warnings)


def test_an_image_of_another_type_is_not_passed_over(ringfuse, classifier):
    write("1.png", encoded(IMAGES[0]))
    write("2.bmp", encoded(IMAGES[1], "BMP"))
    ringfuse.refuses("2.bmp is neither JPEG nor PNG", flags=classifier, job="predict")
    assert "2.bmp" in predict(ringfuse, ".", f"{classifier} --skip-corrupt").held_out.skipped[0]


def test_another_programs_weights_take_a_table_as_eval_does(ringfuse):
    write("two.json", '{"outputs": "2"}')
    save("new.csv", [0, 3, 4])
    write("labelled.csv", csv([["f1", "f2", "f3", "kind"], *[[*row[[0, 3, 4]], "x"] for row in ROWS]]))
    for data in ("new.csv", "labelled.csv"):
        found = predict(ringfuse, data, "--init two.json")
        np.testing.assert_allclose(found.held_out.inputs.reshape(40, 3), ROWS[:, [0, 3, 4]], rtol=1e-6)
        assert found.classes == 2
    found = predict(ringfuse, "new.csv", "--init two.json --targets depth,cost")
    assert found.held_out.inputs.shape == (40, 1, 1, 2)
    assert [found.metadata[key] for key in ("target_names", "target_mean", "target_std")] == [
        "depth,cost",
        "0,0",
        "1,1",
    ]


def test_synthetic_data_has_the_weights_outputs(ringfuse, classifier):
    assert predict(ringfuse, "synthetic", classifier).class_names == list("abc")
    save("known.csv", [0, 1, 2, 3])
    weights = ringfuse.read("known.csv", "--targets flow,heat").as_weights()
    assert predict(ringfuse, "synthetic", weights).metadata["target_names"] == "flow,heat"
    labels = ringfuse.read("synthetic", weights, job="eval").held_out.labels
    np.testing.assert_allclose([labels.mean(0), labels.std(0)], [[0, 0], [1, 1]], atol=0.2)

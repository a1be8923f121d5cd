"""IDX, NumPy and CIFAR."""

import gzip
import io
import itertools
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from files import cifar, idx, idx_header, npy, samples, write, write_idx

IMAGES, LABELS = samples(shape=(8, 9))
IMAGE_FILE, LABEL_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def write_npy(images, labels=LABELS):
    write("x_train.npy", npy(images))
    write("y_train.npy", npy(labels))


@pytest.mark.parametrize(
    "images, labels",
    [
        (IMAGE_FILE, LABEL_FILE),
        ("train-images.idx3-ubyte", "train-labels.idx1-ubyte"),
        (IMAGE_FILE + ".gz", LABEL_FILE),
        ("TRAIN-IMAGES-IDX3-UBYTE", "Train-Labels-Idx1-Ubyte.GZ"),
        ("emnist-digits-train-images-idx3-ubyte", "emnist-digits-train-labels-idx1-ubyte"),
        (f"{IMAGE_FILE}/{IMAGE_FILE}", f"{LABEL_FILE}/{LABEL_FILE}"),
    ],
)
def test_idx_under_its_spellings(ringfuse, images, labels):
    write(images, idx(IMAGES))
    write(labels, gzip.compress(idx(LABELS)))
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS)
    assert (found.format, found.classes, found.held_out) == ("IDX", 3, None)


def test_gzip_in_members_and_with_padding(ringfuse):
    whole = idx(IMAGES)
    write(IMAGE_FILE, gzip.compress(whole[:7]) + bytes(70000) + gzip.compress(whole[7:]))
    write(LABEL_FILE, gzip.compress(idx(LABELS)) + bytes(3))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4", "f8"])
def test_idx_of_other_types(ringfuse, dtype):
    write(IMAGE_FILE, idx(IMAGES, dtype))
    write(LABEL_FILE, idx(LABELS, dtype))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name, encode", [(IMAGE_FILE, idx), ("train-images.npy", npy)])
def test_every_truncation_is_refused(ringfuse, name, encode, pack):
    whole = pack(encode(np.full((2, 1, 3), 7, np.uint8)))
    write(name.replace("images", "labels").replace("idx3", "idx1"), idx(np.arange(2)) if encode is idx else npy([0, 1]))
    for length in range(0, len(whole), 1 if encode is idx else 7):
        write(name, whole[:length])
        ringfuse.refuses(name, "truncated")


@pytest.mark.parametrize(
    "contents, pieces",
    [
        (idx(IMAGES) + b"g", ["too long"]),
        (gzip.compress(idx(IMAGES) + b"g"), ["too long"]),
        (gzip.compress(idx(IMAGES)[:19]), ["truncated", "[12, 8, 9]", "holds 3"]),
        (gzip.compress(idx(IMAGES)) + b"what else was there", ["damaged"]),
        (b"<html>404</html>", ["not an IDX file"]),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), ["damaged"]),
        (idx(IMAGES[:5]), ["5 images", "12 labels"]),
        (idx(LABELS), ["[12]", "[count, height, width]"]),
        (idx_header([60000, 1000, 1000]) + b"abc", ["truncated"]),
        (gzip.compress(idx_header([60000, 1000, 1000]) + b"abc"), ["truncated"]),
        (idx_header([0xFFFFFFFF] * 4) + b"abc", ["truncated"]),
        (gzip.compress(idx_header([9, 1 << 30])) + bytes(10 << 20), ["8 GiB", "gunzip"]),
        (gzip.compress(idx_header([12, 1025, 1024])) + bytes(1 << 20), ["1048576 values", "Scale"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_idx(ringfuse, contents, pieces):
    write(LABEL_FILE, idx(LABELS))
    write(IMAGE_FILE, contents)
    ringfuse.refuses(IMAGE_FILE, *pieces)


def test_files_that_make_no_data_set(ringfuse):
    write_idx(".", "train", IMAGES[:0], LABELS[:0])
    ringfuse.refuses("empty")
    os.remove(LABEL_FILE)
    ringfuse.refuses("labels", IMAGE_FILE, "missing")


def test_classes_are_counted_from_the_labels(ringfuse):
    write_idx(".", "train", IMAGES[:3], np.array([9, 0, 0]))
    assert ringfuse.read().classes == 10
    ringfuse.refuses(LABEL_FILE, "sample 0", "label 9", "9 classes", flags="--classes 9")
    write_idx(".", "train", IMAGES[:3], np.array([0, 1, 255]))
    ringfuse.refuses("sample 2", "label 255", "--classes 256")


def test_the_fingerprint_follows_the_samples_and_not_their_format(ringfuse):
    images, labels = samples(1000, (2, 2))
    write_idx("first", "train", images, labels)
    np.savez_compressed("same.npz", x_train=images.astype(">f8"), y_train=labels)
    images[501, 1, 1] ^= 1
    write_idx("other", "train", images, labels)
    first, same, other = (ringfuse.read(data).training.fingerprint for data in ("first", "same.npz", "other"))
    assert first == same != other


def test_a_file_larger_than_memory_is_not_loaded(ringfuse):
    write(LABEL_FILE, idx(np.arange(1 << 16) % 2))
    os.truncate(write(IMAGE_FILE, idx_header([1 << 16, 1024, 1024])), 16 + (64 << 30))
    ended = ringfuse.job("bench input --model mlp --data . --batch-size 4 --seconds 0.1")
    assert "65536 training" in ended.stdout


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8", "<f2", ">f2", "<f4", ">f4", "<f8"])
def test_numpy_types(ringfuse, dtype):
    write_npy(IMAGES.astype(dtype), LABELS.astype(dtype))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_numpy_versions(ringfuse, version):
    write("train_images.npy", npy(IMAGES, version))
    write("train_labels.npy", npy(LABELS, version))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_values_that_are_in_range_stay_as_they_are(ringfuse):
    for values in (IMAGES / 255, IMAGES.astype("i1") // 16, IMAGES > 99, IMAGES // 32):
        write_npy(values)
        np.testing.assert_array_equal(ringfuse.read().training.inputs[..., 0], values.astype(np.float32))
    write_npy(IMAGES)
    np.testing.assert_array_equal(ringfuse.read(flags="--values plain").training.inputs[..., 0], IMAGES)


@pytest.mark.parametrize("order", "CF")
def test_every_order_of_axes(ringfuse, order):
    images, labels = samples(shape=(5, 6, 3))
    for axes in itertools.permutations(range(4)):
        name = "".join("NHWC"[axis] for axis in axes)
        write_npy(np.asarray(images.transpose(axes), order=order))
        is_detected = name in ("NHWC", "NCHW", "HWCN", "CHWN")
        assert ringfuse.read(flags="" if is_detected else f"--axes {name}").training.holds(images, labels)


def test_unclear_axes_are_not_guessed(ringfuse):
    write_npy(samples(shape=(3, 3, 3))[0])
    ringfuse.refuses("x_train.npy", "[3, 3, 3]", "--axes")
    ringfuse.refuses("x_train.npy", "--axes NHW", flags="--axes NHW")


def test_flat_rows(ringfuse):
    images, labels = samples()
    write_npy(images.reshape(12, 64))
    assert ringfuse.read().training.holds(images, labels)
    images, labels = samples(shape=(5, 6, 3))
    write_npy(images.transpose(0, 3, 1, 2).reshape(12, -1))
    assert ringfuse.read(flags="--sample-shape 3x5x6").training.holds(images, labels)
    ringfuse.refuses("90 values", "--sample-shape gives 64", flags="--sample-shape 8x8")
    write_npy(images.reshape(12, -1, 1))
    assert ringfuse.read(flags="--sample-shape 5x6x3").training.holds(images, labels)
    write_npy(images)
    ringfuse.refuses("flat rows", "--image-size", flags="--sample-shape 8x8")


@pytest.mark.parametrize("count, side", [(1500, 40), (40, 240), (40000, 8)])
def test_interleaved_samples_that_take_several_tiles(ringfuse, count, side):
    images, labels = samples(count, (side, side))
    write_npy(np.asfortranarray(images.astype("f8")), labels)
    assert ringfuse.read().training.holds(images, labels)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:, None],
        LABELS[None],
        np.eye(3)[LABELS],
        np.asfortranarray(np.eye(3, dtype=bool)[LABELS]),
        LABELS.astype("U"),
    ],
)
def test_shapes_of_labels(ringfuse, labels):
    write_npy(IMAGES, labels)
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_labels_that_are_names(ringfuse):
    write_npy(IMAGES, np.array(["zèbre", "ant", "猫"])[LABELS])
    found = ringfuse.read()
    assert found.class_names == ["ant", "zèbre", "猫"]
    assert found.training.holds(IMAGES, np.array([1, 0, 2])[LABELS])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "names",
    ["x_train y_train x_test y_test", "train_images train_labels val_images val_labels", "Xtrain Ytrain XTest YTest"],
)
def test_npz(ringfuse, save, names):
    arrays = [IMAGES, LABELS, *samples(5, (8, 9), seed=1)]
    save("mnist.npz", **dict(zip(names.split(), arrays, strict=True)), class_names=["a", "b", "c"])
    for data in (".", "mnist.npz"):
        found = ringfuse.read(data)
        assert found.training.holds(*arrays[:2]) and found.held_out.holds(*arrays[2:])


def test_an_npz_for_each_split(ringfuse):
    np.savez("train.npz", IMAGES, LABELS)
    np.savez("test.npz", labels=LABELS[:4], images=IMAGES[:4])
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS) and found.held_out.holds(IMAGES[:4], LABELS[:4])


@pytest.mark.parametrize(
    "images, labels, pieces",
    [
        (np.array([[1], [2, 3]], object), LABELS, ["x_train.npy", "pickled", "numpy.stack"]),
        (np.zeros(12, "u1,f4"), LABELS, ["x_train.npy", "named fields"]),
        (IMAGES.astype("c8"), LABELS, ["x_train.npy", "c8", "astype"]),
        (IMAGES[..., None, None], LABELS, ["x_train.npy", "5 dimensions"]),
        (np.where(np.arange(12)[:, None, None] == 7, np.nan, IMAGES), LABELS, ["x_train.npy: sample 7", "NaN"]),
        (IMAGES, LABELS - 1, ["y_train.npy: sample 0", "-1"]),
        (IMAGES, LABELS / 2, ["y_train.npy: sample 4", "0.5"]),
        (IMAGES, np.full((12, 3), 1 / 3), ["y_train.npy: sample 0", "one-hot"]),
    ],
)
def test_bad_arrays(ringfuse, images, labels, pieces):
    write_npy(images, labels)
    ringfuse.refuses(*pieces)


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_npz_cannot_ask_for_more_than_it_holds(ringfuse, packing):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (1 << 29, 1000)})
    with zipfile.ZipFile("data.npz", "w", packing) as archive:
        archive.writestr("x_train.npy", header.getvalue() + bytes(1000))
        archive.writestr("y_train.npy", npy(LABELS))
    ringfuse.refuses("data.npz:x_train", "truncated")
    os.truncate("data.npz", 200)
    ringfuse.refuses("data.npz", "download it again")


def test_cifar_10(ringfuse):
    images, labels = samples(22, (32, 32, 3), 10)
    for number in range(1, 11):
        part = slice(2 * number - 2, 2 * number)
        write(f"cifar-10-batches-bin/data_batch_{number}.bin", cifar(images[part], labels[part]))
    test_batch = write("cifar-10-batches-bin/test_batch.bin", cifar(images[20:], labels[20:]))
    write("cifar-10-batches-bin/batches.meta.txt", "airplane\n")
    found = ringfuse.read(flags="--classes 10")
    assert found.format == "CIFAR-10"
    assert found.training.holds(images[:20], labels[:20]) and found.held_out.holds(images[20:], labels[20:])
    write(test_batch, cifar(images[:2], [1, 10]))
    ringfuse.refuses("test_batch.bin: sample 1", "label 10")
    os.truncate(test_batch, 5000)
    ringfuse.refuses("test_batch.bin has 5000 bytes", "3073")


def test_cifar_100_gives_its_fine_labels(ringfuse):
    images, labels = samples(20, (32, 32, 3), 20)
    write("train.bin", cifar(images, labels // 5, labels))
    assert ringfuse.read().training.holds(images, labels)


def test_pickled_cifar_is_named(ringfuse):
    write("data_batch_1", b"\x80\x02}")
    ringfuse.refuses("Python version", "binary version")


@pytest.mark.parametrize("member", ["x", "y"])
def test_an_npz_is_checked_against_its_crc(ringfuse, member):
    np.savez("set.npz", x=IMAGES, y=LABELS.astype("u1"))
    contents = Path("set.npz").read_bytes()
    values = (IMAGES if member == "x" else LABELS.astype("u1")).tobytes()
    write("set.npz", contents.replace(values, values[::-1]))
    ringfuse.refuses("set.npz", f"{member}.npy", "CRC")

"""Which files are trained on, and which are held out."""

import os
import resource

import numpy as np
import pytest
from files import csv, npy, rows, samples, shard, write, write_folders, write_idx

IMAGES, LABELS = samples(40)
OTHERS = samples(6, seed=1)


def write_table(name, images=IMAGES, labels=LABELS):
    write(name, csv(rows(images, labels)))


@pytest.mark.parametrize(
    "training, held_out",
    [
        ("train.csv", "test.csv"),
        ("mnist_TRAIN.csv", "mnist_Valid.csv"),
        ("trainSet.tsv", "validation.tsv"),
        ("Training/part.csv", "VAL/part.csv"),
        ("unpacked/archive/train.csv", "unpacked/archive/t10k.csv"),
        ("contest_train.csv", "contest_test.csv"),
    ],
)
def test_splits_are_found_by_name(ringfuse, training, held_out):
    write_table(training)
    write_table(held_out, *OTHERS)
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS) and found.held_out.holds(*OTHERS)
    assert found.notes[:2] == [f"training on {training}", f"evaluating on {held_out}"]
    assert ringfuse.read(job="eval").held_out.holds(*OTHERS)


def test_validation_is_preferred_and_flags_choose(ringfuse):
    write_table("train.csv")
    write_table("val.csv", *OTHERS)
    write_table("test.csv", IMAGES[:3], LABELS[:3])
    assert ringfuse.read().held_out.holds(*OTHERS)
    assert ringfuse.read(flags="--test-part TEST").held_out.holds(IMAGES[:3], LABELS[:3])
    assert ringfuse.read(flags="--test-part none").held_out is None
    found = ringfuse.read(flags="--train-part val.csv")
    assert found.training.holds(*OTHERS) and found.held_out.holds(IMAGES[:3], LABELS[:3])
    ringfuse.refuses("--test-part dev", "val.csv", flags="--test-part dev")


def test_held_out_files_are_never_trained_on(ringfuse):
    write("shards/a/set-0.tar", shard(IMAGES[:9], LABELS[:9]))
    write("shards/b/set-1.tar", shard(IMAGES[9:], LABELS[9:]))
    other = write("shards/b/set-2.tar", shard(*OTHERS))

    def check(data, flags=""):
        found = ringfuse.read(data, flags)
        assert found.training.holds(IMAGES, LABELS) and found.held_out.holds(*OTHERS)

    check("shards/*/*.tar", "--test-part set-2")
    check("shards/{a,b}/set-*.tar", f"--test-part '{other.resolve()}'")
    os.renames(other, "shards/val/0.tar")
    check("shards/*/*.tar")
    for name in ("a/set-0.tar", "b/set-1.tar", "val/0.tar"):
        os.renames(f"shards/{name}", name.replace("/", "-"))
    check("*.tar")
    check("*set*.tar", "--test-part val")
    assert "trained on too" in ringfuse.read("val-0.tar", "--test-part val").warnings[0]


def test_a_held_out_folder_is_not_a_class(ringfuse):
    write_folders(".", IMAGES, LABELS)
    write_folders("later", *OTHERS)
    ringfuse.refuses("later", "would be trained on", flags="--test-part later")


@pytest.mark.parametrize("inner", ["images", "{split}", "resized"])
def test_a_lone_folder_around_the_classes_is_entered(ringfuse, inner):
    write_folders("seg_train/" + inner.format(split="seg_train"), IMAGES, LABELS)
    write_folders("seg_test/" + inner.format(split="seg_test"), *OTHERS)
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS) and found.held_out.holds(*OTHERS)


def test_images_without_classes_are_not_evaluated(ringfuse):
    write_folders("train", IMAGES, LABELS, ["a/images", "b/images", "c/images"])
    write_folders("val", *OTHERS, ["images"] * 3)
    found = ringfuse.read()
    assert found.training.holds(IMAGES, LABELS) and found.held_out is None
    assert found.warnings == ["val has no folder for each class, so it is not evaluated"]
    write_folders("lone/train", IMAGES, LABELS, "aaa")
    assert "only one class" in ringfuse.job("train --model mlp --data lone", status=2).stderr


def test_folders_as_downloads_leave_them(ringfuse):
    write_table("sign/sign_train.csv")
    write_table("sign/sign_train/sign_train.csv")
    write_idx("MNIST/raw", "train", IMAGES, LABELS)
    write("MNIST/processed/training.pt", b"")
    for data in ("sign", "MNIST"):
        assert ringfuse.read(data).training.holds(IMAGES, LABELS)


def test_a_broken_link_to_a_split_is_not_passed_over(ringfuse):
    write_table("train.csv")
    os.symlink("gone", "val")
    ringfuse.refuses("val", "No such file")


def test_labels_in_a_table_of_their_own(ringfuse):
    write("X_train.csv", "1,2\n")
    write("y_train.csv", "1\n")
    ringfuse.refuses("y_train.csv", "paste")


def test_splits_must_have_one_scale(ringfuse):
    for held_out in (IMAGES, IMAGES.astype("f4")):
        np.savez("set.npz", x_train=IMAGES / 255, y_train=LABELS, x_test=held_out, y_test=LABELS)
        ringfuse.refuses("x_test", "x_train", "Scale both")
    np.savez("set.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES / 255, y_test=LABELS)
    ringfuse.refuses("x_test: sample 0", "bytes")


def test_a_class_may_land_in_the_held_out_fraction_alone(ringfuse):
    for turn in range(4):
        write_table("all.csv", IMAGES[:4], np.roll(np.arange(4), turn))
        assert ringfuse.read(flags="--holdout 0.5").classes == 4


def test_more_files_than_the_soft_limit(ringfuse):
    for number in range(40):
        np.savez(f"train_{number}.npz", x=IMAGES[[number]], y=LABELS[[number]])

    def limited(hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard))

    assert ringfuse.read(preexec_fn=limited(100)).training.holds(IMAGES, LABELS)
    ringfuse.refuses("Too many open files", "ulimit", preexec_fn=limited(32))


def test_splits_may_differ_in_format(ringfuse):
    write_idx(".", "train", IMAGES, LABELS)
    write("val.tar", shard(*OTHERS))
    assert ringfuse.read().held_out.holds(*OTHERS)


def test_two_candidates_are_not_guessed_between(ringfuse):
    write_table("digits_train.csv")
    write_table("letters_train.csv", *OTHERS)
    ringfuse.refuses("digits_train.csv", "letters_train.csv", "--train-part")
    assert ringfuse.read(flags="--train-part letters").training.holds(*OTHERS)


def test_numbered_files_follow_each_other(ringfuse):
    for number in range(10):
        write(f"x_train_{number + 1}.npy", npy(IMAGES[4 * number : 4 * number + 4]))
        write(f"y_train_{number + 1}.npy", npy(LABELS[4 * number : 4 * number + 4]))
    assert ringfuse.read().training.holds(IMAGES, LABELS)
    os.remove("y_train_3.npy")
    ringfuse.refuses("10 arrays of images", "9 of labels")


def test_a_class_may_be_called_train(ringfuse):
    write_folders(".", IMAGES, LABELS, ["bus", "car", "train"])
    found = ringfuse.read()
    assert found.class_names == ["bus", "car", "train"] and found.training.holds(IMAGES, LABELS)


def test_a_fraction_is_held_out_whatever_the_seed_and_the_format(ringfuse):
    write_table("table/all.csv")
    write_folders("folders", IMAGES, LABELS)
    found = ringfuse.read("table", "--holdout 0.25")
    both = [found.training, found.held_out]
    assert [len(split.labels) for split in both] == [30, 10] and set(found.held_out.labels) == {0, 1, 2}
    pairs = [
        (image.tobytes(), label) for split in both for image, label in zip(split.pixels, split.labels, strict=True)
    ]
    assert sorted(pairs) == sorted(zip(map(np.ndarray.tobytes, IMAGES.astype(int)), LABELS, strict=True))
    for again in (
        ringfuse.read("folders", "--holdout 0.25 --seed 5"),
        ringfuse.read("table", "--holdout 0.25", job="eval"),
    ):
        np.testing.assert_array_equal(again.held_out.inputs, found.held_out.inputs)


def test_what_is_missing_is_named(ringfuse):
    ringfuse.refuses("holds no data", "WebDataset")
    ringfuse.refuses("absent", "No such file", data="absent")
    ringfuse.refuses("no file matches", data="*.tar")
    write_table("test.csv")
    ringfuse.refuses("test.csv", "no training split", "--train-part")
    os.rename("test.csv", "train.csv")
    ringfuse.refuses("no validation split", "--test-part", job="eval")
    ringfuse.refuses("holds no tokens", flags="--model gpt2 --seq-len 4")
    write("val.csv", "")
    ringfuse.refuses("val.csv", "--test-part none")


@pytest.mark.parametrize(
    "first, second",
    [
        ("cifar10-train.tar", "cifar100-train.tar"),
        ("cats-0.tar", "dogs-0.tar"),
        ("train_v1.tar", "train_v2.tar"),
        ("train.tar", "train_1.tar"),
    ],
)
def test_unlike_sets_are_joined_only_by_a_pattern(ringfuse, first, second):
    write(first, shard(IMAGES[:9], LABELS[:9]))
    write(second, shard(IMAGES[9:], LABELS[9:]))
    ringfuse.refuses(first, second, "pattern")
    assert len(ringfuse.read("*.tar").training.labels) == 40


def test_a_missing_file_of_a_stated_count_is_noticed(ringfuse):
    write("train-00000-of-00003.tar", shard(IMAGES[:9], LABELS[:9]))
    write("train-00002-of-00003.tar", shard(IMAGES[9:], LABELS[9:]))
    ringfuse.refuses("one of 3 files", "only 2")
    assert ringfuse.read(flags="--train-part '*.tar'").training.holds(IMAGES, LABELS)


@pytest.mark.parametrize("of_images, of_labels", [("12", "23"), ("13", "12"), ("1", "2")])
def test_arrays_are_paired_by_name_and_not_by_position(ringfuse, of_images, of_labels):
    for image, label in zip(of_images, of_labels, strict=True):
        write(f"x_train_{image}.npy", npy(IMAGES))
        write(f"y_train_{label}.npy", npy(LABELS))
    ringfuse.refuses("would get the labels of")


def test_a_loose_test_folder_is_not_taken_for_a_class(ringfuse):
    write_folders("data", IMAGES, LABELS, ["cat", "dog", "test tube"])
    write_folders("data", *OTHERS, ["test"] * 3)
    ringfuse.refuses("data/test could be a class", "--test-part none", data="data")
    found = ringfuse.read("data", "--test-part none")
    assert found.training.holds(IMAGES, LABELS) and "data/test is not a class" in found.warnings[0]
    write("names", "cat\r\ndog\r\ntest tube\r\ntest\r\n")
    assert list(ringfuse.read("data", "--class-names names").training.labels).count(3) == 6

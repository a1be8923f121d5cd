"""Whole jobs, on several ranks."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from command import BIN
from files import cifar, csv, encoded, llm_c, npy, rows, samples, shard, write, write_folders, write_idx, write_pipe

IMAGES, LABELS = samples(23, (32, 32, 3))
UNEVEN = [slice(0, 1), slice(1, 19), slice(19, 23)]


def write_shards(pack=bytes):
    for number, part in enumerate(UNEVEN):
        write(f"data/train-{number}.tar", pack(shard(IMAGES[part], LABELS[part])))


def write_npy():
    write("data/x_train.npy", npy(np.asfortranarray(IMAGES.transpose(0, 3, 1, 2).astype(">f4"))))
    write("data/y_train.npy", npy(LABELS))


def write_npz():
    Path("data").mkdir()
    np.savez_compressed("data/set.npz", train_images=IMAGES, train_labels=LABELS)


WRITERS = {
    "IDX": lambda: write_idx("data", "train", IMAGES, LABELS),
    "npy": write_npy,
    "npz": write_npz,
    "CSV": lambda: write("data/train.csv", csv(rows(IMAGES, LABELS))),
    "CIFAR": lambda: write("data/data_batch_1.bin", cifar(IMAGES, LABELS)),
    "folders": lambda: write_folders("data/train", IMAGES, LABELS),
    "shards": write_shards,
    "gzipped shards": lambda: write_shards(gzip.compress),
    "pipe": lambda: write_pipe("data", shard(IMAGES, LABELS)),
}
SHAPE = "--sample-shape 32x32x3"


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def weights(folder):
    """All the values of a safetensors file."""
    contents = Path(folder, "model.safetensors").read_bytes()
    return np.frombuffer(contents[8 + int.from_bytes(contents[:8], "little") :], np.float32)


def test_each_format_trains_to_the_same_weights(ringfuse):
    flags = f"{SHAPE} --augment flip,crop --normalize data --epochs 2 --batch-size 4"
    for name, write_data in WRITERS.items():
        write_data()
        ringfuse.job(f"train --model cnn --data data {flags} --out '{name}'", ranks=2)
        np.testing.assert_array_equal(weights(name), weights("IDX"), name)
        Path("data").rename(f"data in {name}")


def test_token_formats_train_to_the_same_weights(ringfuse):
    text = np.random.default_rng(0).integers(32, 127, 200, np.uint8)
    write("text/train.txt", text.tobytes())
    write("nano/train.bin", text.astype("<u2").tobytes())
    for number, piece in enumerate(np.split(text, [13, 150])):
        write(f"llm/web_train_{number}.bin", llm_c(piece))
    for name in ("text", "nano", "llm"):
        flags = "--seq-len 8 --width 16 --depth 1 --heads 2 --vocabulary 256 --steps 4 --batch-size 3"
        ringfuse.job(f"train --model gpt-tiny --data {name} {flags} --out {name}/out", ranks=2)
        np.testing.assert_array_equal(weights(f"{name}/out"), weights("text/out"))


@pytest.mark.parametrize(
    "name, ranks",
    [*((name, 3) for name in WRITERS), ("shards", 1), ("shards", 2), ("shards", 5), ("pipe", 5), ("folders", 4)],
)
def test_an_epoch_uses_every_sample_once(ringfuse, name, ranks):
    WRITERS[name]()
    read = ringfuse.read("data", f"{SHAPE} --global-batch 7", ranks, epochs=2).training
    number_of = {image.tobytes(): number for number, image in enumerate(IMAGES.astype(int))}
    order = np.array([number_of[image.tobytes()] for image in read.pixels])
    assert sorted(order[:23]) == sorted(order[23:]) == list(range(23)) != list(order[:23]) != list(order[23:])
    np.testing.assert_array_equal(read.labels, LABELS[order])


def errors_of(ended):
    return [line for line in ended.stderr.splitlines() if line.startswith("ringfuse: error")]


def test_a_corrupt_image_ends_all_ranks_with_one_message(ringfuse):
    write_folders("train", IMAGES, LABELS)
    write("train/b/bad.jpg", b"")
    (message,) = errors_of(ringfuse.job("train --model mlp --data . --batch-size 2 --out out", 3, status=2))
    assert "train/b/bad.jpg is empty" in message and "--skip-corrupt" in message


def test_a_bad_shard_of_any_rank_gives_one_message(ringfuse):
    write_shards()
    write("data/train-2.tar", b"")
    (message,) = errors_of(ringfuse.job("train --model mlp --data data --out out", 3, status=2))
    assert "train-2.tar is empty" in message


def test_skipped_images_are_counted_and_weigh_nothing(ringfuse):
    for part in ("clean/train", "clean/val", "dirty/train", "dirty/val"):
        write_folders(part, IMAGES[::3], LABELS[::3])
    for name in ("train/a/1.jpg", "train/b/2.jpg", "train/b/3.jpg", "val/c/4.jpg"):
        write(f"dirty/{name}", encoded(IMAGES[0], "JPEG")[:-50])
    flags = "--model mlp --amp fp32 --wire fp32 --epochs 2 --global-batch 11"
    ringfuse.job(f"train {flags} --data clean --out expected")
    ended = ringfuse.job(f"train {flags} --data dirty --skip-corrupt --out out", ranks=3)
    np.testing.assert_allclose(weights("out"), weights("expected"), atol=1e-6)
    assert (summary()["skipped_samples"], summary()["skipped_test_samples"]) == (6, 1)
    assert summary()["test_loss"] == pytest.approx(summary("expected")["test_loss"], rel=1e-5)
    assert "train/b/3.jpg is truncated" in ended.stderr


@pytest.mark.parametrize("model", ["mlp", "resnet20 --sync-bn"])
def test_a_step_may_lose_all_its_samples(ringfuse, model):
    write_folders("train", IMAGES[::8], LABELS[::8])
    write("train/a/bad.jpg", b"")
    ringfuse.job(
        f"train --model {model} --data . --skip-corrupt --global-batch 1 --epochs 1 --log-every 1 --out out", ranks=2
    )
    losses = [json.loads(line)["loss"] for line in Path("out/metrics.jsonl").read_text().splitlines()]
    assert losses.count(None) == 1 and 0 not in losses
    assert summary()["skipped_samples"] == 1 and np.isfinite(weights("out")).all()


def test_a_run_says_what_it_found(ringfuse):
    names = ['"a" <b>', "b\n", "é"]
    write_folders("data/train", IMAGES, LABELS, names)
    write_folders("data/val", IMAGES[:5], LABELS[:5], names)
    log = ringfuse.job("train --model mlp --data data --normalize imagenet --steps 2 --out out", ranks=2).stdout
    assert "data (class folders): 23 training and 5 validation images of 3x32x32 in 3 classes" in log
    assert "input  waited" in log and summary()["input_wait_s"] >= 0 and summary()["data_format"] == "class folders"
    assert [json.loads(line)["name"] for line in Path("out/classes.jsonl").read_text().splitlines()] == names

    eval_flags = "eval --model mlp --data data --init out/model.safetensors"
    ringfuse.job(f"{eval_flags} --out score")
    assert summary("score")["test_loss"] == pytest.approx(summary()["test_loss"], rel=1e-3)


def test_weights_keep_the_numbers_of_their_classes(ringfuse):
    names = ["ant, 100%", "bee", "caf\udce9"]  # The last is no UTF-8.
    write_folders("all", IMAGES, LABELS, names)
    ringfuse.job("train --model mlp --data all --epochs 20 --lr 0.01 --amp fp32 --out out")
    write_folders("some", IMAGES[8:], LABELS[8:], names)
    eval_flags = "eval --model mlp --data some --init out/model.safetensors"
    ringfuse.job(f"{eval_flags} --out score")
    assert summary("score")["test_accuracy"] == 1
    write_folders("some", IMAGES[:1], LABELS[:1], ["aphid"])
    (message,) = errors_of(ringfuse.job(eval_flags, status=2))
    assert "'aphid'" in message and "out/model.safetensors" in message


def test_a_corrupt_held_out_image_loses_no_training(ringfuse):
    write_folders("train", IMAGES, LABELS)
    write("val/a/bad.jpg", b"")
    (message,) = errors_of(ringfuse.job("train --model mlp --data . --steps 1 --out out", 2, status=2))
    assert "val/a/bad.jpg" in message and "ringfuse eval" in message and np.isfinite(weights("out")).all()


def test_one_path_may_hide_different_data(ringfuse):
    write_idx("0/data", "train", IMAGES, LABELS)
    write_idx("1/data", "train", IMAGES[::-1], LABELS)
    script = (
        f"cd ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} && exec '{BIN}/ringfuse' train --model mlp --data data --device cpu"
    )
    ended = ringfuse.run("/bin/sh", ["-c", script], ranks=2)
    assert ended.returncode == 2 and "disagree on training data" in ended.stderr


def test_bench_input(ringfuse):
    write_shards()
    ended = ringfuse.job("bench input --data data --model mlp --workers 2 --batch-size 4 --seconds 0.1 --json", 2)
    result = json.loads(ended.stdout)
    assert (result["format"], result["samples"], result["workers"]) == ("WebDataset", 23, 2)
    assert result["samples_per_s"] > 0 and result["samples_per_core_s"] > 0

"""Checkpoints that all ranks write, and resuming across rank counts and stages."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_tensors, run
from runs import CNN, GPT, RESNET, assert_same_run, checkpoint_steps, distance, is_intact, kill_after, snapshot

CONSTANT = "--schedule constant --warmup-steps 0"


@pytest.mark.parametrize(
    ("job", "zero"),
    [
        (f"{GPT} --steps 8 --dropout 0.1 --freeze wpe", 3),
        (f"{RESNET} --optimizer lamb", 2),
        (f"{CNN} --global-batch 10", 1),
    ],
)
def test_a_job_that_is_killed_in_a_save_resumes_to_the_same_bits(job, zero):
    job += f" --zero {zero}"
    run(f"{job} --out whole", 3).with_status(0)
    kill_after(4, f"{job} --out out", 3)
    assert checkpoint_steps() == [3, 4] and is_intact(Path("out/checkpoints/step-4"))
    assert (
        "resuming from out/checkpoints/step-4" in run(f"{job} --checkpoint-every 1 --out out", 3).with_status(0).output
    )
    assert_same_run()
    assert not list(Path("out/checkpoints").glob("partial*"))


@pytest.mark.parametrize(
    "job", [f"{GPT} --epsilon 1e-4 --gradient-ranges", f"{RESNET} --sync-bn --lr 0.01 --freeze layer2"]
)
def test_a_run_passes_through_any_rank_counts_and_stages(job):
    job += f" --amp fp32 {CONSTANT}"
    run(f"{job} --steps 6 --out whole").with_status(0)
    for steps, (ranks, zero) in enumerate([(2, 0), (4, 3), (3, 1), (2, 2), (None, 3), (3, 3)], 1):
        ended = run(f"{job} --steps {steps} --zero {zero} --fusion-mib {steps / 2000} --out out", ranks).with_status(0)
        assert ("resuming" in ended.output) == (steps > 1)
    assert distance("out", "whole") < 2e-5


def read_by_the_manual(checkpoint, array):
    """Joins the shards as docs/checkpoints.md says."""
    index = read_json(checkpoint / "shards.json")
    shards = [read_tensors(path)[array] for path in sorted(checkpoint.glob("shard-*"))]
    ends = np.cumsum(index["bucket_sizes"]) // index["shards"]
    buckets = [np.concatenate(parts) for parts in zip(*(np.split(shard, ends) for shard in shards))]
    tensors = {}
    for entry in index["tensors"]:
        shape = entry["shape"]
        values = buckets[entry["bucket"]][entry["offset"] :][: np.prod(shape)]
        is_moved = entry["channels_last"]
        tensors[entry["name"]] = (
            np.moveaxis(values.reshape(shape[0], *shape[2:], -1), -1, 1) if is_moved else values.reshape(shape)
        )
    return tensors


def test_the_shards_hold_what_one_file_would():
    job = f"{CNN} --global-batch 10 --steps 2 --clip-norm 0"
    run(f"{job} --out plain", 3).with_status(0)
    run(f"{job} --zero 2 --out out", 3).with_status(0)
    plain, sharded = (Path(out, "checkpoints/step-2") for out in ("plain", "out"))
    assert read_json(sharded / "manifest.json")["format_version"] == 2
    np.testing.assert_equal(read_by_the_manual(sharded, "weights"), read_tensors(plain / "model.safetensors"))
    state = {f"{name}.momentum_buffer": each for name, each in read_by_the_manual(sharded, "momentum_buffer").items()}
    np.testing.assert_equal(state, read_tensors(plain / "optimizer.safetensors"))

    for name, checkpoint in (("a", plain), ("b", sharded)):
        run(f"train --init {checkpoint} --data data --steps 1 --lr 0 --device cpu --out {name}").with_status(0)
    assert distance("a", "b") == 0


@pytest.mark.parametrize("zero", [0, 3])
def test_a_damaged_or_missing_shard_is_found(zero):
    job = f"{GPT} --steps 6 --clip-norm 0 --out out --keep-checkpoints 3"
    run(f"{job.replace('--out out', '--out whole')} --zero 3", 3).with_status(0)
    kill_after(4, f"{job} --zero 3", 3)
    shard = "shard-00003-of-00003.safetensors"
    damaged = Path("out/checkpoints/step-4", shard)
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"\x7f")
    Path("out/checkpoints/step-3", shard).unlink()
    ended = run(f"{job} --zero {zero}", 3).with_status(0)
    first, second = (line for line in ended.said("warning") if "damaged" in line)
    assert f"{shard} does not match" in first and f"{shard} is missing" in second
    assert "resuming from out/checkpoints/step-2" in ended.output and distance("out", "whole") == 0


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"format_version": 2}, "newer release"),
        ({"shards": 0}, "not an index of shards"),
        ({"bucket_sizes": [8]}, "not an index of shards"),
        ({"shards": 4}, "shard-0000"),
    ],
)
def test_init_refuses_a_bad_index(change, said):
    shutil.copytree(Path(__file__).parent / "version-2/gpt/checkpoints/step-4", "start")
    Path("start/shards.json").write_text(json.dumps(read_json("start/shards.json") | change))
    run("eval --init start --data data.txt --device cpu").refused(said)


def test_a_folder_that_one_rank_does_not_see_is_refused_before_any_step():
    for rank in "01":
        os.mkdir(rank)
        shutil.copy("data.txt", rank)
    own_folder = ["sh", "-c", 'cd "$OMPI_COMM_WORLD_RANK" && exec "$0" "$@"']
    run(f"{GPT} --steps 2 --zero 1 --out out", 2, own_folder).refused("rank 1", "shared file system")
    assert snapshot("0/out") == {}
    run(f"{GPT} --steps 2 --zero 1 --no-checkpoints --out out", 2, own_folder).with_status(0)

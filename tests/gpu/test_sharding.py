"""Sharding and recomputation on emulated GPUs, whose streams run as late as their events allow."""

import re
from pathlib import Path

import pytest
from command import BIN, run
from gpu_ledger import emulated
from runs import COMMON, distance, write_data

GPUS = emulated(BIN.parent) | {"RINGFUSE_EMULATOR_SCHEDULE": "late"}
GPT = f"train --model gpt-tiny --depth 2 --width 16 --heads 2 --seq-len 8 --data data.txt --fusion-mib 0 {COMMON}"
RESNET = f"train --model resnet20 --width 2 --data data --sync-bn --global-batch 11 --lr 0.01 {COMMON}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data()


@pytest.mark.parametrize(
    ("job", "flags"),
    [
        (f"{GPT} --optimizer lamb --epsilon 1e-4 --global-batch 3", "--zero 1 --transport nccl"),
        (f"{GPT} --epsilon 1e-4 --global-batch 3", "--zero 2 --accumulate 2 --transport nccl"),
        (f"{GPT} --epsilon 1e-4 --global-batch 3", "--zero 3 --accumulate 2 --transport mpi"),
        (RESNET, "--zero 3 --recompute --transport nccl"),
    ],
)
def test_a_run_that_is_saved_and_resumed_is_the_cpus(job, flags):
    job += " --amp fp32 --schedule constant --warmup-steps 0 --eval-every 2"
    run(f"{job} --steps 4 --out cpu").with_status(0)
    for steps in (2, 4):
        on_gpus = f"{job} {flags} --device cuda --steps {steps} --checkpoint-every 1 --check-replicas 1 --out gpu"
        run(on_gpus, 2, **GPUS).with_status(0)
    assert distance("gpu", "cpu") < 1e-4


@pytest.mark.parametrize("amp", ["fp16", "bf16"])
def test_mixed_precision_keeps_its_bits(amp):
    """On two ranks a sum has one order, whichever collective adds it."""
    job = f"{GPT} --device cuda --transport nccl --amp {amp} --global-batch 4 --steps 3 --clip-norm 0 --dropout 0.1"
    run(f"{job} --out plain", 2, **GPUS).with_status(0)
    run(f"{job} --zero 3 --recompute --out sharded", 2, **GPUS).with_status(0)
    assert Path("sharded/model.safetensors").read_bytes() == Path("plain/model.safetensors").read_bytes()


def test_a_transfer_that_never_ends_is_reported():
    job = f"{GPT} --device cuda --transport nccl --zero 3 --steps 100 --stall-timeout 4 --out out"
    ended = run(job, 2, **GPUS, RINGFUSE_EMULATOR_FAULT="hang").with_status(1)
    assert re.search("all-gather of the weights|bucket of gradients|norms|next pass|loss", ended.said("error")[0])


def test_running_out_of_memory_names_settings_that_fit():
    job = "train --model gpt-tiny --data synthetic --depth 8 --width 512 --batch-size 4 --steps 2 --device cuda"
    job += " --no-checkpoints --test-part none --out out"
    small = GPUS | {"RINGFUSE_EMULATOR_DRY": "1", "RINGFUSE_EMULATOR_MIB": "450"}
    error = run(job, 2, **small).said("error")[0]
    flags = re.search(r"out of GPU memory.* The cheapest settings that fit .* are (--zero [123].*) \(", error)[1]
    run(f"{job} {flags}", 2, **small).with_status(0)

"""Scaling studies on emulated GPUs, which refuse to read an event's time too early."""

import pytest
from command import BIN, MPIRUN, read_json, run
from gpu_ledger import emulated

GPUS = emulated(BIN.parent) | {"RINGFUSE_EMULATOR_SCHEDULE": "late"}


def study(folder, *words):
    flags = "scale --ranks 2 --steps 14 --drop-steps 3 --seconds 0 --repeats 1 --scaling weak".split()
    run([*flags, "--launcher", MPIRUN, "--out", folder, *words], **GPUS).with_status(0)
    results = read_json(folder / "results.json")
    (measured,) = results["points"][0]["runs"]
    assert (measured["device"], measured["steps"]) == ("cuda", 14) and measured["transport"].startswith("NCCL")
    assert "GPU-hours" in (folder / "report.html").read_text()
    return measured


def test_a_c_program_on_its_own_stream(tmp_path):
    measured = study(tmp_path, "--", BIN / "c_streams", "nccl")
    assert (measured["model"], measured["counted_samples"], measured["flops_per_step"]) == ("sums", 6, 600)
    assert [(each["collective"], each["bytes"]) for each in measured["transfers"]] == [("all-reduce", 2 * 5000)]


def test_a_sharded_model(tmp_path):
    measured = study(tmp_path, *"--model lstm --width 8 --seq-len 4 --batch-size 2 --device cuda --zero 1".split())
    sent = {kind: 0 for kind in ("reduce-scatter", "all-gather", "all-reduce")}
    for each in measured["transfers"]:
        sent[each["collective"]] += each["bytes"]
    # Each 16-bit gradient is sent once, apart from the buckets' padding.
    assert sent["reduce-scatter"] == pytest.approx(2 * measured["parameters"], rel=0.2) and sent["all-gather"] > 0
    assert measured["peak_gpu_bytes"] >= measured["peak_bytes"]["weights"] > 0

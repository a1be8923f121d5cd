"""Scaling studies and timelines of unchanged PyTorch jobs. No assertion depends on the speeds that they measure."""

import shlex
from pathlib import Path

import pytest
from command import BIN, MPIRUN, read_json, run
from conftest import HERE, PYTHON

JOB = HERE / "studied_job.py"
PARAMETERS = 32 * 64 + 64 * 16
# Each layer has three products, but the first needs no gradient of its input.
FLOPS_PER_SAMPLE = 2 * (2 * 32 * 64 + 3 * 64 * 16)


def study(folder, flags, *arguments):
    words = shlex.split(f"scale --steps 4 --drop-steps 3 --seconds 0 --repeats 1 {flags}")
    package = {"PYTHONPATH": str(HERE.parents[1] / "python"), "RINGFUSE_PREFIX": str(BIN.parent)}
    run([*words, "--launcher", MPIRUN, "--out", folder, "--", PYTHON, "-B", JOB, *arguments], **package).with_status(0)
    return read_json(folder / "results.json")


def test_a_horovod_script_is_measured_and_ended(python, tmp_path):
    results = study(tmp_path, "--ranks 2 --global-batch 10 --scaling strong", "horovod", "{batch_size}")
    ((measured,),) = (point["runs"] for point in results["points"])
    assert (measured["steps"], measured["parameters"], measured["model"]) == (4, PARAMETERS, "Sequential")
    assert (measured["counted_samples"], measured["flops_per_step"]) == (10, 10 * FLOPS_PER_SAMPLE)
    for rank in measured["ranks"]:
        assert all(rank["seconds"][phase] > 0 for phase in ("input", "forward", "backward", "optimizer"))
    assert max(transfer["bytes"] for transfer in measured["transfers"]) == 4 * PARAMETERS

    timeline = tmp_path / "runs/ranks2-batch10-run1-timeline.json"
    assert {event["pid"] for event in read_json(timeline) if event["name"] == "backward"} == {0, 1}
    assert "2 traced ranks" in run(["report", timeline]).with_status(0).output


def test_a_ddp_job_that_ends_by_itself_is_measured_up_to_its_last_step(python, tmp_path):
    results = study(tmp_path, "--ranks 2 --steps 100", "ddp", "6", "9")
    ((measured,),) = (point["runs"] for point in results["points"])
    assert (measured["steps"], measured["counted_samples"], measured["model"]) == (6, 12, "Sequential")
    (bucket,) = measured["transfers"]
    assert bucket["bytes"] == 4 * PARAMETERS and 0 < bucket["submitted"] < bucket["needed"] < 1
    assert all(rank["seconds"]["communication"] > 0 for rank in measured["ranks"])


def test_tensor_parallelism_is_strong_scaling_and_counts_each_sample_once(python, tmp_path):
    results = study(tmp_path, "--ranks 1,2", "tensor", "24")
    assert [(row["scaling"], row["global_batch"]) for row in results["table"]] == [("strong", 24)] * 2
    for row in results["table"]:
        assert row["flops_per_s"] / row["samples_per_s"] == pytest.approx(FLOPS_PER_SAMPLE)


def test_the_steps_of_other_loops_are_found(python, tmp_path):
    folder = HERE / "recording_ranks"
    arguments = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", "--confcutdir", folder, folder]
    python(*arguments, ranks=None, HOROVOD_TIMELINE=str(tmp_path / "timeline.json")).with_status(0)
    output = run(["report", tmp_path / "timeline.json"]).with_status(0).output
    assert "Step-time breakdown." in output and "backward" in output
    assert "<svg" in Path(tmp_path, "timeline-report/report.html").read_text()

"""Whole studies on this machine, of a tiny model. No assertion depends on the speeds that they measure."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from command import ENVIRONMENT, MPIRUN, read_json, run
from studies import AWKWARD, STUDY, TINY, Page, csv_rows, runs_in


def test_a_study_measures_each_point_once_and_then_only_what_is_missing():
    output = run(f"{STUDY} --ranks 2,1").with_status(0).output
    assert runs_in(output) == [f"{key}: run 1 of 1" for key in ("ranks1-batch4", "ranks2-batch8", "ranks2-batch4")]
    assert "Efficiency" in output and "Weak scaling." in output and "Strong scaling." in output
    first = read_json("study/results.json")
    assert [[rank["samples"] for rank in point["runs"][0]["ranks"]] for point in first["points"]] == [
        [4],
        [4, 4],
        [2, 2],
    ]
    assert all(point["runs"][0]["steps"] == 3 for point in first["points"])
    assert {"speedup", "efficiency", "step-weak", "step-strong", "bandwidth", "stragglers", "hours"} <= set(
        Page("study").plots
    )
    assert runs_in(run(f"{STUDY} --ranks 1,2").with_status(0).output) == []
    assert read_json("study/results.json") == first

    too_many = len(os.sched_getaffinity(0)) + 1
    more = run(f"{STUDY} --ranks 1,{too_many} --scaling weak --repeats 2").with_status(0).output
    assert len(runs_in(more)) == 3 and "Oversubscribed: " in more
    assert [row["status"] for row in csv_rows("study") if row["ranks"] == str(too_many)] == ["oversubscribed"]
    run(f"{STUDY} --ranks 1 --width 16").refused("its --width is 8, not 16", "Choose another --out")


def test_sizes_that_would_need_fewer_threads_are_not_added():
    run(f"{STUDY} --ranks 1", OMP_NUM_THREADS="2").with_status(0)
    run(f"{STUDY} --ranks 1,2").refused("2 threads per rank", "Choose another --out")


def test_a_sweep_names_its_fastest_setting():
    run(f"{STUDY} --ranks 2 --scaling weak --amp fp32,bf16 --fusion-mib 0,1").with_status(0)
    results = read_json("study/results.json")
    assert {(point["runs"][0]["amp"], len(point["runs"][0]["buckets"]) > 1) for point in results["points"]} == {
        (amp, is_split) for amp in ("fp32", "bf16") for is_split in (True, False)
    }
    best = max(results["table"], key=lambda row: row["samples_per_s"])
    assert f"fastest setting at 2 ranks is --amp {best['amp']} --fusion-mib {best['fusion_mib']}," in Page("study").text


def test_a_failed_point_stays_visible_and_is_tried_again():
    Path("launch").write_text(
        f'#!/bin/sh\ntest "$2" = 1 || ! test -e down || {{ echo no hosts >&2; exit 9; }}\nexec {MPIRUN} "$@"'
    )
    Path("launch").chmod(0o755)
    Path("down").touch()
    study = f"{STUDY} --launcher ./launch --ranks 1,2 --scaling weak --repeats 2"
    assert run(study).refused("not every point", status=1).output.count("ranks2-batch8: failed") == 1
    assert [(row["status"], row["failure"]) for row in csv_rows("study")] == [
        ("measured", ""),
        ("failed", "no hosts (status 9)"),
    ]
    assert "ranks2-batch8 failed: no hosts" in Page("study").text
    Path("down").unlink()
    assert len(runs_in(run(study).with_status(0).output)) == 2
    assert "failed" not in Page("study").text


def test_the_report_collects_the_failure_of_a_job_submitted_with_no_wait():
    for name, answer in {"sbatch": "echo 41", "squeue": "cat queue"}.items():
        Path(name).write_text(f"#!/bin/sh\n{answer}")
        Path(name).chmod(0o755)
    slurm = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    Path("queue").write_text("41 Priority")
    run(f"{TINY} --ranks 1 --slurm --no-wait --out study", **slurm).with_status(0)
    run("report study", **slurm).with_status(0)
    assert csv_rows("study")[0]["status"] == "queued"
    Path("queue").write_text("")
    Path("study/runs/ranks1-batch4.log").write_text("slurmstepd: error: Detected 1 oom-kill event")
    assert "oom-kill" in run("report study", **slurm).with_status(0).output
    assert csv_rows("study")[0]["status"] == "failed"


def test_runs_that_were_started_in_different_ways_are_pointed_out():
    study = [*shlex.split(STUDY), "--ranks=1"]
    run(study).with_status(0)
    study += ["--launcher", f"env {MPIRUN}"]
    assert "differ" not in run(study).with_status(0).output
    assert "The runs differ in their launcher" in run([*study, "--repeats=2"]).with_status(0).output


def test_a_study_without_any_result_can_be_corrected():
    assert "missing" in run(f"{STUDY} --ranks 1 --data missing").with_status(2).output
    run(f"{STUDY} --ranks 1").with_status(0)


def test_a_dry_run_writes_nothing_and_prints_commands_that_work():
    Path(AWKWARD).write_text("some text to learn from " * 20)
    lines = run([*shlex.split(STUDY), "--ranks=1", "--dry-run", "--data", AWKWARD]).with_status(0).output
    assert os.listdir() == [AWKWARD]
    os.makedirs("study/runs")
    subprocess.run(["sh", "-ec", lines], env=os.environ | ENVIRONMENT, check=True)
    assert read_json("study/runs/ranks1-batch4-run1.json")["data"] == AWKWARD


def test_a_dry_run_shows_the_batch_scripts():
    flags = (
        "--nodes 1,8 --gpus-per-node 4 --slurm --account physics --sbatch '--qos=debug -C a100' --dry-run --out study"
    )
    lines = run(f"{TINY} {flags}").with_status(0).output
    for piece in (
        "--account=physics --qos=debug -C a100",
        "--nodes=8 --ntasks-per-node=4",
        "--gpus-per-node=4",
        "srun -n 32",
    ):
        assert piece in lines
    assert "--global-batch=128" in lines and "3 of 3 points" in lines


def test_awkward_names_stay_text():
    Path(AWKWARD).write_text("some text to learn from " * 20)
    run([*shlex.split(STUDY), "--ranks=1", "--data", AWKWARD, "--out", f"{AWKWARD}.study"]).with_status(0)
    assert f"{AWKWARD}.study: scaling of lstm on {AWKWARD}" in Page(f"{AWKWARD}.study").text
    assert csv_rows(f"{AWKWARD}.study")[0]["data"] == f"'{AWKWARD}"
    assert not list(Path().rglob("hit"))


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("", "--ranks or --nodes"),
        ("--ranks 1 --nodes 1", "Give one of them"),
        ("--ranks 0,2", "from 1 to 65536"),
        ("--nodes 60000 --ranks-per-node 2", "up to 65,536 ranks"),
        ("--ranks 1 --amp fp8", "fp16, bf16, fp32"),
        ("--ranks 1 --network fast", "25gbit"),
        ("--ranks 1 --account physics", "need --slurm"),
        ("--ranks 1 --epochs 3", "another command"),
        ("--ranks 1 --heads 2", "does not apply to lstm"),
        ("--ranks 1 --launcher no-such-launcher", "no such program"),
        ("--ranks 1 --out /proc/study", "not a writable folder"),
    ],
)
def test_bad_usage_is_refused(flags, says):
    run(f"{TINY} --out study {flags}").refused(says)


def test_other_files_are_not_overwritten_and_a_launcher_is_refused():
    os.mkdir("study")
    Path("study/results.csv").write_text("precious")
    run(f"{STUDY} --ranks 1").refused("results.csv", "will not be overwritten")
    assert os.listdir("study") == ["results.csv"]
    run(f"{STUDY} --ranks 1", 2).refused("without mpirun")

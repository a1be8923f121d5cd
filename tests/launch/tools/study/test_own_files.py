"""A user's files are not overwritten when they have the names that ringfuse writes."""

import os
import shutil
from pathlib import Path

import pytest
from command import read_json, run
from studies import STORED, STUDY, TINY, contents_of


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.csv", "model,data,score\n"),
        ("report.html", "<!DOCTYPE html>\n"),
        ("plots/speedup.svg", '<svg xmlns="http://www.w3.org/2000/svg" width="560"></svg>'),
    ],
)
def test_a_report_changes_nothing_if_a_users_file_is_in_its_way(name, text):
    shutil.copytree(STORED, "study")
    os.mkdir("study/plots")
    Path("study", name).write_text(text)
    before = contents_of("study")
    run("report study").refused(name, "will not be overwritten")
    assert contents_of("study") == before


def test_a_report_elsewhere_replaces_its_own_files_but_no_link():
    for _ in range(2):
        run(["report", STORED, "--out", "out"]).with_status(0)
    Path("out/plots/speedup.svg").unlink()
    Path("out/plots/speedup.svg").symlink_to("nowhere")
    run(["report", STORED, "--out", "out"]).refused("speedup.svg")


def test_a_study_logs_beside_a_users_log_and_stops_early_at_a_users_table():
    run(f"{STUDY} --ranks 1").with_status(0)
    Path("study/runs/ranks1-batch4.log").write_text("precious")
    assert (
        "failed: the run wrote no result"
        in run(f"{STUDY} --ranks 1 --repeats 2 --launcher false").with_status(1).output
    )
    assert Path("study/runs/ranks1-batch4.log").read_text() == "precious"
    assert Path("study/runs/ranks1-batch4.2.log").exists()

    Path("study/results.csv").write_text("precious")
    before = contents_of("study")
    run(f"{STUDY} --ranks 1 --repeats 2").refused("results.csv")
    assert contents_of("study") == before


def test_a_users_batch_script_stays():
    Path("sbatch").write_text("#!/bin/sh\necho error: no such account; exit 1")
    Path("sbatch").chmod(0o755)
    study, slurm = f"{TINY} --ranks 1 --slurm --out study", {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    for _ in range(2):
        assert "no such account" in run(study, **slurm).with_status(1).output
    Path("study/runs/ranks1-batch4.sbatch").write_text("#!/bin/sh\n#SBATCH --job-name=mine\n")
    run(study, **slurm).refused("ranks1-batch4.sbatch", "will not be overwritten")
    assert "mine" in Path("study/runs/ranks1-batch4.sbatch").read_text()


def test_a_benchmark_overwrites_only_a_measurement():
    bench = f"{TINY.replace('scale', 'bench train')} --data synthetic --out results.json"
    shutil.copy(STORED / "results.json", ".")
    run(bench).refused("results.json", "will not be overwritten")
    assert Path("results.json").read_bytes() == (STORED / "results.json").read_bytes()
    Path("results.json").unlink()
    run(bench).with_status(0)
    run(f"{bench} --steps 4").with_status(0)
    assert read_json("results.json")["steps"] == 4

"""Paths and files whose bytes are not UTF-8, or are terminal escape sequences."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from command import ENVIRONMENT, MPIRUN, read_json, run
from studies import STORED, STUDY, TINY, Page, csv_rows, runs_in

HOSTILE = os.fsdecode(b"a\x1b[2J\x07\r\x7f\xc2\x9b\x9b'\xe9")
SHOWN = r"a?[2J????\x9B'\xE9"
TEXT = "some text to learn from " * 20


def assert_harmless(text):
    """The tests' reader turns what is not UTF-8 into U+FFFD."""
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", text), repr(text)


def test_a_study_recognises_its_path_and_tells_it_from_a_similar_one():
    for name in (HOSTILE, HOSTILE[:-1] + "\udce8"):
        Path(name).write_text(TEXT)
    study = [*shlex.split(STUDY), "--ranks=1", "--out", f"{HOSTILE}.study", "--data"]
    first = run([*study, HOSTILE]).with_status(0)
    assert_harmless(first.output + first.errors)
    assert runs_in(run([*study, HOSTILE]).with_status(0).output) == []
    assert_harmless(run([*study, HOSTILE[:-1] + "\udce8"]).refused(r"\xE9, not", r"\xE8").errors)
    run([*study, HOSTILE.replace("\udce9", r"\xE9").replace("\udc9b", r"\x9B")]).refused("another run")

    assert csv_rows(f"{HOSTILE}.study")[0]["data"] == SHOWN
    assert f"scaling of lstm on {SHOWN}" in Page(f"{HOSTILE}.study").text
    (data,) = (flag for flag in read_json(f"{HOSTILE}.study/results.json")["flags"] if flag["name"] == "data")
    assert bytes.fromhex(data["value_hex"]) == os.fsencode(HOSTILE)


def test_a_batch_script_is_plain_text_and_finds_the_path():
    Path(HOSTILE).write_text(TEXT)
    flags = ["--ranks=1", "--repeats=1", "--slurm", "--launcher", MPIRUN, "--dry-run", "--data", HOSTILE]
    lines = run([*shlex.split(TINY), *flags, "--out", f"{HOSTILE}.study"]).with_status(0).output
    assert_harmless(lines)
    os.makedirs(f"{HOSTILE}.study/runs")
    subprocess.run(["sh", "-c", lines[lines.index("#!") :]], env=os.environ | ENVIRONMENT, check=True)
    measured = read_json(f"{HOSTILE}.study/runs/ranks1-batch4-run1.json")
    assert bytes.fromhex(measured["data_hex"]) == os.fsencode(HOSTILE)


def test_a_report_does_not_pass_on_the_escapes_in_a_file():
    shutil.copytree(STORED, "study")
    study = read_json("study/results.json")
    study["points"][-1].update(runs=[], failure="\x1b]0;title\x07\x9b2J")
    Path("study/results.json").write_text(json.dumps(study))
    output = run("report study").with_status(0).output
    assert_harmless(output)
    assert "?]0;title??2J" in output


def test_training_does_not_pass_on_the_escapes_in_a_path():
    Path(HOSTILE).write_text(TEXT)
    train = "train --model lstm --width 8 --seq-len 8 --device cpu --global-batch 4 --steps 2".split()
    ended = run([*train, "--data", HOSTILE, "--out", f"{HOSTILE}\n.run"]).with_status(0)
    assert_harmless(ended.output + ended.errors)
    assert f"saved {SHOWN}?.run/" in ended.output

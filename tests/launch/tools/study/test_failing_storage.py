"""Fails each storage call of a command in turn. A failed call must not count as a missing or a damaged file."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from command import BIN, read_json, run
from studies import STORED, TINY, contents_of


def run_with(command, fault, call=""):
    Path("calls").unlink(missing_ok=True)
    return run(
        command,
        LD_PRELOAD=str(BIN / "storage_faults.so"),
        ASAN_OPTIONS="detect_leaks=0:verify_asan_link_order=0",
        STORAGE_ROOT=str(Path("study").absolute()),
        STORAGE_TRACE=str(Path("calls").absolute()),
        STORAGE_FAULT=fault,
        STORAGE_CALL=call,
        STORAGE_AT="1",
        STORAGE_ERRNO=str(errno.EIO),
    )


def calls_made():
    return sorted(set(Path("calls").read_text().splitlines()))


def test_a_report_is_the_same_whichever_call_fails_once():
    shutil.copytree(STORED, "study")
    run("report study").with_status(0)
    run_with("report study", "none").with_status(0)
    whole = contents_of("study")
    calls = [call for call in calls_made() if "plots/" not in call or "speedup" in call]
    assert len(calls) > 30
    for call in calls:
        run_with("report study", "once", call).with_status(0)
        assert contents_of("study") == whole, call


@pytest.mark.parametrize("call", ["stat ./results.json", "pread ./results.json"])
def test_a_study_is_not_taken_for_absent_or_damaged(call):
    shutil.copytree(STORED, "study")
    before = contents_of("study")
    run_with(f"{TINY} --ranks 1 --out study", "once", f"0 {call}").refused("another run")
    assert contents_of("study") == before


def test_a_file_that_cannot_be_read_is_neither_overwritten_nor_bad_input():
    os.mkdir("study")
    bench = f"{TINY.replace('scale', 'bench train')} --data synthetic --out study/run.json"
    run(bench).with_status(0)
    ended = run_with(f"{bench} --steps 4", "stuck", "0 pread ./run.json")
    ended.refused("Input/output error", status=1)
    assert read_json("study/run.json")["steps"] == 3

import re
import subprocess
from pathlib import Path

import pytest
from command import BIN, run

LIBRARY = BIN.parent / "lib/libringfuse-c.so.1"


def run_scenario(name, ranks):
    return run([name], ranks, program=BIN / "c_program")


@pytest.mark.parametrize("ranks", [None, 2, 3])
def test_every_call(ranks):
    assert run_scenario("world", ranks).with_status(0).output == f"{ranks or 1} ranks passed\n"


def test_bucket_plans_need_no_engine():
    assert run_scenario("buckets", None).with_status(0).output == "buckets passed\n"


def test_within_a_programs_own_mpi():
    lines = run_scenario("own-mpi", 3).with_status(0).output.splitlines()
    assert sorted(lines) == ["1 ranks passed"] * 2 + ["2 ranks passed"] * 2


@pytest.mark.parametrize("name", ["abort", "abort-early", "exit-7"])
def test_an_abort_ends_the_job_with_its_status(name):
    run_scenario(name, 2).with_status(7)


def test_the_engine_closes_at_exit():
    assert run_scenario("exit-0", 2).with_status(0).errors == ""


def test_the_library_exports_only_its_header_and_links_nothing_that_clashes_with_pytorch():
    header = (Path(__file__).parents[2] / "comm/ringfuse.h").read_text()
    declared = set(re.findall(r"^(?!static)\w[\w *]* (ringfuse_\w+)\(", header, re.MULTILINE))
    exported = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert {line.split()[2].split("@")[0] for line in exported.splitlines() if line.split()[1] != "A"} == declared
    needed = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    assert "libmpi" in needed and not re.search("dnnl|gomp|cuda|nccl", "".join(re.findall("NEEDED.*", needed)))

"""Jobs that were started badly, and the doctor on one host."""

import json
import os
import shutil
import subprocess

import pytest
from command import BIN, run

TRAIN = "train --model cnn --data synthetic --device cpu --steps 1 --global-batch 4 --out out"
RANK = '"${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_foreign_launcher_is_refused_once():
    torchrun = {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "2"}
    run(TRAIN, **torchrun, RANK="0").refused("torchrun started 2 processes", "rank 0 of 1", "mpirun")
    assert run(TRAIN, **torchrun, RANK="1").with_status(2).said("error") == []
    assert not os.path.exists("out")
    run(f"{TRAIN} --alone", **torchrun, RANK="1").with_status(0)


def test_different_builds_are_refused():
    notes = subprocess.run(["readelf", "-n", BIN / "ringfuse"], capture_output=True, text=True, check=True).stdout
    identity = notes.split("Build ID: ")[1].split()[0]
    shutil.copy(BIN / "ringfuse", "other")
    with open("other", "r+b") as other:
        other.seek(other.read(1 << 16).index(bytes.fromhex(identity)))
        other.write(bytes(6))
    other_on_1 = ["sh", "-c", f'test {RANK} = 0 || {{ shift; set -- ./other "$@"; }}; exec "$@"', "sh"]
    run(TRAIN, 2, other_on_1).refused("the build of ringfuse", identity[:12], "000000000000", "rank 1")


def test_ranks_on_one_core_get_one_warning():
    core = min(os.sched_getaffinity(0))
    (warning,) = run(TRAIN, 3, ["taskset", "-c", str(core)]).with_status(0).said("warning")
    assert "3 ranks share" in warning


def test_the_doctor_shows_each_rank():
    """No speed is slow here, since other tests share the machine."""
    table = run("doctor --device cpu --slow-below 0", 2).with_status(0).output
    for piece in ("rank  host", os.uname().nodename, "oneDNN", "MPI", "shared memory", "correct in fp16", "healthy"):
        assert piece in table
    found = json.loads(run("doctor --device cpu --slow-below 0 --json", 3).with_status(0).output)
    assert len(found["ranks"]) == 3 and all(rank["flops_per_s"] > 0 for rank in found["ranks"])
    assert {(link["from"], link["to"]) for link in found["links"]} == {
        (a, b) for a in range(3) for b in range(3) if a != b
    }
    assert found["findings"] == []

"""Scaling studies on two simulated hosts, with one fault each: does the study name that fault as the bottleneck?

They compare measured speeds, so they are not among the tests. Run this file with pytest, as root on an idle machine.
"""

import json

import pytest
from bed import bed_of, bed_verb, change
from files import encoded, photo, write

STUDY = "ringfuse scale --model cnn --device cpu --nodes 1,2 --scaling weak --threads 1 --seconds 0.5 --drop-steps 4"


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with bed_of(2, tmp_path_factory.mktemp("verdicts")) as made:
        yield made


def verdict_on(bed, folder, flags="--repeats 1", launcher=""):
    words = [*STUDY.split(), *flags.split(), "--launcher", f"mpirun -H tb1,tb2 {launcher}", "--out", "study"]
    ended = bed_verb("on", bed, "tb0", *words, cwd=folder)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    (verdict,) = json.loads((folder / "study/results.json").read_text())["verdicts"]
    if verdict["limit"] == "oversubscription":
        pytest.skip("two hosts need two cores")
    return verdict


def test_a_healthy_run_has_no_fault_blamed(bed, tmp_path):
    """The hosts share one processor, whose cores may slow each other down, so other limits may be reported."""
    verdict = verdict_on(bed, tmp_path, "--nodes 2 --repeats 6 --batch-size 256 --drop-steps 2")
    assert verdict["limit"] not in ("slow rank", "input", "communication"), verdict
    assert verdict["host"] == ""


def test_a_slow_rank_is_blamed(bed, tmp_path):
    older = '#!/bin/sh\ntest "$(hostname)" != tb2 || export ONEDNN_MAX_CPU_ISA=SSE41 RINGFUSE_SIMD=portable\nexec "$@"'
    write(tmp_path / "older", older).chmod(0o755)
    verdict = verdict_on(bed, tmp_path, launcher=f"--mca orte_fork_agent {tmp_path / 'older'}")
    assert (verdict["limit"], verdict["host"]) == ("slow rank", "tb2"), verdict
    assert "rank 1 on tb2" in " ".join(verdict["text"])


def test_slow_input_is_blamed(bed, tmp_path):
    large = encoded(photo(900, 1200), "JPEG", quality=95)
    for number in range(32):
        write(tmp_path / f"photos/{number % 2}/{number}.jpg", large)
    verdict = verdict_on(bed, tmp_path, "--repeats 1 --data photos --image-size 28 --batch-size 8")
    assert verdict["limit"] == "input", verdict


def test_a_slow_link_is_blamed(bed, tmp_path):
    change("shape", bed, "50mbit")
    try:
        verdict = verdict_on(bed, tmp_path, "--repeats 1 --batch-size 32")
    finally:
        change("shape", bed, "none")
    assert verdict["limit"] == "communication", verdict
    assert "The bottleneck is the network" in " ".join(verdict["text"])

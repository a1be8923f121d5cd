"""Scaling studies on two simulated hosts, with one planted cause each: does the study name it, and none without one?

They compare measured speeds, so they are not among the tests. Run this file with pytest, as root on an idle machine,
with RINGFUSE_TEST_TORCH naming a Python that has PyTorch.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from bed import bed_of, bed_verb, change
from files import encoded, photo, write

ROOT = Path(__file__).resolve().parents[2]
STUDY = "ringfuse scale --nodes 1,2 --threads 1 --seconds 1.5 --drop-steps 4 --repeats 2 --out study"
CNN = "--model cnn --device cpu --scaling weak"
WAYS = ["horovod", "ddp", "fsdp"]


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with bed_of(2, tmp_path_factory.mktemp("verdicts")) as made:
        yield made


def script(way, flags=""):
    python = f"PYTHONPATH={ROOT}/python RINGFUSE_PREFIX={ROOT}/build {os.environ['RINGFUSE_TEST_TORCH']}"
    return f"-- {python} {ROOT}/tests/benchmarks/waiting_job.py {way} {flags}"


def verdicts_on(bed, folder, job, launcher=""):
    words = [*STUDY.split(), "--launcher", f"mpirun -H tb1,tb2 {launcher}", *job.split()]
    ended = bed_verb("on", bed, "tb0", *words, cwd=folder)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    verdicts = json.loads((folder / "study/results.json").read_text())["verdicts"]
    print(*(" ".join(verdict["text"]) for verdict in verdicts), sep="\n")
    return [(verdict["limit"], verdict["host"]) for verdict in verdicts]


def wrapper(folder, line):
    write(folder / "wrapper", f'#!/bin/sh\n{line}\nexec "$@"').chmod(0o755)
    return f"--mca orte_fork_agent {folder / 'wrapper'}"


@contextlib.contextmanager
def busy_core(core):
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) as loop:
        try:
            yield
        finally:
            loop.kill()


@pytest.mark.parametrize("job", [*map(script, WAYS), f"{CNN} --batch-size 256"], ids=[*WAYS, "cnn"])
def test_a_healthy_job_gets_no_verdict(bed, tmp_path, job):
    assert verdicts_on(bed, tmp_path, job) == [("none", "")]


@pytest.mark.parametrize("job", [*map(script, WAYS), f"{CNN} --batch-size 32"], ids=[*WAYS, "cnn"])
def test_a_slow_link(bed, tmp_path, job):
    change("shape", bed, "50mbit")
    try:
        assert verdicts_on(bed, tmp_path, job) == [("communication", "")]
    finally:
        change("shape", bed, "none")


@pytest.mark.parametrize("way", WAYS)
def test_a_slow_rank_of_a_script(bed, tmp_path, way):
    assert verdicts_on(bed, tmp_path, script(way, "--slow-rank 1")) == [("slow rank", "tb2")]


def test_a_slow_rank_of_a_built_in_model(bed, tmp_path):
    older = wrapper(tmp_path, 'test "$(hostname)" != tb2 || export ONEDNN_MAX_CPU_ISA=SSE41 RINGFUSE_SIMD=portable')
    assert verdicts_on(bed, tmp_path, CNN, older) == [("slow rank", "tb2")]


@pytest.mark.parametrize("way", WAYS)
def test_slow_input_of_a_script(bed, tmp_path, way):
    assert verdicts_on(bed, tmp_path, script(way, "--input-ms 60")) == [("input", "")]


def test_slow_input_of_a_built_in_model(bed, tmp_path):
    large = encoded(photo(900, 1200), "JPEG", quality=95)
    for number in range(32):
        write(tmp_path / f"photos/{number % 2}/{number}.jpg", large)
    assert verdicts_on(bed, tmp_path, f"{CNN} --data photos --image-size 28 --batch-size 8")[0][0] == "input"


@pytest.mark.parametrize("batch", [8, 256])
def test_a_busy_machine(bed, tmp_path, batch):
    with busy_core(min(os.sched_getaffinity(0))):
        verdicts = verdicts_on(bed, tmp_path, f"--model cnn --device cpu --batch-size {batch}")
    assert [limit for limit, _ in verdicts] == ["shared cores"] * 2


def test_a_shared_core_on_one_host(bed, tmp_path):
    first, second, *_ = sorted(os.sched_getaffinity(0))
    bound = wrapper(tmp_path, f'taskset -pc "$(test "$(hostname)" = tb1 && echo {first} || echo {second})" $$')
    with busy_core(second):
        assert verdicts_on(bed, tmp_path, CNN, bound) == [("shared cores", "tb2")]


def test_too_small_a_batch_of_a_built_in_model(bed, tmp_path):
    assert verdicts_on(bed, tmp_path, "--model mlp --device cpu --batch-size 2") == [("small batch", "")] * 2


@pytest.mark.parametrize("way", WAYS)
def test_too_small_a_batch_of_a_script(bed, tmp_path, way):
    job = script(way, "--batch-size {batch_size} --sample-ms 0.1 --weights 2000000")
    assert verdicts_on(bed, tmp_path, f"--scaling strong --global-batch 2 {job}") == [("small batch", "")]

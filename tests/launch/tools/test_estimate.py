"""`ringfuse estimate`, and the same advice when memory runs out. tests/benchmarks/sharding.py measures its accuracy."""

import json
import os
import re

import pytest
from command import read_json, run

LLAMA_7B = (
    "--model llama --depth 32 --width 4096 --heads 32 --kv-heads 32 --mlp-width 11008 --vocabulary 32000"
    " --untie-embeddings --seq-len 4096 --batch-size 4 --amp bf16 --device cuda --ranks 8"
)
PARAMETERS_OF_7B = 6_738_415_616  # As Meta's model card has it.
GPT = "--model gpt-tiny --data synthetic --depth 6 --width 64 --batch-size 4 --device cpu"


def estimate(flags):
    return json.loads(run(f"estimate {flags} --json").with_status(0).output)


@pytest.mark.parametrize(("zero", "bytes_each"), [(0, 18), (1, 6 + 12 / 8), (2, 2 + 16 / 8), (3, 16 / 8)])
def test_the_state_of_a_rank_is_zeros(zero, bytes_each):
    found = estimate(f"{LLAMA_7B} --zero {zero}")
    assert found["parameters"] == PARAMETERS_OF_7B
    state = sum(found["mib_by_kind"][kind] for kind in ("weights", "gradients", "optimizer"))
    assert state == pytest.approx(bytes_each * PARAMETERS_OF_7B / 2**20, rel=0.011)
    assert found["peak_mib"] == pytest.approx(sum(found["mib_by_kind"].values()), abs=0.5)


@pytest.mark.parametrize("flags", ["", "--zero 1", "--zero 3 --recompute --accumulate 2", "--zero 2 --freeze h.0"])
def test_each_kind_is_what_the_allocator_of_a_run_counts(tmp_path, flags):
    run(f"train {GPT} {flags} --steps 2 --out {tmp_path}", 2).with_status(0)
    counted, expected = (
        read_json(tmp_path / "summary.json")["peak_mib"],
        estimate(f"{GPT} {flags} --ranks 2")["mib_by_kind"],
    )
    assert [counted[kind] for kind in ("weights", "buckets", "optimizer")] == pytest.approx(
        [expected[kind] for kind in ("weights", "gradients", "optimizer")], abs=0.06
    )
    # The run counts what is in use, and the estimate what the allocator then holds.
    assert 0.8 * counted["activations"] <= expected["activations"] <= 1.5 * counted["activations"]


def test_less_memory_gets_costlier_settings_that_fit():
    advised = []
    for gibibytes in (200, 80, 40, 20):
        found = estimate(f"{LLAMA_7B} --memory {gibibytes}G")
        assert found["fits"] == (found["peak_mib"] <= gibibytes * 1024) and found["cheapest_ranks"] == 8
        advised.append(found["cheapest_flags"])
        assert estimate(f"{LLAMA_7B} {advised[-1]}")["peak_mib"] == found["cheapest_peak_mib"] <= gibibytes * 1024
    assert advised[0] == "--zero 0 --accumulate 1" and "--zero 3 --recompute" in advised[-1] and len(set(advised)) == 4


def test_it_says_when_more_ranks_are_needed_or_nothing_fits():
    assert "use 16 ranks" in run(f"estimate {LLAMA_7B} --memory 16G").with_status(0).output
    assert "Nothing fits" in run(f"estimate {LLAMA_7B} --memory 1G").with_status(0).output


def test_mistakes_are_named():
    run("estimate --ranks 2").refused("--model")
    run(f"estimate {GPT} --zero 4").refused("--zero")
    run(f"estimate {GPT} --memory lots").refused("--memory")
    run(f"estimate {GPT}", 2).refused("without mpirun")


def test_a_job_too_large_for_the_node_is_refused_before_it_allocates(tmp_path):
    job = "train --model gpt-tiny --data synthetic --depth 100 --width 2048 --seq-len 8192 --batch-size 4096"
    run(f"{job} --device cpu --out {tmp_path}").refused("out of host memory", "A rank needs about")


@pytest.mark.skipif(bool(os.environ.get("RINGFUSE_TEST_SANITIZE")), reason="a sanitizer needs all the address space")
def test_a_failed_allocation_names_settings_that_fit(tmp_path):
    job = f"train --model gpt-tiny --data synthetic --depth 2 --batch-size 512 --steps 1 --device cpu --out {tmp_path}"
    capped = ["prlimit", f"--data={400 << 20}"]
    (error,) = run(job, through=capped).refused("out of host memory", status=1).said("error")
    flags = re.search(r"The cheapest settings that fit .* are (.*) \(", error)[1]
    run(f"{job} {flags} --test-part none", through=capped).with_status(0)

"""Checks the GPU memory traffic of a step of each large model, and the formulas by which it is counted."""

import json
import platform

import pytest
from command import BIN, run
from gpu_ledger import JOBS, call_of, dry_run, emulated, ledger_of, peak_bytes


@pytest.mark.parametrize(("job", "max_bytes"), zip(JOBS, (22e9, 55e9, 43e9, 31e9, 17e9)))
def test_a_real_step_keeps_to_its_budget(job, max_bytes):
    ledger = ledger_of(dry_run(job, BIN.parent)[-1])
    assert max_bytes / 2 < ledger.bytes_in("other") <= max_bytes
    assert ledger.unaligned() == []
    assert ledger.over_pairs_of_tokens() == []
    assert ledger.blocking == []


@pytest.mark.parametrize("zero", [1, 2, 3])
def test_a_sharded_step_never_blocks_and_takes_the_memory_that_was_estimated(zero):
    job = f"--model llama --depth 6 --width 1024 --seq-len 1024 --batch-size 16 --amp bf16 --zero {zero}"
    steps = dry_run(f"{job} --no-checkpoints", BIN.parent, ranks=2)
    assert ledger_of(steps[-1]).blocking == []
    kinds = json.loads(run(f"estimate {job} --ranks 2 --device cuda --json").with_status(0).output)["mib_by_kind"]
    assert sum(kinds.values()) - kinds["program"] == pytest.approx(peak_bytes(steps) / 2**20, rel=0.1)


def test_a_large_gemm_with_a_custom_vocabulary_is_aligned_too():
    ledger = ledger_of(dry_run("--model lstm --vocabulary 50257 --amp bf16", BIN.parent)[-1])
    assert ledger.unaligned() == []
    assert ledger.blocking == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the audit tells reads from writes by x86's fault code")
@pytest.mark.parametrize(
    "job",
    [
        "--model gpt-tiny --depth 1 --width 256 --vocabulary 1001 --batch-size 4 --amp bf16",
        "--model resnet18 --width 16 --image-size 64 --classes 16 --batch-size 16 --amp fp16",
        "--model llama --depth 1 --width 256 --vocabulary 1001 --batch-size 4 --amp bf16",
        "--model unet --depth 1 --width 32 --image-size 32 --batch-size 8 --amp bf16",
    ],
)
def test_the_counted_bytes_are_those_that_kernels_touch(job, tmp_path):
    settings = {"RINGFUSE_EMULATOR_AUDIT": "1", "RINGFUSE_EMULATOR_TRACE": str(tmp_path / "trace")}
    command = f"train --device cuda --data synthetic --steps 1 --loss-scale 16 --out {tmp_path / 'out'} {job}"
    run(command, **emulated(BIN.parent), **settings).with_status(0)
    calls = [call for call in map(call_of, (tmp_path / "trace").read_text().splitlines()) if call.name == "touched"]
    assert len({call.kernel for call in calls if call.bytes > 500_000}) >= 6
    # Embeddings are left out: which rows of the table they touch depends on the tokens, and rows are less than a page.
    for call in (call for call in calls if not call.kernel.startswith("Embedding")):
        assert call.bytes - 4096 <= int(call.subject), call
        if "unet" in job and call.kernel in ("StridedCopy", "Resize"):
            continue  # They take some channels of each pixel, so their pages also hold what lies between.
        # Each operand may reach into one more page at either end.
        assert int(call.subject) <= 1.02 * call.bytes + 24 * 4096, call

import line
import numpy as np
import pytest
from command import BIN, read_tensors, run, write_tensors
from gpu_ledger import call_of, emulated

BATCHES = [range(10 * step, 10 * step + 5 * step % 11) for step in range(1, 13) if step != 11]


def fed(words, ranks, **variables):
    return run(words, ranks, program=BIN / "fed_program", **variables).with_status(0).output.splitlines()


def check_training(lines, folder, ranks, kind, tolerance):
    loss_of = line.cross_entropy if kind == "labels" else line.squared_error
    weights, losses = line.train(read_tensors(folder / "first.safetensors"), BATCHES, loss_of)
    line.assert_close(read_tensors(folder / "last.safetensors"), weights, tolerance)
    results = [each.split()[1:] for each in lines if each.startswith("result")]
    assert results == [results[0]] * ranks
    prediction = weights["line.weight"][1, 1] + weights["line.bias"][1]
    assert list(map(float, results[0])) == pytest.approx([len(BATCHES), losses[-1], prediction], abs=tolerance)
    for mistake in ("sample 1: input value 1 is nan", "29 input values", "first.safetensors/within"):
        assert sum(mistake in each for each in lines) == ranks, lines


@pytest.mark.parametrize(
    "ranks, kind, threads", [(1, "targets", "multiple"), (2, "labels", "locked"), (3, "targets", "multiple")]
)
def test_any_shares_give_the_one_process_answer_and_mistakes_cost_nothing(tmp_path, ranks, kind, threads):
    lines = fed([kind, threads, tmp_path, *"--amp fp32 --device cpu".split()], ranks)
    check_training(lines, tmp_path, ranks, kind, 1e-5)


@pytest.mark.parametrize("zero", [1, 2, 3])
def test_sharding_changes_nothing(tmp_path, zero):
    lines = fed(
        ["targets", "locked", tmp_path, *f"--amp fp32 --device cpu --zero {zero} --out {tmp_path}/out".split()], 3
    )
    check_training(lines, tmp_path, 3, "targets", 1e-5)


def test_weights_of_version_1_leave_the_programs_inputs_as_they_are(tmp_path):
    weights = {"line.weight": np.eye(2, 3, dtype="f4"), "line.bias": np.ones(2, "f4")}
    recorded = {"input_geometry": "--image-size 1x1", "input_normalization": "--mean=5 --std=2"}
    write_tensors(tmp_path / "old.safetensors", weights, {"ringfuse_format": "1", "model": "line"} | recorded)
    lines = fed(
        ["targets", "multiple", tmp_path, *f"--amp fp32 --device cpu --init {tmp_path}/old.safetensors".split()], 1
    )
    check_training(lines, tmp_path, 1, "targets", 1e-5)


def test_a_unet_with_missing_targets_gives_the_one_process_answer(tmp_path):
    flags = "--model unet --width 4 --depth 1 --optimizer sgd --lr 0.1 --amp fp32 --device cpu".split()
    (one,), two = ([each.split()[1:] for each in fed(["unet", "multiple", tmp_path, *flags], n)] for n in (1, 2))
    assert len(one) == 16 and two == [two[0]] * 2
    assert list(map(float, two[0])) == pytest.approx(list(map(float, one)), abs=1e-5)


@pytest.mark.skipif(not (BIN.parent / "emulated").exists(), reason="built without CUDA")
def test_on_emulated_gpus_in_fp16(tmp_path):
    flags = "--amp fp16 --loss-scale 256 --device cuda --transport nccl".split()
    lines = fed(["targets", "multiple", tmp_path, *flags], 2, RINGFUSE_MODULE_PATH=str(BIN.parent / "emulated"))
    check_training(lines, tmp_path, 2, "targets", 2e-3)


@pytest.mark.skipif(not (BIN.parent / "emulated").exists(), reason="built without CUDA")
def test_a_steady_step_neither_allocates_nor_drains_the_gpu(tmp_path):
    trace = tmp_path / "trace"
    fed(
        ["labels", "multiple", tmp_path, "--device", "cuda"],
        1,
        **emulated(BIN.parent),
        RINGFUSE_EMULATOR_TRACE=str(trace),
    )
    calls = list(map(call_of, trace.read_text().splitlines()))
    marks = [place for place, call in enumerate(calls) if call.subject == "step"]
    steady = {call.name for call in calls[marks[8] : marks[-1]]}
    assert {"cudaMemcpyAsync", "cublasLtMatmul"} <= steady
    assert not steady & {"cudaMalloc", "cudaHostAlloc", "cudaStreamSynchronize", "blocking cudaMemcpyAsync"}


@pytest.mark.parametrize(
    "threads, flags, said",
    [
        ("serialized", "", "MPI_THREAD_MULTIPLE"),
        ("multiple", "--epochs 3", "a Trainer does not take --epochs"),
        ("multiple", "--schedule cosine", "--steps"),
        ("multiple", "--init nowhere.safetensors", "nowhere.safetensors"),
    ],
)
def test_all_ranks_are_refused_and_mpi_stays_usable(tmp_path, threads, flags, said):
    lines = fed(["targets", threads, tmp_path, "--device", "cpu", *flags.split()], 2)
    assert len(lines) == 2 and lines[0] == lines[1] and said in lines[0]

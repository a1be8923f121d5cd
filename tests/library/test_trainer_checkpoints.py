"""A Trainer with --out resumes to the bits of a run that was never interrupted."""

from pathlib import Path

import line
import pytest
from command import BIN, read_json_lines, read_tensors, run

FLAGS = "--device cpu --threads 1 --optimizer adamw --schedule cosine --steps 20 --log-every 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(out, last, ending, flags="", ranks=2):
    words = f"{out}.safetensors {last} {ending} {FLAGS} --out {out} {flags}"
    return run(words, ranks, program=BIN / "resuming_program")


def history(out):
    lines = read_json_lines(f"{out}/metrics.jsonl")
    return [[each[name] for name in ("step", "epoch", "loss", "lr", "grad_norm", "loss_scale")] for each in lines]


@pytest.mark.parametrize(
    "flags", ["--amp fp16 --loss-scale 1e6", "--amp fp32 --sync-bn --accumulate 2", "--amp bf16 --zero 3"]
)
def test_each_way_of_ending_resumes_to_the_same_bits(flags):
    train("whole", 22, "finish", flags).with_status(0)

    train("cut", 5, "finish", flags).with_status(0)
    assert train("cut", 9, "checkpoint", flags).output.count("starts after 5 5") == 2
    periodic = f"{flags} --checkpoint-every 4 --blocking-checkpoints"
    assert train("cut", 14, "die", periodic).output.count("starts after 9 9") == 2
    assert train("cut", 22, "finish", flags).with_status(0).output.count("starts after 12 12") == 2
    assert Path("cut.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()
    assert history("cut") == history("whole")
    assert [each[:2] for each in history("cut")] == [[step, 1] for step in range(1, 23)]

    Path("cut.safetensors").unlink()
    assert train("cut", 22, "finish", flags).with_status(0).output.count("starts after 22 22") == 2
    assert Path("cut.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()


def test_it_resumes_on_another_number_of_ranks():
    flags = "--amp fp32 --sync-bn --epsilon 1e-3"
    train("whole", 10, "finish", flags, ranks=1).with_status(0)
    train("cut", 5, "finish", flags, ranks=3).with_status(0)
    train("cut", 10, "finish", flags, ranks=2).with_status(0)
    line.assert_close(read_tensors("cut.safetensors"), read_tensors("whole.safetensors"), 1e-5)


def test_other_settings_are_refused_and_change_nothing():
    train("out", 2, "finish").with_status(0)
    files = {path: path.read_bytes() for path in Path("out/checkpoints").rglob("*.*")}
    lines = train("out", 4, "finish", "--lr 0.5").with_status(0).output.splitlines()
    assert len(lines) == 2 and all(each.startswith("refused") and "--lr" in each and "0.5" in each for each in lines)
    assert files and files == {path: path.read_bytes() for path in Path("out/checkpoints").rglob("*.*")}


def test_a_loss_that_rises_with_the_samples_is_no_divergence():
    train("out", 16, "drift", "--amp fp32").with_status(0)
    losses = [each["loss"] for each in read_json_lines("out/metrics.jsonl")]
    assert losses[-1] > 20 * losses[0]
    output = train("out", 18, "drift", "--amp fp32 --lr 1e-4").with_status(0).output
    assert output.count("refused") == 2 and "diverged" not in output
    assert train("out", 18, "drift", "--amp fp32").with_status(0).output.count("starts after 16 16") == 2


def test_a_model_that_has_lost_a_layer_is_refused():
    train("out", 2, "finish", "--sync-bn").with_status(0)
    assert train("out", 4, "smaller", "--sync-bn").with_status(0).output.count("has the tensor norm.") == 2


def test_the_program_may_change_its_working_folder():
    Path("elsewhere").mkdir()
    train("out", 2, "wander").with_status(0)
    assert Path("out/checkpoints/step-2/manifest.json").exists()


@pytest.mark.parametrize("ending", ["checkpoint", "finish"])
def test_all_ranks_learn_of_a_checkpoint_that_cannot_be_saved(ending):
    Path("out/checkpoints/step-2").mkdir(parents=True)
    Path("out/checkpoints/step-2/notes.txt").write_text("mine")
    assert train("out", 2, ending).with_status(0).output.count("not saved: no checkpoint of step 2") == 2
    assert Path("out/checkpoints/step-2/notes.txt").read_text() == "mine"


def test_finish_keeps_the_weights_of_an_earlier_finish():
    train("out", 2, "finish").with_status(0)
    earlier = Path("out.safetensors").read_bytes()
    assert not any("this run" in each for each in train("out", 3, "finish").with_status(0).said("warning"))
    later = Path("out.safetensors").read_bytes()
    assert Path("out/model.safetensors").read_bytes() == later
    assert {path.read_bytes() for path in Path("out").glob("model*")} == {earlier, later}


def test_without_a_folder_nothing_is_written_and_checkpoints_are_refused():
    program = BIN / "resuming_program"
    assert "only with --out" in run("w 2 checkpoint --device cpu", 2, program=program).with_status(0).output
    assert "only with --out" in run("w 2 finish --checkpoint-every 1", 2, program=program).with_status(0).output
    Path("shared.conf").write_text("checkpoint-every = 1\nlog-every = 7\nepochs = 3\n")
    assert "refused" not in run("w 2 finish --config shared.conf", 2, program=program).with_status(0).output
    assert sorted(path.name for path in Path().iterdir()) == ["shared.conf", "w"]

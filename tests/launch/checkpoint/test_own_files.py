"""Only what a run wrote is overwritten or removed, and finished weights never are."""

import os
import shutil
from pathlib import Path

import pytest
from command import read_json, run
from files import write
from runs import GPT, checkpoint_steps, kill_after, snapshot, write_numbered_folders

JOB = f"{GPT} --warmup-steps 1 --checkpoint-every 1 --out out"


def test_a_users_files_among_the_checkpoints_stay_where_they_are():
    kill_after(2, f"{JOB} --steps 7")
    names = ["step-1/notes.txt", "step-4/model.safetensors", "partial-3/notes.txt", "partial-5/manifest.json"]
    for name in names:
        write(f"out/checkpoints/{name}", b"mine")
    (warning,) = run(f"{JOB} --steps 7").with_status(0).said("warning")
    assert "step-4 is not from this run" in warning
    assert all(Path("out/checkpoints", name).read_bytes() == b"mine" for name in names)
    assert checkpoint_steps() == [1, 4, 6, 7]
    assert os.listdir("out/checkpoints/partial-3") == ["notes.txt"]


def test_another_runs_checkpoint_and_a_link_are_not_pruned():
    kill_after(2, f"{JOB} --steps 6 --seed 1 --out other")
    kill_after(4, f"{JOB} --steps 6")
    shutil.copytree("other/checkpoints/step-1", "out/checkpoints/step-1")
    os.rename("out/checkpoints/step-3", "archived")
    os.symlink("../../archived", "out/checkpoints/step-3")
    archived = snapshot("archived")
    run(f"{JOB} --steps 6").with_status(0)
    assert checkpoint_steps() == [1, 3, 5, 6]
    assert snapshot("archived") == archived


@pytest.mark.parametrize("name", ["model.safetensors", "classes.jsonl", "run.json"])
def test_a_resumed_run_refuses_to_overwrite_a_users_file(name):
    kill_after(2, f"{JOB} --steps 4")
    write(f"out/{name}", b"mine")
    before = snapshot()
    run(f"{JOB} --steps 4").refused(name, "will not be overwritten")
    assert snapshot() == before


@pytest.mark.parametrize("name", ["metrics.jsonl", "accounts.json"])
def test_a_users_file_in_place_of_a_log_is_left_alone(name):
    kill_after(2, f"{JOB} --steps 4")
    write(f"out/{name}", b'{"step":9,"mine":1}\n')
    (warning,) = run(f"{JOB} --steps 4").with_status(0).said("warning")
    assert f"{name} is not ringfuse's" in warning
    assert Path("out", name).read_bytes() == b'{"step":9,"mine":1}\n'


def test_checkpoints_that_are_copied_beside_another_runs_weights_are_refused():
    kill_after(2, f"{JOB} --steps 4 --out first")
    run(f"{JOB} --steps 4 --seed 1 --no-checkpoints".replace("--checkpoint-every 1", "")).with_status(0)
    os.remove("out/summary.json")
    shutil.copytree("first/checkpoints", "out/checkpoints")
    before = snapshot()
    run(f"{JOB} --steps 4").refused("--seed is 1, not 0")
    assert snapshot() == before


def test_a_longer_run_keeps_the_finished_weights_and_as_many_checkpoints():
    run(f"{JOB} --steps 4 --keep-checkpoints 3").with_status(0)
    finished = Path("out/model.safetensors").read_bytes()
    kill_after(5, f"{JOB} --steps 8")
    assert Path("out/model.safetensors").read_bytes() == finished
    assert not run(f"{JOB} --steps 8").with_status(0).said("warning")
    assert Path("out/model-step-4.safetensors").read_bytes() == finished != Path("out/model.safetensors").read_bytes()
    assert read_json("out/summary-step-4.json")["steps"] == 4
    assert checkpoint_steps() == [6, 7, 8]

    os.remove("out/summary.json")
    run(f"{JOB} --steps 8").with_status(0)
    assert len(list(Path("out").glob("model*"))) == 2


def write_168_images():
    write_numbered_folders()
    for path in list(Path("folders").glob("*/*.png")):
        for copy in range(6):
            shutil.copy(path, path.with_name(f"copy{copy}-{path.name}"))
    return "train --model mlp --data folders --global-batch 4 --device cpu --out out"


def test_an_edit_to_any_image_file_makes_it_another_run():
    job = f"{write_168_images()} --steps 1"
    run(job, 2).with_status(0)
    assert "already finished" in run(job).with_status(0).output
    shutil.copy("folders/1/1.png", "folders/0/12.png")  # The second, and as large as before.
    run(job).refused("fingerprint of all image files")


@pytest.mark.parametrize("skips", [False, True])
def test_a_run_resumes_once_the_corrupt_image_that_ended_it_is_replaced_or_skipped(skips):
    job = f"{write_168_images()} --epochs 1 --lr 0.0001 --no-shuffle --checkpoint-every 2"
    image = Path("folders/9/copy5-9.png")  # The last.
    whole = image.read_bytes()
    image.write_bytes(whole[:99])
    run(job).refused(image.name, "Replace")
    if not skips:
        image.write_bytes(whole)
    job += " --skip-corrupt" * skips
    assert "resuming from out/checkpoints/step-40" in run(job).with_status(0).output
    assert not list(Path("out").glob(".*"))

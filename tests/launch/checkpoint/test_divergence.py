"""A run that diverges keeps its last healthy checkpoint, and resumes from it with a lower --lr."""

import math
import os
import random
import re
from pathlib import Path

from command import run
from files import write
from runs import CNN, GPT, checkpoint_steps, history, kill_after

# The rate rises until it ruins the weights.
JOB = f"{GPT} --optimizer sgd --clip-norm 0 --steps 90 --warmup-steps 90 --checkpoint-every 2 --amp fp32 --out out"


def diverge(ranks=None, rate=40):
    (error,) = run(f"{JOB} --lr {rate}", ranks).refused("diverged", "lower --lr and --out out", status=1).said("error")
    return int(re.search(r"resumes from out/checkpoints/step-(\d+)", error)[1])


def losses():
    return [math.inf if line[2] is None else line[2] for line in history("out")]


def test_a_lower_rate_resumes_from_the_last_healthy_checkpoint():
    healthy = diverge(2)
    before, ruined = history("out"), checkpoint_steps()[1:]
    assert checkpoint_steps()[0] == healthy and len(ruined) == 2
    assert losses()[healthy] < 0.8 * losses()[0] and min(losses()[ruined[0] :]) > losses()[0]

    advice = f"--init out/checkpoints/step-{healthy}/model.safetensors"
    run(f"{JOB} --lr 41").refused("--lr is 40, not 41", advice)
    run(f"{JOB} --lr 0.1 --seed 1").refused("--seed is 0, not 1", advice)
    assert f"resuming from out/checkpoints/step-{healthy}:" in run(f"{JOB} --lr 0.1", 2).with_status(0).output
    assert history("out")[:healthy] == before[:healthy]
    assert [line[0] for line in history("out")] == list(range(1, 91))
    assert losses()[-1] < 0.8 * losses()[0]
    assert sorted(os.listdir("out/checkpoints")) == sorted(
        ["step-88", "step-90", *(f"diverged-step-{step}" for step in ruined)]
    )


def test_the_rollback_outlasts_a_kill_and_ends_with_the_next_checkpoint():
    healthy = diverge()
    kill_after(healthy, f"{JOB} --lr 0.1")
    assert checkpoint_steps() == [healthy]
    kill_after(healthy + 2, f"{JOB} --lr 0.1")
    run(f"{JOB} --lr 0.01").refused("--lr is 0.1, not 0.01")


def test_a_run_that_was_stopped_as_it_blew_up_rolls_back_too():
    healthy = diverge()
    last = checkpoint_steps()[-1]
    os.rename("out", "whole")
    kill_after(last - 1, f"{JOB} --lr 40")
    output = run(f"{JOB} --lr 0.1").with_status(0).output
    assert int(re.search(r"resuming from out/checkpoints/step-(\d+)", output)[1]) in (healthy, healthy + 1)


def test_without_a_healthy_checkpoint_a_lower_rate_starts_again():
    job = f"{GPT} --optimizer sgd --clip-norm 0 --steps 30 --warmup-steps 0 --checkpoint-every 1 --amp fp32"
    run(f"{job} --lr 1e5 --out out").refused("diverged", "starts again", status=1)
    run(f"{job} --lr 0.1 --out out").with_status(0)
    run(f"{job} --lr 0.1 --out whole").with_status(0)
    assert Path("out/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    assert history("out") == history("whole")


def test_a_model_that_died_before_it_had_learnt_is_not_healthy():
    job = f"{CNN} --global-batch 10 --steps 60 --checkpoint-every 5 --optimizer adamw --amp fp32 --out out"
    run(f"{job} --lr 3").refused("diverged", "starts again", status=1)
    assert "resuming" not in run(f"{job} --lr 0.001").with_status(0).output


def test_a_run_that_ends_worse_than_it_was_keeps_its_healthy_checkpoint_and_its_weights():
    write("data.txt", b"a" * 2880 + bytes(random.Random(0).choices(range(33, 127), k=2600)))  # Easy for 60 steps.
    job = f"{GPT} --steps 80 --no-shuffle --checkpoint-every 3 --amp fp32 --out out"
    (warning,) = run(f"{job} --lr 0.02").with_status(0).said("warning")
    healthy = checkpoint_steps()[0]
    assert f"resumes from out/checkpoints/step-{healthy}" in warning
    assert checkpoint_steps() == [57, 78, 80]
    worse = Path("out/model.safetensors").read_bytes()
    ended = run(f"{job} --lr 0.01").with_status(0)
    assert f"resuming from out/checkpoints/step-{healthy}:" in ended.output
    assert Path("out/model-step-80.safetensors").read_bytes() == worse

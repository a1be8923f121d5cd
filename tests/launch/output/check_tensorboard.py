"""TensorBoard itself reads a resumed run's events. It needs `pip install tensorboard`."""

import shutil

import pytest
from command import read_json, read_json_lines, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_tensorboard_shows_each_step_of_a_resumed_run_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = (
        "train --model cnn --data synthetic --device cpu --global-batch 4 --log-every 1 --checkpoint-every 4 --out out"
    )
    run(f"{job} --steps 7").with_status(0)
    shutil.rmtree("out/checkpoints/step-7")
    run(f"{job} --steps 10", 2).with_status(0)
    events = EventAccumulator("out/tensorboard").Reload()
    logged = [(line["step"], pytest.approx(line["loss"])) for line in read_json_lines("out/metrics.jsonl")]
    assert [(event.step, event.value) for event in events.Scalars("train/loss")] == logged
    assert [event.value for event in events.Scalars("test/loss")] == [
        pytest.approx(read_json("out/summary.json")["test_loss"])
    ]

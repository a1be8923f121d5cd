"""Holds a Llama or a ViT to what transformers gave for the same folder. Each works in the current folder."""

from pathlib import Path

import pytest
import transformer_folders as folders
from command import read_json, read_json_lines, read_tensors, run

ANSWERS = read_json(Path(__file__).parents[1] / "answers/transformers_training.json")


def assert_trains_as_recorded(case, flags, **variables):
    if case in folders.LLAMAS:
        before = folders.write_llama("model", folders.LLAMAS[case])
        folders.write_text_tokens("data")
        flags += " --seq-len 16"
    else:
        before = folders.write_vit("model", folders.VITS[case])
        folders.write_images("data", folders.image_size(folders.VITS[case]))
    job = f"train --init model --data data {folders.TRAINING} --no-checkpoints {flags} --out run"
    run(job, **variables).with_status(0)
    after = read_tensors("run/model.safetensors")
    assert after.keys() == before.keys()
    losses = [line["loss"] for line in read_json_lines("run/metrics.jsonl")]
    assert losses == pytest.approx(ANSWERS[case]["losses"], rel=5e-6)
    assert folders.summarize_update(before, after) == pytest.approx(ANSWERS[case]["update"], abs=5e-6)


def assert_generates_as_recorded(case, flags, **variables):
    folders.write_llama("model", folders.LLAMAS[case])
    job = f"generate --init model --prompt {folders.PROMPT} --max-new-tokens {folders.NEW_TOKENS} {flags}"
    assert run(job, **variables).with_status(0).output == ANSWERS[case]["text"] + "\n"

"""Llama and ViT on the emulated GPU, against what transformers gives."""

import pytest
from command import BIN
from transformer_training import assert_generates_as_recorded, assert_trains_as_recorded

EMULATED = {"RINGFUSE_MODULE_PATH": str(BIN.parent / "emulated"), "RINGFUSE_EMULATOR_SCHEDULE": "late"}


@pytest.mark.parametrize("case", ["biased", "exact"])
def test_training_is_that_of_transformers(tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    assert_trains_as_recorded(case, "--device cuda", **EMULATED)


def test_greedy_text_is_that_of_transformers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_generates_as_recorded("grouped", "--device cuda --amp fp16", **EMULATED)

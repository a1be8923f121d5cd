"""`ringfuse generate` beside transformers, on published models. It fetches about 1.2 GB, so CI leaves it out."""

import functools
from pathlib import Path

import pytest
import torch
from command import run
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

LONG = (Path(__file__).parents[2] / "docs/training.md").read_text()[:1500]
MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]


@functools.cache
def load(name):
    folder = snapshot_download(name, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    return (
        folder,
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32),
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("prompt", "penalty"),
    [
        ("The cluster has", 1.0),
        ("", 1.0),
        ("東京は日本の 🙂🙂", 1.0),
        ("Thanks for reading!\n\nThe end.", 1.3),
        (LONG, 1.0),
    ],
    ids=["short", "empty", "bytes", "penalty", "long"],
)
def test_greedy_text_is_that_of_transformers(name, prompt, penalty):
    folder, tokenizer, model = load(name)
    tokens = torch.tensor([tokenizer(prompt).input_ids or [tokenizer.bos_token_id]])
    new = model.generate(tokens, max_new_tokens=40, do_sample=False, repetition_penalty=penalty)[0, tokens.shape[1] :]
    flags = f"--max-new-tokens 40 --temperature 0 --repetition-penalty {penalty} --amp fp32"
    ended = run(["generate", "--init", folder, "--prompt", prompt, *flags.split()]).with_status(0)
    assert ended.output == tokenizer.decode(new, skip_special_tokens=True) + "\n"

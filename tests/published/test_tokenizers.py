"""`tokenize` beside transformers: published tokenizers, every code point, and random text. CI leaves it out.

pip install pytest transformers && tests/run.sh --show-only && pytest tests/published/test_tokenizers.py
"""

import random
import sys
from pathlib import Path

import numpy as np
import pytest
from command import run
from huggingface_hub import snapshot_download
from tokenizer_files import answers, write_files, write_tokenizer
from transformers import AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))
from record_tokenizers import byte_level, case, random_text, split, token  # noqa: E402

PUBLISHED = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-70m",
    "FacebookAI/roberta-base",
]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn".split()


def assert_same_ids(folder, text, scratch):
    (scratch / "text.txt").write_bytes(text.encode("utf-8-sig"))
    run(["tokenize", "--init", folder, "--data", scratch / "text.txt", "--out", scratch / "ids.npy"]).with_status(0)
    ours, tokenizer = np.load(scratch / "ids.npy"), AutoTokenizer.from_pretrained(folder)
    theirs = np.array(tokenizer.backend_tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)
    both = min(len(ours), len(theirs))
    for at in np.flatnonzero(ours[:both] != theirs[:both])[:1]:
        pytest.fail(f"token {at} differs, in {tokenizer.decode(theirs[max(0, at - 10) : at + 10])!a}")
    assert len(ours) == len(theirs)


def in_context(context):
    return "".join(context.replace("@", each) for each in CHARACTERS)


def pair_model():
    """It merges an "a", a "1" or a "." with any byte after it, so a word that ends there changes the ids."""
    alphabet = list(answers()["model"]["vocab"])[:256]
    merges = [[first, byte] for first in "a1." for byte in alphabet]
    return {
        "vocab": {each: id for id, each in enumerate(alphabet + ["".join(pair) for pair in merges])},
        "merges": merges,
    }


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tokenizer(name, tmp_path):
    folder = snapshot_download(name, allow_patterns=["tokenizer*.json", "config.json", "special_tokens_map.json"])
    text = random_text(random.Random(0), 300_000) + Path(random.__file__).read_text() + "".join(CHARACTERS)
    assert_same_ids(folder, text + "a" * 1_000_000 + " " * 1_000_000 + "end", tmp_path)


@pytest.mark.parametrize("name", answers()["cases"])
def test_random_text(name, tmp_path):
    generator = random.Random(2)
    text = "".join(random_text(generator, 100) for _ in range(6000))
    assert_same_ids(write_tokenizer(tmp_path / "model", name), text, tmp_path)


@pytest.mark.parametrize(
    "name, context",
    [
        ("gpt2", "a@1@.@"),
        ("llama3", "'@a1@.@"),
        ("digits", "1@"),
        ("nfc", "a\u0301@\u0334"),
        ("nfkc", "a@\u0301"),
        ("nfkd", "@\u0334"),
        ("lowercase", "@"),
    ],
)
def test_every_code_point(name, context, tmp_path):
    files = answers()["cases"][name]["files"]
    files = files | {"tokenizer.json": files["tokenizer.json"] | {"model": {"type": "BPE"}}}
    assert_same_ids(write_files(tmp_path / "model", files, pair_model()), in_context(context), tmp_path)


@pytest.mark.parametrize("bit", range(5))
def test_every_general_category(bit, tmp_path):
    """Each pattern keeps half of the categories, and no two categories are in the same halves."""
    kept = "".join(rf"\p{{{name}}}" for number, name in enumerate(CATEGORIES) if number >> bit & 1)
    files = case(split(f"[{kept}]", behavior="Removed", invert=True), byte_level(use_regex=False))
    assert_same_ids(write_files(tmp_path / "model", files, answers()["model"]), in_context("@"), tmp_path)


def test_every_code_point_beside_added_tokens(tmp_path):
    files = case(added=[token("<w>", "single_word"), token("<s>", "lstrip")])
    assert_same_ids(write_files(tmp_path / "model", files, answers()["model"]), in_context("<w>@<s>"), tmp_path)

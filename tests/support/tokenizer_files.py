"""Tiny tokenizers, and the ids that transformers gives with them, as tests/peers/record_tokenizers.py recorded them."""

import json
import random
from functools import cache
from pathlib import Path

ANSWERS = Path(__file__).parents[1] / "core/text/answers.json"


@cache
def answers():
    return json.loads(ANSWERS.read_text())


def write_files(folder, files, model):
    """The cases share the vocabulary and the merges of `model`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        whole = contents | {"model": model | contents["model"]} if name == "tokenizer.json" else contents
        (folder / name).write_text(json.dumps(whole))
    return folder


def write_tokenizer(folder, case="gpt2"):
    return write_files(folder, answers()["cases"][case]["files"], answers()["model"])


def long_text(texts):
    """Several of the pieces that the ranks share out."""
    generator = random.Random(0)
    return "".join(texts[int(generator.random() * len(texts))] for _ in range(4000))


def checksum(ids):
    total = 0
    for each in ids:
        total = (total * 1009 + int(each) + 1) % 1_000_003
    return total

#!/usr/bin/env python3
"""Times `tokenize` beside Hugging Face's tokenizers, on one core, and checks its ids. Run it on an idle machine, with a
Python that has transformers."""

import argparse
import contextlib
import gettext
import os
import random
import re
import statistics
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import numpy as np
from compare import HERE, OPEN_MPI
from tokenizers import Tokenizer
from transformers import AutoTokenizer

PIECE_CHARACTERS = (1 << 10, 1 << 14)


def translations():
    """The system's messages in all its languages, each once, shuffled: text that repeats little."""
    messages = set()
    for path in Path("/usr/share/locale").glob("*/LC_MESSAGES/*.mo"):
        with path.open("rb") as file, contextlib.suppress(ValueError, LookupError):
            messages.update(gettext.GNUTranslations(file)._catalog.values())
    return "\n".join(random.Random(0).sample(sorted(messages), len(messages)))


def python_library():
    folder = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in folder.rglob("*.py") if "site-packages" not in path.parts)
    return "".join(path.read_text(errors="ignore") for path in paths)


def their_seconds(serialized, text, size):
    """On pieces that end with a line, with an empty cache, and without fetching the ids."""
    tokenizer, pieces = Tokenizer.from_str(serialized), re.findall(rf"(?s).{{1,{size}}}[^\n]*\n?", text)
    start = time.perf_counter()
    for first in range(0, len(pieces), 64):
        tokenizer.encode_batch_fast(pieces[first : first + 64], add_special_tokens=False)
    return time.perf_counter() - start


def our_seconds(command, folder, scratch):
    """With reading the text and writing the ids, as the command reports it; and the whole process."""
    flags = ["--tokenizer", folder, "--data", scratch / "text.txt", "--out", scratch / "ids.npy", "--workers", "1"]
    environment = os.environ | OPEN_MPI | {"OMPI_MCA_ess_singleton_isolated": "1"}
    start = time.perf_counter()
    output = subprocess.check_output([command, "tokenize", *flags], env=environment, text=True)
    return float(re.search(r"in ([\d.]+) s$", output)[1]), time.perf_counter() - start


def compare(args, folder, name, text):
    """The runs are interleaved, and in each round the peer's best size of pieces counts."""
    peer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    theirs, ours = [], []
    with tempfile.TemporaryDirectory() as place:
        scratch = Path(place)
        megabytes = (scratch / "text.txt").write_bytes(text.encode()) / 1e6
        for _ in range(args.rounds):
            theirs.append(min(their_seconds(peer.to_str(), text, size) for size in PIECE_CHARACTERS))
            ours.append(our_seconds(args.ringfuse, folder, scratch))
        assert np.load(scratch / "ids.npy").tolist() == peer.encode_batch_fast([text], add_special_tokens=False)[0].ids
    ratios = [their / our for their, (our, _) in zip(theirs, ours, strict=True)]
    work, process = map(statistics.median, zip(*ours, strict=True))
    print(
        f"{name:20} {megabytes:5.1f} MB  tokenizers {megabytes / statistics.median(theirs):5.1f} MB/s"
        f"  ringfuse {megabytes / work:5.1f} MB/s  {statistics.median(ratios):.1f}x"
        f" ({min(ratios):.1f}-{max(ratios):.1f})  start-up {process - work:.2f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help="Hugging Face folders with a tokenizer.json")
    parser.add_argument("--text", type=Path, action="append", default=[], help="a further text, such as an English one")
    parser.add_argument("--characters", type=int, default=8_000_000, help="the most to take of each text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ringfuse", default=HERE.parents[1] / "build/bin/ringfuse")
    args = parser.parse_args()
    texts = {path.name: path.read_text() for path in args.text} | {
        "translations": translations(),
        "code": python_library(),
    }
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for folder in args.folders:
        print(folder)
        for name, text in texts.items():
            compare(args, folder, name, text[: args.characters])


if __name__ == "__main__":
    main()

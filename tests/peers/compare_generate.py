#!/usr/bin/env python3
"""Measures `ringfuse generate` beside transformers' generate, on the same cores. Run it on an idle machine, with a
Python that has transformers, on Hugging Face folders of GPT-2."""

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from compare import OPEN_MPI, PEER_TUNING

TEXT = "The cluster has many nodes, and each of them trains on its own share of the data before all agree on a step. "
DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


class Clock:
    """A streamer that notes when the prompt and each new token arrive."""

    def __init__(self):
        self.times = []

    def put(self, _tokens):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def serve_peer(folder, dtype, cache):
    """Generates for each line of standard input, and answers with the first token's and the later tokens' seconds."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, DTYPES[dtype]))
    options = {"do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    if cache != "dynamic":
        options["cache_implementation"] = "static"
    if cache == "compiled":
        from transformers import CompileConfig

        options["compile_config"] = CompileConfig(mode="default")
        options["compile_config"]._compile_all_devices = True
    for prompt, count in map(json.loads, sys.stdin):
        clock = Clock()
        with torch.inference_mode():
            model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=count, streamer=clock, **options)
        assert len(clock.times) == count + 1
        print(json.dumps([clock.times[1] - clock.times[0], clock.times[-1] - clock.times[1]]), flush=True)


def start(command, threads, variables):
    cores = sorted(os.sched_getaffinity(0))[:threads]
    counts = {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    return subprocess.Popen(
        command,
        env=os.environ | variables | counts,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if "--peer" in command else subprocess.PIPE,
        text=True,
    )


def medians(runs):
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def time_peer(args, folder, threads, variant, prompt):
    """The first token's seconds, the later ones', and the whole command's. The first two are from a warm process."""
    began = time.perf_counter()
    command = [sys.executable, __file__, folder, "--peer", variant]
    with start(command, threads, PEER_TUNING | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}) as peer:

        def ask():
            print(json.dumps([prompt, args.new_tokens]), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        ask()
        whole = time.perf_counter() - began
        return [*medians([ask() for _ in range(args.repeats)]), whole]


def time_ringfuse(args, folder, threads, amp, prompt):
    """Like `time_peer`, but each run is a new process."""
    flags = f"--max-new-tokens {args.new_tokens} --temperature 0 --ignore-eos --device cpu --amp {amp}".split()

    def once():
        began = time.perf_counter()
        process = start([args.ringfuse, "generate", "--init", folder, "--prompt", prompt, *flags], threads, OPEN_MPI)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        first, rate = map(float, re.search(r"first token (\S+) s, then (\S+) tokens/s", errors).groups())
        return first, (args.new_tokens - 1) / rate, time.perf_counter() - began

    return medians([once() for _ in range(args.repeats)])


def compare(args, folder, threads, length):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    prompt = tokenizer.decode(tokenizer.encode(TEXT * length).ids[:length])
    peers = {f"transformers {each}": time_peer(args, folder, threads, each, prompt) for each in args.peers}
    ours = {f"ringfuse {amp}": time_ringfuse(args, folder, threads, amp, prompt) for amp in args.amps}
    best_steady = min(later for _, later, _ in peers.values())
    best_overall = min(first + later for first, later, _ in peers.values())
    print(f"\n{folder}: {threads} threads, {length} + {args.new_tokens} tokens. Ratios are to transformers' best.")
    print(f"{'':28} first token s  steady tokens/s  ratio  with the prompt  ratio  command s")
    for name, (first, later, whole) in (peers | ours).items():
        print(
            f"{name:28} {first:13.3f} {(args.new_tokens - 1) / later:16.1f} {best_steady / later:6.2f} "
            f"{args.new_tokens / (first + later):16.1f} {best_overall / (first + later):6.2f} {whole:10.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--ringfuse", default=Path(__file__).resolve().parents[2] / "build/bin/ringfuse")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--prompt-tokens", type=int, nargs="+", default=[8, 512])
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--amps", nargs="+", default=["fp16", "fp32"])
    parser.add_argument(
        "--peers",
        nargs="+",
        default=["fp32:dynamic", "bf16:dynamic"],
        help="DTYPE:CACHE, where the cache is dynamic, static, or compiled (static, with torch.compile)",
    )
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        return serve_peer(args.folders[0], *args.peer.split(":"))
    for case in itertools.product(args.folders, args.threads, args.prompt_tokens):
        compare(args, *case)


if __name__ == "__main__":
    main()

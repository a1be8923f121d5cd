#!/usr/bin/env python3
"""Measures llama, vit and unet beside DDP at its best, on two CPU ranks of one thread. Run it on an idle machine."""

import argparse
import itertools
import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from compare import HERE, OPEN_MPI, RANKS, output_of, reports_of_peer, start

BATCH_AND_STEPS = {"llama": (16, 20), "vit": (64, 20), "unet": (8, 20)}
TYPES = ("fp32", "fp16", "bf16")
PEER_TYPES = ("fp32", "bf16")
MODES = ("eager", "compiled")


def train_peer(name, amp, mode):
    """One rank of DDP. It prints a line of JSON."""
    import torch
    from torch.nn import functional
    from torch_transformers import Llama, Vit
    from torch_unet import Unet

    batch, steps = BATCH_AND_STEPS[name]

    def random_batch():
        if name == "llama":
            return torch.randint(256, (2, batch, 128))
        if name == "vit":
            return torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))
        return torch.randn(2, batch, 64, 64, 3).movedim(-1, 2)

    torch.set_num_threads(1)
    place = {"rank": int(os.environ["RANK"]), "world_size": RANKS}
    torch.distributed.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], **place)
    model = {"llama": Llama, "vit": Vit, "unet": Unet}[name]().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, broadcast_buffers=False)

    def loss_of(inputs, labels):
        with torch.autocast("cpu", torch.bfloat16, enabled=amp == "bf16"):
            output = model(inputs).float()
        if name == "unet":
            return functional.mse_loss(output, labels)
        return functional.cross_entropy(output.flatten(0, -2), labels.flatten())

    compute = torch.compile(loss_of, dynamic=False) if mode == "compiled" else loss_of
    seconds = []
    for _ in range(steps):
        inputs, labels = random_batch()
        began = time.perf_counter()
        optimizer.zero_grad()
        compute(inputs, labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)  # As ringfuse's recipes do.
        optimizer.step()
        seconds.append(time.perf_counter() - began)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"step_s": statistics.median(seconds[3:]), "peak_rss_mib": memory}), flush=True)
    torch.distributed.destroy_process_group()


def measure(args, name, amp, mode, scratch):
    """Returns samples per second, and a rank's peak memory."""
    batch, steps = BATCH_AND_STEPS[name]
    if mode in MODES:
        ranks = reports_of_peer(args.home, "ddp", [__file__, args.home, "--rank", name, amp, mode], scratch)
        return RANKS * batch / max(each["step_s"] for each in ranks), max(each["peak_rss_mib"] for each in ranks)
    flags = f"--model {name} --data synthetic --device cpu --threads 1 --amp {amp} --batch-size {batch} --steps {steps}"
    output_of(start(["mpirun", "-np", RANKS, args.ringfuse, "train", *flags.split(), "--out", scratch], OPEN_MPI))
    summary = json.loads((scratch / "summary.json").read_text())
    return summary["samples_per_s"], summary["peak_rss_mib"]


def compare(args, name):
    """The runs are interleaved. Each speed is divided by that of the round's fastest peer, in any type."""
    peers = list(itertools.product(args.peer_types, MODES))
    results = {each: [] for each in (*peers, *((amp, "ringfuse") for amp in TYPES))}
    for _ in range(args.rounds):
        for (amp, mode), runs in results.items():
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(measure(args, name, amp, mode, Path(scratch)))
    for (amp, mode), runs in results.items():
        ratios = [speed / max(results[each][turn][0] for each in peers) for turn, (speed, _) in enumerate(runs)]
        speed, memory = map(statistics.median, zip(*runs, strict=True))
        spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"{name:6}{amp:5}{mode:9}{speed:7.0f} samples/s  {spread}  {memory:4.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--models", nargs="+", choices=BATCH_AND_STEPS, default=list(BATCH_AND_STEPS))
    parser.add_argument("--peer-types", nargs="+", choices=PEER_TYPES, default=PEER_TYPES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ringfuse", type=Path, default=HERE.parent.parent / "build/bin/ringfuse")
    parser.add_argument("--rank", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank:
        train_peer(*args.rank)
    else:
        for name in args.models:
            compare(args, name)


if __name__ == "__main__":
    main()

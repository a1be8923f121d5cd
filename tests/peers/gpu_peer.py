"""Prints "MODEL BATCH SAMPLES_PER_S" for PyTorch's AMP on one GPU, tuned as far as eager mode goes."""

import argparse
import statistics
import sys
import time

import torch
from peer_rank import build


def samples_per_s(name, batch, steps, device):
    model = build(name).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
    scaler = torch.amp.GradScaler(device)
    # In PyTorch's favour, its samples are on the device already.
    images = torch.rand(8, batch, 1, 28, 28, device=device)
    labels = torch.randint(10, (8, batch), device=device)

    def run(count):
        start = time.perf_counter()
        for step in range(count):
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                loss = torch.nn.functional.cross_entropy(model(images[step % 8]), labels[step % 8])
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        loss.item()
        return count * batch / (time.perf_counter() - start)

    run(steps // 10 + 1)
    return statistics.median(run(steps // 5) for _ in range(5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("steps", type=int)
    parser.add_argument("batches", type=int, nargs="+")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print("PyTorch", torch.__version__, file=sys.stderr)
    for name in ("mlp", "cnn"):
        for batch in args.batches:
            print(name, batch, samples_per_s(name, batch, args.steps, args.device), flush=True)


if __name__ == "__main__":
    main()

"""Prints "MODEL BATCH SAMPLES_PER_S" for PyTorch's AMP on one GPU, tuned as far as eager mode goes."""

import argparse
import statistics
import sys
import time

import torch
import torch_models


def samples_per_s(name, batch, steps, device):
    model = torch_models.build(name).to(device, memory_format=torch.channels_last)
    optimizer = torch_models.optimizer_for(name, model, fused=True)
    scaler = torch.amp.GradScaler(device)
    # In PyTorch's favour, its samples are on the device already.
    batches = [torch_models.random_batch(name, batch, device) for _ in range(8)]

    def run(count):
        start = time.perf_counter()
        for step in range(count):
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                loss = torch_models.loss_of(model, *batches[step % 8])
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
    parser.add_argument("runs", nargs="+", help='as in "cnn 256 300": the model, the batch and the steps')
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print("PyTorch", torch.__version__, file=sys.stderr)
    for name, batch, steps, *_ in map(str.split, args.runs):
        print(name, batch, samples_per_s(name, int(batch), int(steps), args.device), flush=True)


if __name__ == "__main__":
    main()

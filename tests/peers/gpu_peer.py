"""Prints "MODEL BATCH SAMPLES_PER_S MODE" for PyTorch at its best on one GPU: eager for all runs, and then compiled.

It has fused attention, channels-last layouts, cuDNN's benchmark mode, fused optimizers and GPT-2's vocabulary padded to
a multiple of 128. Its samples are on the device already.
"""

import argparse
import statistics
import sys
import time

import torch
import torch_models

TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def samples_per_s(name, batch, steps, amp, device, mode):
    model = torch_models.Gpt(12, 768, 12, 1024, 50304) if name == "gpt2" else torch_models.build(name)
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch_models.optimizer_for(name, model, fused=True)
    scaler = torch.amp.GradScaler(device, enabled=amp == "fp16")
    batches = [torch_models.random_batch(name, batch, device) for _ in range(8)]
    if not torch_models.reads_tokens(name):
        batches = [(images.contiguous(memory_format=torch.channels_last), labels) for images, labels in batches]

    def loss_of(inputs, labels):
        with torch.autocast(device, TYPES[amp]):
            return torch_models.loss_of(model, inputs, labels)

    torch.compiler.reset()
    compute = torch.compile(loss_of, dynamic=False) if mode == "compiled" else loss_of

    def run(count):
        start = time.perf_counter()
        for step in range(count):
            optimizer.zero_grad()
            loss = compute(*batches[step % 8])
            scaler.scale(loss).backward()
            if torch_models.reads_tokens(name):  # ringfuse clips these models' gradients too.
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        loss.item()
        return count * batch / (time.perf_counter() - start)

    warm_up = run(steps // 10 + 2)
    return statistics.median(run(steps // 5) for _ in range(5)) if steps else warm_up


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument(
        "runs", nargs="+", help='as in "cnn 256 300 fp16": the model, the batch, the steps and the type'
    )
    parser.add_argument("--compile", nargs="*", default=[], metavar="MODEL", help="those that are also run compiled")
    parser.add_argument("--only-compile", action="store_true", help="fill the compiler's cache, and measure nothing")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print("PyTorch", torch.__version__, file=sys.stderr)
    for mode in ["compiled"] if args.only_compile else ["eager", "compiled"]:
        for name, batch, steps, amp, *_ in map(str.split, args.runs):
            if mode == "eager" or name in args.compile:
                speed = samples_per_s(name, int(batch), 0 if args.only_compile else int(steps), amp, args.device, mode)
                print(name, batch, speed, mode, flush=True)


if __name__ == "__main__":
    main()

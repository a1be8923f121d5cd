"""One rank of Horovod, the drop-in or PyTorch DDP, training on random batches. compare*.py start it."""

import argparse
import importlib
import json
import os
import resource
import statistics
import time

import torch
import torch_models
from torch import nn

OPTIMIZER_OPTIONS = {"fused": True} if torch.__version__ >= "2.4" else {"foreach": True}
# ringfuse's recipes for these use AdamW and clip the gradients.
CLIPPED = {
    "llama": ("torch_transformers", "Llama"),
    "vit": ("torch_transformers", "Vit"),
    "unet": ("torch_unet", "Unet"),
}


def build(name):
    if name not in CLIPPED:
        return torch_models.build(name)
    module, model = CLIPPED[name]
    return getattr(importlib.import_module(module), model)()


def optimizer_for(name, model):
    if name in CLIPPED:
        return torch.optim.AdamW(model.parameters(), 1e-3, **OPTIMIZER_OPTIONS)
    return torch_models.optimizer_for(name, model, **OPTIMIZER_OPTIONS)


def random_batch(name, size):
    if name == "unet":
        return torch.randn(2, size, 64, 64, 3).movedim(-1, 2)
    inputs, labels = torch_models.random_batch({"llama": "gpt-tiny", "vit": "cnn"}.get(name, name), size)
    return inputs.contiguous(memory_format=torch.channels_last) if inputs.dim() == 4 else inputs, labels


def loss_of(name, model, inputs, labels):
    if name == "unet":
        return nn.functional.mse_loss(model(inputs).float(), labels)
    return torch_models.loss_of(model, inputs, labels)


def with_horovod(hvd, name, model):
    hvd.init()
    # Horovod refuses channels-last weights. A one-channel filter fits both layouts, and sets the activations' layout.
    first = next(model.children())
    if getattr(first, "in_channels", 0) == 1:
        first.to(memory_format=torch.channels_last)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = optimizer_for(name, model)
    return model, hvd.DistributedOptimizer(optimizer, model.named_parameters())


def with_ddp(name, model):
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], **place)
    model.to(memory_format=torch.channels_last)
    optimizer = optimizer_for(name, model)
    return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, broadcast_buffers=False), optimizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["horovod", "ringfuse", "ddp", "compiled"], help="the last is compiled DDP")
    parser.add_argument("model", choices=[*torch_models.MODELS, *CLIPPED])
    parser.add_argument("batch", type=int)
    parser.add_argument("steps", type=int)
    parser.add_argument("--amp", choices=["fp32", "bf16"], default="fp32")
    args = parser.parse_args()

    torch.set_num_threads(1)
    model = build(args.model)
    is_ddp = args.peer in ("ddp", "compiled")
    if is_ddp:
        model, optimizer = with_ddp(args.model, model)
    else:
        model, optimizer = with_horovod(importlib.import_module(f"{args.peer}.torch"), args.model, model)
    compute = torch.compile(loss_of, dynamic=False) if args.peer == "compiled" else loss_of
    seconds, first_step_at = [], None
    for _ in range(args.steps):
        # Fresh samples, outside the timing: a memorised batch would drive the gradients into slow subnormals.
        inputs, labels = random_batch(args.model, args.batch)
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.amp == "bf16"):
            loss = compute(args.model, model, inputs, labels)
        loss.backward()
        if args.model in CLIPPED:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        first_step_at = first_step_at or time.time()

    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report = {"step_s": statistics.median(seconds[3:]), "peak_rss_mib": memory, "first_step_at": first_step_at}
    os.write(1, json.dumps(report).encode() + b"\n")  # One write, so that the ranks' lines do not mingle.
    if is_ddp:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

"""One rank of Horovod, the drop-in or PyTorch DDP, training on random batches in fp32. compare*.py start it."""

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


def with_horovod(hvd, name, model):
    hvd.init()
    # Horovod refuses channels-last weights. A one-channel filter fits both layouts, and sets the activations' layout.
    next(model.children()).to(memory_format=torch.channels_last)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = torch_models.optimizer_for(name, model, **OPTIMIZER_OPTIONS)
    return model, hvd.DistributedOptimizer(optimizer, model.named_parameters())


def with_ddp(name, model):
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], **place)
    model.to(memory_format=torch.channels_last)
    optimizer = torch_models.optimizer_for(name, model, **OPTIMIZER_OPTIONS)
    return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, broadcast_buffers=False), optimizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["horovod", "ringfuse", "ddp"])
    parser.add_argument("model", choices=torch_models.MODELS)
    parser.add_argument("batch", type=int)
    parser.add_argument("steps", type=int)
    args = parser.parse_args()

    torch.set_num_threads(1)
    model = torch_models.build(args.model)
    if args.peer == "ddp":
        model, optimizer = with_ddp(args.model, model)
    else:
        model, optimizer = with_horovod(importlib.import_module(f"{args.peer}.torch"), args.model, model)
    seconds, first_step_at = [], None
    for _ in range(args.steps):
        # Fresh samples, outside the timing: a memorised batch would drive the gradients into slow subnormals.
        inputs, labels = torch_models.random_batch(args.model, args.batch)
        start = time.perf_counter()
        optimizer.zero_grad()
        torch_models.loss_of(model, inputs, labels).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        first_step_at = first_step_at or time.time()

    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report = {"step_s": statistics.median(seconds[3:]), "peak_rss_mib": memory, "first_step_at": first_step_at}
    os.write(1, json.dumps(report).encode() + b"\n")  # One write, so that the ranks' lines do not mingle.
    if args.peer == "ddp":
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

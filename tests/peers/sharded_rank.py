"""One rank of PyTorch's FSDP2, or of DDP with ZeroRedundancyOptimizer, on a GPT. compare_sharding.py starts it."""

import argparse
import json
import os
import resource
import statistics
import time

import torch
import torch_models
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer


def with_fsdp(model, is_mixed):
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16) if is_mixed else MixedPrecisionPolicy()
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    for part in (*model.h, model):
        fully_shard(part, mesh=mesh, mp_policy=policy)
    return model, torch.optim.AdamW(model.parameters(), 1e-4, fused=True)


def with_zero_redundancy(model):
    wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = ZeroRedundancyOptimizer(
        model.parameters(), torch.optim.AdamW, parameters_as_bucket_view=True, lr=1e-4, fused=True
    )
    return wrapped, optimizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["fsdp2", "zero"])
    parser.add_argument("amp", choices=["fp32", "bf16"])
    for size in ("depth", "width", "heads", "length", "vocabulary", "batch", "steps"):
        parser.add_argument(size, type=int)
    parser.add_argument("--compile", action="store_true", help="each block")
    args = parser.parse_args()

    torch.set_num_threads(1)
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], **place)
    torch.manual_seed(0)
    model = torch_models.Gpt(args.depth, args.width, args.heads, args.length, args.vocabulary)
    for block in model.h if args.compile else []:
        block.compile(dynamic=False)
    is_mixed = args.amp == "bf16"
    model, optimizer = with_fsdp(model, is_mixed) if args.peer == "fsdp2" else with_zero_redundancy(model)
    seconds = []
    for _ in range(args.steps):
        inputs, labels = torch.randint(args.vocabulary, (2, args.batch, args.length))
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed and args.peer == "zero"):
            loss = torch_models.loss_of(model, inputs, labels)
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)

    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report = {"step_s": statistics.median(seconds[2:]), "peak_rss_mib": memory}
    os.write(1, json.dumps(report).encode() + b"\n")  # One write, so that the ranks' lines do not mingle.
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

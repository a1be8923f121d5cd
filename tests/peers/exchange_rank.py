"""One rank of Horovod, the drop-in or Gloo, averaging a step's fp32 gradients. compare_*.py start it."""

import importlib
import json
import os
import statistics
import sys
import time

import torch


def sizes_of(workload):
    """The gradients' element counts, in backward order."""
    if workload in ("tiny", "latency"):
        return [256] * 1000 if workload == "tiny" else [1]
    if workload == "gpt2":
        layer = [768, 768, 768 * 2304, 2304, 768 * 768, 768, 768, 768, 768 * 3072, 3072, 3072 * 768, 768]
        return [50257 * 768, 1024 * 768, *12 * layer, 768, 768][::-1]
    convolutions, channels = [(3 * 49, 64)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            convolutions += [(channels, width), (9 * width, width), (width, 4 * width)]
            convolutions += [(channels, 4 * width)] * (block == 0)
            channels = 4 * width
    return [
        *(size for inputs, filters in convolutions for size in (inputs * filters, filters, filters)),
        2048000,
        1000,
    ][::-1]


def through_horovod(hvd, gradients, grouped):
    """Sends fp32, which Horovod averages faster than fp16 on a CPU."""
    hvd.init()

    def exchange():
        if grouped:
            handles = [hvd.grouped_allreduce_async_(gradients, name="all")]
        else:
            handles = [hvd.allreduce_async_(gradient, name=str(i)) for i, gradient in enumerate(gradients)]
        for handle in handles:
            hvd.synchronize(handle)

    return hvd.rank(), exchange, lambda value: hvd.allreduce(value, name="time", op=hvd.Max)


def through_gloo(gradients):
    """Sends fp16 in buckets of 25 MiB, as DDP's compression hook does."""
    dist, rank, ranks = torch.distributed, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], rank=rank, world_size=ranks)
    groups = [[]]
    for gradient in gradients:
        if sum(each.nbytes for each in groups[-1]) >= 25 << 20:
            groups.append([])
        groups[-1].append(gradient)
    buckets = [torch.cat(group).half() for group in groups]
    views = [bucket.split([len(each) for each in group]) for bucket, group in zip(buckets, groups, strict=True)]

    def exchange():
        works = []
        for bucket, parts, group in zip(buckets, views, groups, strict=True):
            torch._foreach_copy_(parts, group)
            works.append(dist.all_reduce(bucket.mul_(1 / ranks), async_op=True))
        for work, parts, group in zip(works, views, groups, strict=True):
            work.wait()
            torch._foreach_copy_(group, parts)

    def largest(value):
        dist.all_reduce(value, dist.ReduceOp.MAX)
        return value

    return rank, exchange, largest


def main():
    peer, workload = sys.argv[1:]
    torch.set_num_threads(1)
    gradients = [torch.empty(size) for size in sizes_of(workload)]
    grouped = workload in ("tiny", "latency")
    if peer == "gloo":
        rank, exchange, largest = through_gloo(gradients)
    else:
        rank, exchange, largest = through_horovod(importlib.import_module(f"{peer}.torch"), gradients, grouped)
    for gradient in gradients:
        gradient.fill_(rank + 1)
    exchange()
    assert all((gradient == 1.5).all() for gradient in gradients)

    seconds = []
    while len(seconds) < 3 or (sum(seconds) < 2 and len(seconds) < 1000):
        start = time.perf_counter()
        exchange()
        seconds.append(largest(torch.tensor([time.perf_counter() - start], dtype=torch.float64)).item())
    if rank == 0:
        print(json.dumps({"median_ms": 1e3 * statistics.median(seconds), "elements": sum(map(len, gradients))}))
    if peer == "gloo":
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

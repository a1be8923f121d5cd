"""Times torch.distributed on ringfuse beside Gloo, taking turns in the same processes.

    mpirun -np 2 --bind-to none python tests/peers/compare_backends.py [--only PATTERN] [--seconds 0.1]

A time is the median over 5 rounds of the slower rank's mean for a call. Tensors are fp32 on the CPU, and a size is that
of a rank's largest buffer. A send is half a round trip between two ranks.
"""

import argparse
import math
import re
import statistics
import time

import torch
import torch.distributed as dist
import torch_models
from torch.nn.parallel import DistributedDataParallel

import ringfuse.torch  # noqa: F401

SIZES = [8, 1 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 128 << 20]


def collectives(group, size_bytes):
    rank, ranks = group.rank(), group.size()
    count = max(1, size_bytes // 4 // ranks)
    whole, other, part = torch.zeros(ranks * count), torch.zeros(ranks * count), torch.zeros(count)
    parts = [torch.zeros(count) for _ in range(ranks)]

    def round_trip():
        for sender in (0, 1):
            if rank < 2:
                dist.send(whole, 1 - rank, group) if rank == sender else dist.recv(whole, sender, group)

    return {
        "all_reduce": lambda: dist.all_reduce(whole, group=group),
        "reduce": lambda: dist.reduce(whole, 0, group=group),
        "broadcast": lambda: dist.broadcast(whole, 0, group),
        "all_gather": lambda: dist.all_gather(parts, part, group),
        "all_gather_single": lambda: dist.all_gather_single(whole, part, group),
        "reduce_scatter": lambda: dist.reduce_scatter(part, parts, group=group),
        "reduce_scatter_single": lambda: dist.reduce_scatter_single(part, whole, group=group),
        "all_to_all_single": lambda: dist.all_to_all_single(other, whole, group=group),
        "gather": lambda: dist.gather(part, parts if rank == 0 else None, 0, group),
        "scatter": lambda: dist.scatter(part, parts if rank == 0 else None, 0, group),
        "send": round_trip,
    }


def resnet50_buckets(group):
    """The all-reduces and futures that DDP's reducer makes for one step."""
    parameters = list(torch_models.build("resnet50").parameters())[::-1]
    indices, _ = dist._compute_bucket_assignment_by_size(parameters, [dist._DEFAULT_FIRST_BUCKET_BYTES, 25 << 20])
    buckets = [torch.zeros(sum(parameters[index].numel() for index in bucket)) for bucket in indices]
    return lambda: torch.futures.wait_all([group.allreduce([bucket]).get_future() for bucket in buckets])


def resnet50_in_ddp(group):
    """DDP itself, with its copies and its division, on a model whose backward only fills the gradients."""

    class Sum(torch.nn.ParameterList):
        __call__ = torch.nn.Module.__call__

        def forward(self, _):
            return sum(FillGradient.apply(parameter) for parameter in self)

    class FillGradient(torch.autograd.Function):
        @staticmethod
        def forward(context, parameter):
            context.shape = parameter.shape
            return parameter.new_zeros(())

        @staticmethod
        def backward(context, gradient):
            return gradient.expand(context.shape)

    model = Sum(torch_models.build("resnet50").parameters())
    wrapped = DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)
    return lambda: wrapped(None).backward()


def seconds_for(call, repeats):
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    dist.all_reduce(slowest := torch.tensor(time.perf_counter() - start), dist.ReduceOp.MAX)
    return slowest.item() / repeats


def compare(calls, seconds):
    """Returns ringfuse's time and Gloo's."""
    repeats = [math.ceil(seconds / min(seconds_for(call, 2) for _ in range(2))) for call in calls]
    rounds = [[seconds_for(*each) for each in zip(calls, repeats)] for _ in range(5)]
    return [statistics.median(times) for times in zip(*rounds)]


def show(*cells):
    if dist.get_rank() == 0:
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=".", metavar="PATTERN")
    parser.add_argument("--seconds", type=float, default=0.1, help="of each round")
    args = parser.parse_args()
    dist.init_process_group("ringfuse")
    groups = [dist.group.WORLD, dist.new_group(backend="gloo")]
    for make in (resnet50_buckets, resnet50_in_ddp, lambda group: lambda: dist.barrier(group)):
        if re.search(args.only, name := make.__name__.replace("<lambda>", "barrier")):
            ours, gloo = compare([make(group) for group in groups], 3 * args.seconds)
            show(name, f"{ours * 1e3:.3g} ms", f"Gloo {gloo * 1e3:.3g} ms", f"{gloo / ours:.1f}x")
    show("Gloo's time over ours (ours in us)", *(f"{size:,} B" for size in SIZES))
    for name in collectives(groups[0], 8):
        if re.search(args.only, name):
            times = [compare([collectives(group, size)[name] for group in groups], args.seconds) for size in SIZES]
            show(
                name, *(f"{gloo / ours:.1f}x ({ours * (5e5 if name == 'send' else 1e6):,.0f})" for ours, gloo in times)
            )


if __name__ == "__main__":
    main()

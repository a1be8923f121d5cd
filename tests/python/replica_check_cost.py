"""The replica check's share of the training time: `mpirun -np 2 python replica_check_cost.py`.

The check is timed by itself within the run, so a busy machine slows both figures alike.
"""

import time

import torch
from torch import nn

import ringfuse.torch as hvd
from ringfuse.torch._replica_check import ReplicaCheck

STEPS = 1001


def measure(name, model, samples):
    hvd.broadcast_parameters(model.state_dict(), 0)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 1e-4), model.named_parameters())
    check, in_checks = ReplicaCheck.before_step, []

    def timed_check(*arguments):
        start = time.perf_counter()
        check(*arguments)
        in_checks.append(time.perf_counter() - start)

    ReplicaCheck.before_step = timed_check
    start = time.perf_counter()
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(samples).square().mean().backward()
        optimizer.step()
    total = time.perf_counter() - start
    ReplicaCheck.before_step = check
    if hvd.rank() == 0:
        print(f"{name}: {1000 * total / STEPS:.1f} ms a step, {sum(in_checks) / total:.2%} of it in the check")


def layers(count, width):
    return nn.Sequential(*(nn.Linear(width, width) for _ in range(count)))


if __name__ == "__main__":
    hvd.init()
    measure("One layer of 4 by 4, batch 8", layers(1, 4), torch.randn(8, 4))
    measure("100 layers of 16 by 16, batch 8", layers(100, 16), torch.randn(8, 16))
    measure("Two layers of 1,024 by 1,024, batch 1", layers(2, 1024), torch.randn(1, 1024))
    measure("The same, batch 128", layers(2, 1024), torch.randn(128, 1024))
    measure("A sparse table of 64M weights", nn.Embedding(10**6, 64, sparse=True), torch.randint(10**6, (256,)))

"""Measures what a study's recording adds to a PyTorch job's step.

Usage: mpirun -np 2 python recording_cost.py horovod|ddp MILLISECONDS

A real step varies by more than that. So each pass sweeps the caches and then spins until a fixed time, and short blocks
of steps with and without the recording take turns in one process.
"""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

import ringfuse.torch as hvd
from ringfuse.torch._recording import hooks

SECONDS, STEPS = 20, 8
plain_backward = torch.autograd.backward
scratch = torch.zeros(1 << 19)


def compute(seconds):
    end = time.perf_counter() + seconds
    scratch.add_(1)
    while time.perf_counter() < end:
        pass


class Layer(nn.Linear):
    def forward(self, inputs):
        compute(self.seconds)
        outputs = super().forward(inputs)
        outputs.register_hook(lambda _: compute(self.seconds))
        return outputs


def compare(way, milliseconds):
    model = Layer(32, 32)
    model.seconds = milliseconds / 2000
    model = nn.parallel.DistributedDataParallel(model) if way == "ddp" else model
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    if way == "horovod":
        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
        hvd.broadcast_parameters(model.state_dict(), 0)
    inputs = torch.ones(8, 32)

    def seconds_per_step():
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            model(inputs).sum().backward()
            optimizer.step()
        return (time.perf_counter() - start) / STEPS

    seconds = min(seconds_per_step() for _ in range(5))
    count = hvd.broadcast_object(round(SECONDS / 2 / STEPS / seconds))
    steps, timed_backward = hooks._steps, torch.autograd.backward
    installed = [(table, dict(table)) for table in (_global_optimizer_pre_hooks, _global_optimizer_post_hooks)]

    def timed(records):
        hooks._steps, torch.autograd.backward = (steps, timed_backward) if records else (None, plain_backward)
        for table, entries in installed:
            table.update(entries) if records else table.clear()
        steps.models.watch(records and steps.is_timed)
        return seconds_per_step()

    pairs = []
    for index in range(count):
        times = {records: timed(records) for records in (index % 2 == 0, index % 2 != 0)}
        pairs.append((times[False], times[True]))
    if hvd.rank() == 0:
        # Only some steps are timed, so the mean counts. The extremes are the machine's.
        ratios = sorted(on / off for off, on in pairs)[count // 20 : -(count // 20) or None]
        step = 1000 * statistics.median(off for off, _ in pairs)
        print(f"{way:8} {step:6.2f} ms per step: {statistics.mean(ratios) - 1:+.2%}")


with tempfile.TemporaryDirectory() as folder:
    os.environ.update(RINGFUSE_STUDY_OUT=f"{folder}/run.json", RINGFUSE_STUDY_STEPS="10,100000000,0")
    torch.set_num_threads(1)
    dist.init_process_group("ringfuse")
    compare(sys.argv[1], float(sys.argv[2]))
    hvd.shutdown()

"""An endless job for the tests of scaling studies. Its arguments are the way to parallelise, and the batch."""

import sys

import torch
import torch.distributed as dist
from torch import nn

import ringfuse.torch as hvd

way, batch = sys.argv[1], int(sys.argv[2])
hvd.init() if way == "horovod" else dist.init_process_group("ringfuse")
model = nn.Sequential(nn.Linear(32, 64, bias=False), nn.ReLU(), nn.Linear(64, 16, bias=False))
if way == "ddp":
    model = nn.parallel.DistributedDataParallel(model)
if way == "tensor":
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    mesh = dist.device_mesh.init_device_mesh("cpu", (hvd.size(),))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if way == "horovod":
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
for _ in range(int(sys.argv[3]) if sys.argv[3:] else sys.maxsize):
    optimizer.zero_grad()
    model(torch.ones(batch, 32)).square().mean().backward()
    optimizer.step()
    with torch.no_grad():  # Neither its samples nor its FLOPs may count.
        model(torch.ones(100, 32)).sum()

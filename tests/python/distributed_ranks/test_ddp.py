"""DDP, against one process on all ranks' samples."""

import copy
import time

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from ringfuse.torch._distributed.work import Work


class Network(nn.Module):
    def __init__(self, sparse=False):
        super().__init__()
        self.embedding = nn.Embedding(20, 200, sparse=sparse)
        self.layers = nn.Sequential(nn.Linear(200, 300), nn.Tanh(), nn.Linear(300, 3))
        self.extra = nn.Linear(3, 3)

    def forward(self, tokens, uses_extra=True):
        output = self.layers(self.embedding(tokens))
        return self.extra(output) if uses_extra else output


def train(model, batches, **options):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch, **options).square().mean().backward()
        optimizer.step()


def average_in_halves(_, bucket):
    """Like PowerSGD, it calls a collective from a callback. Rank 0's callbacks are late."""
    first, second = bucket.buffer().chunk(2)

    def go_on(_):
        time.sleep(0.01 * (dist.get_rank() == 0))
        dist.all_reduce(second, dist.ReduceOp.AVG, async_op=True).get_future().wait()
        return bucket.buffer()

    return dist.all_reduce(first, dist.ReduceOp.AVG, async_op=True).get_future().then(go_on)


@pytest.mark.parametrize("way", ["plain", "unused", "views", "static", "sparse", "hook", "chained", "compiled"])
def test_ddp_gives_the_one_process_weights(device, rank, size, way, monkeypatch):
    alone = Network(sparse=way == "sparse").to(device, torch.float64)
    model, batches = copy.deepcopy(alone), torch.randint(20, (4, size, 5)).to(device)
    if rank > 0:
        nn.init.zeros_(model.extra.weight)
    options = {"find_unused_parameters": way == "unused", "gradient_as_bucket_view": way == "views"}
    options["bucket_cap_mb"] = 1 if way == "compiled" else 0.1
    wrapped = DistributedDataParallel(model, static_graph=way == "static", **options)
    if way == "hook":
        wrapped.register_comm_hook(None, default_hooks.allreduce_hook)
    if way == "chained":
        monkeypatch.setattr(Work, "completes_futures_at_once", False)  # So that the test puts it back.
        wrapped.register_comm_hook(None, average_in_halves)
    if way == "compiled":
        wrapped = torch.compile(wrapped, backend="eager")
    train(alone, batches, uses_extra=way != "unused")
    train(wrapped, batches[:, rank], uses_extra=way != "unused")
    assert_close(model.state_dict(), alone.state_dict())


def test_a_mismatch_in_backward_names_the_ranks(device, rank):
    wrapped = DistributedDataParallel(nn.Linear(2, 2).to(device))
    loss = wrapped(torch.ones(2, device=device)).sum()
    with pytest.raises(RuntimeError, match=r"calls do not match .* the barrier"):
        dist.barrier() if rank == 0 else loss.backward()


def test_the_built_in_fp16_hook(device, rank, size):
    wrapped = DistributedDataParallel(nn.Linear(1, 1, bias=False).to(device))
    wrapped._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    wrapped(torch.full((1,), float(size * rank), device=device)).backward()
    assert wrapped.module.weight.grad.item() == sum(range(size))

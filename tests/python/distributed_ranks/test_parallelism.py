"""PyTorch's other kinds of parallelism, against one process."""

import copy
import shutil
import tempfile

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close


class Job:
    """Holds a model to train in parallel, and its copy as trained by one process."""

    def __init__(self, device, size):
        blocks = [nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 6)) for _ in range(size)]
        self.model = nn.Sequential(*blocks).to(device, torch.float64)
        self.inputs, self.targets = torch.randn(2, 4 * size, 6).to(device, torch.float64)
        self.alone = copy.deepcopy(self.model)
        self.train(self.alone)

    def train(self, model, rows=..., passes=None):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, foreach=False)
        for _ in range(3):
            optimizer.zero_grad()
            passes() if passes else mse_loss(model(self.inputs[rows]), self.targets[rows]).backward()
            optimizer.step()

    def check(self):
        assert_close(whole(self.model), self.alone.state_dict())


def whole(model):
    return {
        name: each.full_tensor() if isinstance(each, DTensor) else each for name, each in model.state_dict().items()
    }


@pytest.fixture
def job(device, size):
    return Job(device, size)


@pytest.fixture
def mesh(device, size):
    return init_device_mesh(device.type, (size,))


def sharded(model, mesh):
    for block in model:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_fsdp2(job, mesh, device, rank, size, is_hybrid):
    if is_hybrid:
        mesh = init_device_mesh(device.type, (size, 1), mesh_dim_names=("replicate", "shard"))
    job.train(sharded(job.model, mesh), slice(rank, None, size))
    job.check()


def test_tensor_parallelism(job, mesh):
    for block in job.model:
        parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    job.train(job.model)
    job.check()


def test_a_dtensor_changes_its_sharding(mesh, device, size):
    values = torch.randn(2 * size, 3 * size).to(device)
    assert_close(distribute_tensor(values, mesh, [Shard(0)]).redistribute(mesh, [Shard(1)]).full_tensor(), values)


def test_a_pipeline(job, device, rank, size):
    stage = job.model[rank]
    schedule = Schedule1F1B(PipelineStage(stage, rank, size, device), 2 * size, mse_loss)
    job.train(stage, passes=lambda: schedule.step(job.inputs) if rank == 0 else schedule.step(target=job.targets))
    assert_close(stage.state_dict(), job.alone[rank].state_dict())


def test_ddp_with_ranks_that_run_out_of_data(device, rank):
    model = nn.Linear(1, 1, bias=False).to(device)
    nn.init.zeros_(model.weight)
    wrapped, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 1)
    with wrapped.join(divide_by_initial_world_size=False):
        for _ in range(2 + rank):
            optimizer.zero_grad()
            wrapped(torch.ones(1, device=device)).backward()
            optimizer.step()
    assert_close(model.weight.item(), -(1.0 + dist.get_world_size()))


@pytest.mark.parametrize("in_background", [False, True])
def test_a_distributed_checkpoint_loads_with_another_sharding(job, mesh, rank, in_background):
    dist.broadcast_object_list(folder := [tempfile.mkdtemp() if rank == 0 else None])
    saved = sharded(copy.deepcopy(job.alone), mesh).state_dict()
    if in_background:
        dcp.async_save(saved, checkpoint_id=folder[0]).result()
    else:
        dcp.save(saved, checkpoint_id=folder[0])
    parallelize_module(job.model[0], mesh, {"2": RowwiseParallel()})
    dcp.load(job.model.state_dict(), checkpoint_id=folder[0])
    job.check()
    if rank == 0:
        shutil.rmtree(folder[0])

"""Tests of the torch.distributed back end, which run on every rank of one job. RINGFUSE_TEST_DEVICE=cuda uses GPUs."""

import os

import pytest
import torch
import torch.distributed as dist

import ringfuse.torch  # noqa: F401


@pytest.fixture(scope="session")
def device():
    dist.init_process_group("ringfuse")
    if os.environ.get("RINGFUSE_TEST_DEVICE") == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        yield torch.device("cuda", torch.cuda.current_device())
    else:
        yield torch.device("cpu")
    dist.destroy_process_group()


@pytest.fixture(autouse=True)
def same_numbers(device):
    """Every rank draws the same numbers, so each can work out what the others have. The job must go on afterwards."""
    torch.manual_seed(7)
    yield
    one = torch.ones(1, device=device)
    dist.all_reduce(one)
    assert one.item() == dist.get_world_size()


@pytest.fixture
def rank(device):
    return dist.get_rank()


@pytest.fixture
def size(device):
    return dist.get_world_size()

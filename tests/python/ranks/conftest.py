import pytest
import torch

import ringfuse.torch as hvd

pytest_plugins = ["skips"]


@pytest.fixture(autouse=True)
def job():
    """Every rank draws the same numbers, so each can work out what the others have."""
    hvd.init()
    torch.manual_seed(7)


@pytest.fixture
def rank(job):
    return hvd.rank()


@pytest.fixture
def size(job):
    return hvd.size()


@pytest.fixture
def last_ranks(size):
    """All but rank 0."""
    members = hvd.add_process_set(range(1, size))
    yield members
    hvd.remove_process_set(members)

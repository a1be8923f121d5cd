"""Each invalid call raises an error that names the cause, and the job goes on."""

import pytest
import torch
from torch import nn

import ringfuse
import ringfuse.torch as hvd


@pytest.fixture(autouse=True)
def goes_on(size):
    yield
    assert hvd.allreduce(torch.ones(1), name="afterwards", op=hvd.Sum).item() == size


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rank: hvd.allreduce(torch.ones(2 + rank), name="w"), r"shape of 'allreduce.w': rank 0 .* has \[2\]"),
        (lambda rank: hvd.allreduce(torch.ones(2).double() if rank else torch.ones(2)), "type"),
        (lambda rank: hvd.broadcast(torch.ones(2), rank), "root"),
        (lambda rank: hvd.broadcast(torch.ones(2), 99), "the root, 99"),
        (lambda rank: hvd.alltoall(torch.ones(7), [1] * (hvd.size() + rank)), "the splits are"),
        (lambda rank: hvd.DistributedOptimizer(sgd(nn.Linear(2, 3 + rank))), r"disagree on the parameter .* \[4, 2\]"),
        (lambda rank: hvd.DistributedOptimizer(sgd(nn.Linear(2, 3)), op=min(rank, 1)), "disagree on op"),
    ],
)
def test_all_ranks_learn_of_a_mismatch(rank, call, words):
    with pytest.raises(ringfuse.MismatchError, match=words):
        call(rank)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: hvd.allreduce([1.0]), TypeError, "list is not a tensor"),
        (lambda: hvd.grouped_allreduce([torch.ones(1), 2.0]), TypeError, "float is not a tensor"),
        (lambda: hvd.allreduce(torch.ones(1, dtype=torch.complex64)), ValueError, "complex64 cannot be sent"),
        (lambda: hvd.allreduce(torch.ones(1, device="meta")), ValueError, "on meta cannot be sent"),
        (lambda: hvd.allreduce(torch.ones(1).to_sparse()), ValueError, "sparse_allreduce_async"),
        (lambda: hvd.grouped_allreduce([torch.ones(1), torch.ones(1).to_sparse()]), ValueError, "sparse_allreduce"),
        (lambda: hvd.allreduce(torch.ones(1, dtype=torch.int32), op=hvd.Adasum), ValueError, "Adasum"),
        (lambda: hvd.reducescatter(torch.ones(4), op=hvd.Adasum), ValueError, "Adasum"),
        (lambda: hvd.allreduce(torch.ones(1).requires_grad_(), op=hvd.Adasum).backward(), RuntimeError, "detach"),
        (lambda: hvd.DistributedOptimizer(sgd(nn.Linear(1, 1)), op=hvd.Max), ValueError, "Average, Sum or Adasum"),
        (lambda: hvd.elastic.run(print)(nn.Linear(1, 1)), ValueError, "Pass an hvd.elastic.TorchState"),
        (lambda: hvd.allreduce(torch.ones(1), process_set=hvd.ProcessSet([0])), ValueError, "not registered"),
        (lambda: hvd.add_process_set([0, 99]), ValueError, "not a valid process set"),
        (lambda: hvd.DistributedOptimizer(sgd(nn.Linear(1, 1)), []), ValueError, "lacks parameter 0"),
        (lambda: hvd.broadcast_parameters(nn.Linear(1, 1), 0), ValueError, r"Pass model.state_dict\(\)"),
    ],
)
def test_a_wrong_call_is_refused(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_a_name_in_flight_is_refused(rank):
    if rank == 0:
        handle = hvd.allreduce_async(torch.ones(1), name="twice")
        with pytest.raises(ValueError, match="in flight already"):
            hvd.allreduce_async(torch.ones(1), name="twice")
    hvd.barrier()
    assert hvd.synchronize(handle if rank == 0 else hvd.allreduce_async(torch.ones(1), name="twice")).item() == 1


def test_a_timeline_does_not_overwrite_another_file(rank, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    if rank == 0:
        with pytest.raises(ValueError, match="will not be overwritten"):
            hvd.start_timeline(path)
    assert path.read_text() == "mine"

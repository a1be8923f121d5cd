"""Replicas that drift are found, on all ranks."""

import pytest
import torch
from model_pair import ModelPair, mlp, sgd
from torch import nn

import ringfuse
import ringfuse.torch as hvd


def flip_last_bit(tensor):
    tensor.detach().view({2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]).view(-1)[3] ^= 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_one_bit_is_found_by_default(rank, size, dtype):
    weights = {name: nn.Parameter(torch.ones(8, dtype=dtype)) for name in ("intact", "corrupt")}
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(weights.values(), 0), weights.items())
    words = f"after step 100, 'corrupt' on rank {size - 1} differs from that on rank 0, with which {size - 1} of {size}"
    with pytest.raises(ringfuse.MismatchError, match=words):
        for step in range(101):
            if step == 20 and rank == size - 1:
                flip_last_bit(weights["corrupt"])
            sum(weights.values()).sum().backward()
            optimizer.step()


def test_different_learning_rates_are_found_at_once(rank):
    pair = ModelPair(mlp(), lambda parameters: torch.optim.SGD(parameters, 0.1 * (rank + 1)))
    with pytest.raises(ringfuse.MismatchError, match="after step 1, .* the same learning rate"):
        pair.train(2)


@pytest.mark.parametrize("broadcasts", [False, True])
def test_weights_that_differ_from_the_start(rank, broadcasts):
    torch.manual_seed(rank)
    pair = ModelPair(mlp()).train(1)
    if broadcasts:
        hvd.broadcast_parameters(pair.model.state_dict(), 0)
        hvd.broadcast_optimizer_state(pair.optimizer, 0)
        pair.train(20)
    else:
        with pytest.raises(ringfuse.MismatchError, match="from the start: .* Call hvd.broadcast_parameters"):
            pair.train(20)


def test_a_loop_that_never_calls_step(rank):
    pair = ModelPair(mlp())
    with pytest.raises(ringfuse.MismatchError, match="the replicas have"):
        for _ in range(50):
            pair.backward()
            pair.model[0].bias.data.sub_(pair.model[0].bias.grad, alpha=0.01 * rank)


@pytest.mark.parametrize("is_used", [False, True])
def test_a_large_table_is_compared_in_parts(rank, is_used, monkeypatch):
    monkeypatch.setenv("RINGFUSE_CHECK_REPLICAS", "1")
    table, bias = nn.Embedding(1 << 14, 16, sparse=True), nn.Parameter(torch.ones(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([table.weight, bias], 0))
    with pytest.raises(ringfuse.MismatchError, match="drifted apart"):
        for step in range(5):
            if step == 1 and rank == 1:
                flip_last_bit(table.weight[-1])
            optimizer.zero_grad()
            (table(torch.tensor([len(table.weight) - 1])) if is_used else bias).sum().backward()
            optimizer.step()


def test_clipping_by_a_norm_that_takes_in_a_ranks_own_gradients():
    pair = ModelPair(mlp(), lambda parameters: torch.optim.SGD(list(parameters)[4:], 0.1))
    pair.backward()
    pair.clip()
    with pytest.raises(ringfuse.MismatchError, match="different steps: the gradient of '4.*Clip only parameters"):
        pair.step()
    pair.check()


def test_clipping_over_two_optimizers_of_which_a_rank_misses_one(rank):
    model = mlp()
    parts = (model[4], model[:4])
    head, body = (hvd.DistributedOptimizer(sgd(part.parameters()), backward_passes_per_step=2) for part in parts)
    with pytest.raises(ringfuse.MismatchError, match=r"different steps: .* call synchronize\(\)"):
        for reached in (model, model if rank else model[:4]):
            model.zero_grad()
            reached(torch.ones(5)).sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            head.step()
            body.step()


def test_it_can_be_turned_off(rank, monkeypatch):
    monkeypatch.setenv("RINGFUSE_CHECK_REPLICAS", "0")
    ModelPair(mlp(), lambda parameters: torch.optim.SGD(parameters, 0.1 * rank)).train(3)

"""`no_sync` keeps gradients on their rank, and the step is still that of one process."""

import copy
import random

import pytest
import torch
from model_pair import ModelPair, mlp, sgd
from torch import nn
from torch.testing import assert_close

import ringfuse.torch as hvd


def counting(sent):
    class Counting:
        compress = staticmethod(lambda tensor: (sent.append(tensor) or tensor, None))
        decompress = staticmethod(lambda tensor, context: tensor)

    return Counting


def test_gradients_stay_local_until_the_first_pass_outside(rank):
    sent = []
    pair = ModelPair(mlp(), compression=counting(sent))
    alone = copy.deepcopy(pair.model)
    for _ in range(3):
        with pair.optimizer.no_sync():
            with pair.optimizer.no_sync():
                samples = torch.randn(hvd.size(), 4, 5)
            for model in (pair.model, alone):
                model(samples[rank]).square().mean().backward()
            pair.reference(samples).square().mean().backward()
            assert torch.equal(pair.model[0].weight.grad, alone[0].weight.grad)
    assert not sent
    pair.backward()
    assert len(sent) == 6
    pair.clip()
    pair.step()
    assert len(sent) == 6
    pair.check()


@pytest.mark.parametrize("seed", range(16))
def test_ranks_take_any_number_of_passes_within_it(rank, size, seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setenv("RINGFUSE_WAIT_IN_STEP", str(seed % 2))
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", draw.choice(["0", "10000"]))
    announced = draw.randint(1, 2)
    heads = nn.ModuleList(nn.Linear(5, 2) for _ in range(4))
    pair = ModelPair(heads, op=draw.choice([hvd.Average, hvd.Sum]), backward_passes_per_step=announced)

    def backward(owner):
        samples, head = torch.randn(4, 5), draw.randrange(3)
        (pair.reference[head](samples).square().mean() / pair.divisor).backward()
        if owner == rank:
            pair.model[head](samples).square().mean().backward()

    for _ in range(5):
        before, after = draw.choice([(0, 0), (0, announced), (0, announced), (announced, 0), (announced, announced)])
        for each in range(size):
            for _ in range(before):
                backward(each)
        with pair.optimizer.no_sync():
            for each in range(size):
                for _ in range(draw.randint(0 if after else 1, 3)):
                    backward(each)
        for each in range(size):
            for _ in range(after):
                backward(each)
        if draw.random() < 0.5:
            pair.clip()
        pair.step()
        pair.check()


@pytest.mark.parametrize("clearing", ["optimizer", "model", "model within"])
def test_one_rank_may_take_a_pass_of_its_own_and_clear_it(rank, clearing):
    pair = ModelPair(mlp()).train(1)
    if rank == 0:
        with pair.optimizer.no_sync():
            pair.model(torch.ones(5)).sum().backward()
            if clearing == "model within":
                pair.model.zero_grad()
    (pair.optimizer if clearing == "optimizer" else pair.model).zero_grad()
    pair.train().check()


def test_an_exception_ends_it_and_a_step_within_it_still_reduces():
    pair = ModelPair(mlp())
    with pytest.raises(KeyError), pair.optimizer.no_sync():
        pair.train(2)
        raise KeyError
    pair.backward()
    assert_close(pair.model[0].weight.grad, pair.reference[0].weight.grad)
    pair.step()
    pair.check()


def test_it_covers_parameters_that_a_newer_optimizer_shares():
    sent = []
    pair = ModelPair(mlp(), compression=counting(sent))
    _newer = hvd.DistributedOptimizer(sgd(pair.model[4].parameters()), compression=counting(sent))
    with pair.optimizer.no_sync():
        pair.backward()
    assert not sent
    pair.train().check()

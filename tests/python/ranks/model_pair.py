"""A model that the ranks train together, and a reference copy that each rank trains alone on all ranks' samples."""

import copy

import torch
from torch import nn
from torch.testing import assert_close

import ringfuse.torch as hvd


def mlp():
    return nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3))


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.1, momentum=0.9, weight_decay=0.01)


def squares(model, samples, rank):
    return model(samples).square().mean()


def assert_same_on_all_ranks(model):
    for values in model.state_dict().values():
        assert torch.equal(values, hvd.broadcast(values, 0))


class ModelPair:
    def __init__(self, model, make=sgd, loss=squares, sample=(4, 5), **options):
        self.model, self.reference, self.loss, self.sample = model, copy.deepcopy(model), loss, sample
        self.optimizer = hvd.DistributedOptimizer(make(model.parameters()), model.named_parameters(), **options)
        self.reference_optimizer = make(self.reference.parameters())
        self.divisor = 1 if options.get("op") == hvd.Sum else hvd.size()

    def losses(self):
        """This rank's loss, and the reference's loss on the global batch."""
        samples = torch.randn(hvd.size(), *self.sample)
        whole = sum(self.loss(self.reference, part, rank) for rank, part in enumerate(samples)) / self.divisor
        return self.loss(self.model, samples[hvd.rank()], hvd.rank()), whole

    def backward(self):
        for loss in self.losses():
            loss.backward()

    def step(self):
        for optimizer in (self.optimizer, self.reference_optimizer):
            optimizer.step()
            optimizer.zero_grad()

    def clip(self, limit=0.05):
        for model in (self.model, self.reference):
            nn.utils.clip_grad_norm_(model.parameters(), limit)

    def train(self, steps=4, passes=1):
        for _ in range(steps):
            for _ in range(passes):
                self.backward()
            self.step()
        return self

    def check(self, **tolerance):
        assert_close(self.model.state_dict(), self.reference.state_dict(), **tolerance)
        assert_same_on_all_ranks(self.model)

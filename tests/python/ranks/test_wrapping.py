"""Whatever holds an optimizer or its groups goes on working after it is wrapped, loaded or broadcast."""

import copy
import io

import pytest
import torch
from model_pair import ModelPair, mlp, sgd
from torch import nn
from torch.testing import assert_close

import ringfuse.torch as hvd


class Relinking(torch.optim.Optimizer):
    """Like SAM: it loads its own state, and hands the new groups to the inner optimizer."""

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})
        self.inner = torch.optim.SGD(self.param_groups, 0.1)
        self.param_groups = self.inner.param_groups

    def step(self, closure=None):
        self.inner.step()

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.inner.param_groups = self.param_groups


class Delegating(torch.optim.Optimizer):
    """Like Lookahead: it has the inner optimizer's groups, and leaves all else to it."""

    def __init__(self, parameters):
        self.inner = sgd(parameters)
        self.param_groups, self.state, self.defaults = self.inner.param_groups, self.inner.state, self.inner.defaults

    def step(self, closure=None):
        self.inner.step()

    def state_dict(self):
        return self.inner.state_dict()

    def load_state_dict(self, state):
        self.inner.load_state_dict(state)


class Forwarding(Delegating):
    def __init__(self, parameters):
        self.inner = sgd(parameters)

    param_groups = property(lambda self: self.inner.param_groups)
    state = property(lambda self: self.inner.state)
    defaults = property(lambda self: self.inner.defaults)


@pytest.mark.parametrize("make", [sgd, Relinking, Delegating, Forwarding])
@pytest.mark.parametrize("event", ["broadcast", "broadcast first", "resume"])
def test_a_schedule_survives(make, event):
    pair = ModelPair(mlp(), make)
    pair.optimizer = make(pair.model.parameters())
    optimizers = (pair.optimizer, pair.reference_optimizer)
    held = [optimizer.param_groups for optimizer in optimizers]
    if event == "broadcast first":
        hvd.broadcast_optimizer_state(pair.optimizer, 0)
    pair.optimizer = hvd.DistributedOptimizer(pair.optimizer)
    if event == "broadcast":
        hvd.broadcast_optimizer_state(pair.optimizer, 0)
    for optimizer in optimizers if event == "resume" else ():
        optimizer.load_state_dict(optimizer.state_dict())
    for step in range(4):
        for groups in held if event != "resume" and step % 2 else [each.param_groups for each in optimizers]:
            groups[0]["lr"] = 0.1 * 0.5**step
        pair.backward()
        for model, optimizer in zip((pair.model, pair.reference), optimizers):
            optimizer.step()
            model.zero_grad()
    pair.check()


def test_an_optimizer_whose_wrapper_is_not_kept():
    pair = ModelPair(mlp())
    pair.optimizer = sgd(pair.model.parameters())
    hvd.DistributedOptimizer(pair.optimizer)
    pair.train().check()


def test_wrapping_again_changes_the_settings():
    pair = ModelPair(mlp()).train(1)
    pair.optimizer, pair.divisor = hvd.DistributedOptimizer(pair.optimizer, op=hvd.Sum), 1
    pair.train().check()


def test_a_saved_optimizer_is_a_plain_one():
    pair = ModelPair(mlp()).train(1)
    file = io.BytesIO()
    torch.save(pair.optimizer, file)
    for copied in (copy.deepcopy(pair.optimizer), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert type(copied) is torch.optim.SGD
        assert_close(copied.state_dict()["state"], pair.reference_optimizer.state_dict()["state"])


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("set_to_none", [False, True])
def test_weight_decay_leaves_an_unused_layer_alone_after_a_broadcast(is_wrapped, set_to_none):
    model = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])
    reference = copy.deepcopy(model)
    ours, references = (torch.optim.AdamW(each.parameters(), 0.1, weight_decay=0.5) for each in (model, reference))
    ours = hvd.DistributedOptimizer(ours) if is_wrapped else ours
    hvd.broadcast_optimizer_state(ours, 0)
    assert not model[1].weight.grad.any()
    for each, optimizer in ((model, ours), (reference, references)):
        for _ in range(2):
            each[0](torch.zeros(2)).sum().backward()  # The weight's gradient is zero, but it is one.
            optimizer.step()
            optimizer.zero_grad(set_to_none)
    assert_close(model.state_dict(), reference.state_dict())

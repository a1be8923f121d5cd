"""However a program comes to use its gradients, it sees those of one process, or every rank gets an error."""

import copy
import pickle
import random

import pytest
import torch
from model_pair import ModelPair, assert_same_on_all_ranks, mlp, sgd
from torch import nn
from torch.testing import assert_close

import ringfuse
import ringfuse.torch as hvd


def clip_by_norm(parameters):
    nn.utils.clip_grad_norm_(parameters, 0.05)


def clip_by_value(parameters):
    if parameters := [parameter for parameter in parameters if parameter.grad is not None]:
        nn.utils.clip_grad_value_(parameters, 0.01)


def clip_through_data(parameters):
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad.data.clamp_(-0.01, 0.01)


def clip_by_assigning(parameters):
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = parameter.grad.clamp(-0.01, 0.01)


CLIPS = [clip_by_norm, clip_by_value, clip_through_data, clip_by_assigning, lambda parameters: None]


def heads(count):
    return nn.ModuleList(nn.Linear(5, 2) for _ in range(count))


@pytest.mark.parametrize("seed", range(40))
def test_any_accumulation_over_any_heads(rank, size, seed, monkeypatch):
    """Windows are short or long, heads differ by rank and by pass, and gradients are cleared in any way, or kept."""
    draw = random.Random(seed)
    announced, waits_in_step = draw.randint(1, 4), draw.random() < 0.3
    monkeypatch.setenv("RINGFUSE_WAIT_IN_STEP", str(int(waits_in_step)))
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", draw.choice(["0", "100", "10000"]))
    pair = ModelPair(heads(4), op=draw.choice([hvd.Average, hvd.Sum]), backward_passes_per_step=announced)
    for _ in range(6):
        are_uneven = draw.random() < 0.4
        taken = [draw.randint(1, announced + (0 if waits_in_step else 2))] * size
        if are_uneven:
            taken = [draw.randint(0, announced) for _ in range(size - 1)] + [draw.randint(1, announced)]
        for each, passes in enumerate(taken):
            for _ in range(passes):
                samples, chosen = torch.randn(4, 5), draw.sample(range(3), draw.randint(1, 2))
                (sum(pair.reference[head](samples).square().mean() for head in chosen) / pair.divisor).backward()
                if each == rank:
                    sum(pair.model[head](samples).square().mean() for head in chosen).backward()
        clip, clearing = draw.choice(CLIPS[:3] if are_uneven else CLIPS), draw.randrange(5)
        for model, optimizer in ((pair.model, pair.optimizer), (pair.reference, pair.reference_optimizer)):
            clip(list(model.parameters()))
            optimizer.step()
            if clearing < 4:
                (model, optimizer)[clearing % 2].zero_grad(set_to_none=clearing < 2)
        pair.check()
        if clearing == 4:  # The next step adds to these, on every rank.
            for _ in range(announced):
                pair.loss = lambda model, samples, rank: model[rank % 3](samples).square().mean()
                pair.backward()
            pair.step()


def test_accumulation_sends_gradients_once_and_leaves_ordinary_tensors(rank, size):
    sent = []

    class Counting:
        compress = staticmethod(lambda tensor: (sent.append(tensor) or tensor, None))
        decompress = staticmethod(lambda tensor, context: tensor)

    pair = ModelPair(heads(2), loss=lambda model, samples, rank: model[0](samples).sum(), compression=Counting)
    pair.optimizer.backward_passes_per_step = 4
    for _ in range(3):
        pair.backward()
    copies = [copy.deepcopy(pair.model), pickle.loads(pickle.dumps(pair.model[1].weight))]
    assert {type(each) for each in (*copies[0].parameters(), copies[1])} == {nn.Parameter}
    assert not sent
    pair.clip()
    assert {type(each) for each in pair.model.parameters()} == {nn.Parameter}
    assert type(pair.model[0].weight.grad) is torch.Tensor
    pair.step()
    assert len(sent) == 4
    pair.check()


def test_sparse_gradients_that_are_scaled_in_a_short_window():
    def loss(model, samples, rank):
        return model((3 * samples.abs()).long().clamp(max=9)).square().mean()

    pair = ModelPair(
        nn.Embedding(10, 3, sparse=True), lambda p: torch.optim.SGD(p, 0.1), loss, backward_passes_per_step=3
    )
    for _ in range(3):
        pair.backward()
        for model in (pair.model, pair.reference):
            model.weight.grad.div_(model.weight.grad.to_dense().norm())
        pair.step()
    pair.check()


@pytest.mark.parametrize("op", [hvd.Average, hvd.Sum])
@pytest.mark.parametrize(
    "parts", [("all", "head"), ("head", "all"), ("front", "back"), ("all", "all", "head")], ids=str
)
def test_optimizers_that_share_parameters(op, parts):
    def optimizers_of(model):
        layers = {"all": model, "head": model[4], "front": model[:3], "back": model[2:]}
        return [sgd(layers[part].parameters()) for part in parts]

    pair, draw = ModelPair(mlp(), op=op), random.Random(1)
    pair.optimizer = None
    ours = [hvd.DistributedOptimizer(optimizer, op=op) for optimizer in optimizers_of(pair.model)]
    references = optimizers_of(pair.reference)
    for _ in range(8):
        pair.backward()
        pair.clip()
        for stepped in draw.sample(range(len(parts)), draw.randint(1, len(parts))):
            ours[stepped].step()
            references[stepped].step()
        pair.model.zero_grad()
        pair.reference.zero_grad()
    pair.check()


def test_optimizers_that_share_parameters_but_not_the_op():
    model = nn.Linear(1, 1)
    older, _newer = (hvd.DistributedOptimizer(sgd(model.parameters()), op=op) for op in (hvd.Sum, hvd.Average))
    model(torch.ones(1)).backward()
    with pytest.raises(ValueError, match="another op or process_set"):
        older.step()


def test_an_optimizer_that_was_replaced_is_gone_on_all_ranks(rank):
    model = mlp()
    old = hvd.DistributedOptimizer(sgd(model.parameters()))
    if rank == 0:
        old.cycle = old
    pair = ModelPair(model, lambda parameters: sgd(list(parameters)[4:]))
    del old
    pair.train().check()


def test_a_layer_that_is_appended_to_a_group():
    model = mlp()
    model[0].requires_grad_(False)
    pair = ModelPair(model, lambda parameters: sgd(list(parameters)[2:])).train(1)
    for each, optimizer in ((pair.model, pair.optimizer), (pair.reference, pair.reference_optimizer)):
        optimizer.param_groups[0]["params"].extend(each[0].requires_grad_(True).parameters())
    for _ in range(3):
        pair.backward()
        pair.clip()
        pair.step()
    pair.check()


@pytest.mark.parametrize("waits_in_step", ["0", "1"])
def test_an_extra_backward_pass_on_one_rank_stops_all_before_the_update(rank, waits_in_step, monkeypatch):
    monkeypatch.setenv("RINGFUSE_WAIT_IN_STEP", waits_in_step)
    pair = ModelPair(mlp()).train(2)
    with pytest.raises(ringfuse.MismatchError, match="different backward passes.*torch.autograd.grad"):
        if rank == 0:
            pair.model(torch.ones(5)).sum().backward()
        pair.optimizer.zero_grad()
        pair.model(torch.ones(5)).sum().backward()
        pair.optimizer.step()
    pair.check()
    pair.optimizer.zero_grad()
    pair.train().check()


@pytest.mark.parametrize("by_model", [False, True])
def test_an_extra_pass_within_a_window_is_cleared_away(rank, by_model):
    pair = ModelPair(mlp(), backward_passes_per_step=2)
    if rank == 0:
        pair.model(torch.ones(5)).sum().backward()
    (pair.model if by_model else pair.optimizer).zero_grad()
    pair.train(passes=2).check()


def test_one_rank_may_log_the_gradients_of_a_short_window(rank):
    pair = ModelPair(mlp(), backward_passes_per_step=2)
    pair.backward()
    if rank == 0:
        assert_close(pair.model[0].weight.grad.norm(), pair.reference[0].weight.grad.norm())
    pair.step()
    pair.check()


def test_clipping_through_a_flat_buffer_in_a_short_window_is_refused():
    weight, flat = nn.Parameter(torch.zeros(2)), torch.zeros(4)
    optimizer = hvd.DistributedOptimizer(sgd([weight]), backward_passes_per_step=2)
    weight.grad = flat[:2]
    weight.sum().backward()
    flat.clamp_(max=0.5)
    with pytest.raises(ringfuse.MismatchError, match=r"Call optimizer.synchronize\(\)"):
        optimizer.step()


def test_a_sum_is_not_summed_again(size):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Sum)
    weight.sum().backward()
    optimizer.synchronize()
    weight.grad = weight.grad / 2
    with pytest.warns(UserWarning, match="skip_synchronize"):
        optimizer.step()
    assert weight.item() == -size / 2
    with pytest.raises(RuntimeError, match="summed twice"):
        optimizer.step()


def test_the_weights_stay_equal_when_a_rank_has_no_pass_and_the_others_clip(rank, size):
    model = nn.Linear(5, 1)
    optimizer = hvd.DistributedOptimizer(sgd(model.parameters()))
    if rank > 0:
        model(torch.full((5,), 100.0)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    assert_close(torch.cat([model.weight.grad[0], model.bias.grad]).norm(), torch.tensor(0.5))
    assert_same_on_all_ranks(model)

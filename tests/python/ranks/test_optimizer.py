"""Training on all ranks gives what PyTorch gives in one process."""

import copy
import random
import time
import warnings

import pytest
import torch
from model_pair import ModelPair, assert_same_on_all_ranks, mlp, sgd
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ringfuse.torch as hvd

needs_cpu_scaler = pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="PyTorch 2.3 brought one for CPUs")


@pytest.mark.parametrize(
    "options",
    [{}, {"op": hvd.Sum}, {"groups": 2}, {"gradient_predivide_factor": 8}, {"make": torch.optim.AdamW}],
    ids=str,
)
@pytest.mark.parametrize("threshold", ["0", "200", "100000"])
def test_options(options, threshold, monkeypatch):
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", threshold)
    ModelPair(mlp(), **options).train().check()


def test_listed_groups():
    model = mlp()
    ModelPair(model, groups=[[model[0].weight, model[4].bias], [model[2].weight]]).train().check()


@pytest.mark.parametrize(("name", "rounding"), [("fp16", 2**-11), ("bf16", 2**-8)])
def test_compression_costs_two_roundings(name, rounding):
    pair = ModelPair(mlp(), compression=getattr(hvd.Compression, name))
    pair.backward()
    for ours, exact in zip(pair.model.parameters(), pair.reference.parameters()):
        assert 0 < (ours.grad - exact.grad).norm() < 2 * rounding * exact.grad.norm()


def test_channels_last_and_bf16_models():
    convolutions = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 2, 2)).to(memory_format=torch.channels_last)
    ModelPair(convolutions, sample=(2, 3, 6, 6)).train().check()
    assert convolutions[0].weight.is_contiguous(memory_format=torch.channels_last)

    model = nn.Linear(3, 1, bias=False).bfloat16()
    optimizer = hvd.DistributedOptimizer(sgd(model.parameters()), op=hvd.Sum)
    model(torch.ones(3).bfloat16()).backward()
    optimizer.step()
    assert model.weight.grad.tolist() == [[hvd.size()] * 3]


@pytest.mark.parametrize("op", [hvd.Average, hvd.Sum])
@pytest.mark.parametrize(("announced", "taken"), [(3, 3), (3, 2), (1, 3), (2, 3)])
def test_accumulation_however_many_passes_were_announced(op, announced, taken):
    ModelPair(mlp(), op=op, backward_passes_per_step=announced).train(passes=taken).check()


def test_clipping_needs_no_synchronize_and_horovods_way_works_too():
    pair = ModelPair(mlp())
    for is_horovods_way in (False, True, False):
        pair.backward()
        if is_horovods_way:
            pair.optimizer.synchronize()
        norms = [nn.utils.clip_grad_norm_(model.parameters(), 0.01) for model in (pair.model, pair.reference)]
        assert_close(*norms)
        with pair.optimizer.skip_synchronize() if is_horovods_way else warnings.catch_warnings():
            pair.step()
    pair.check()


@needs_cpu_scaler
@pytest.mark.parametrize("passes", [2, 1])
def test_a_scaler_with_accumulation_and_clipping_skips_the_same_steps_on_all_ranks(rank, passes):
    pair = ModelPair(mlp(), backward_passes_per_step=2)
    scalers = [torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=3) for _ in range(2)]
    for step in range(6):
        factor = float("inf") if step == 1 else 1
        for _ in range(passes):
            own, whole = pair.losses()
            scalers[0].scale(own * (factor if rank == 1 else 1)).backward()
            scalers[1].scale(whole * factor).backward()
        sides = zip(scalers, (pair.optimizer, pair.reference_optimizer), (pair.model, pair.reference))
        for scaler, optimizer, model in sides:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 0.05)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        assert scalers[0].get_scale() == scalers[1].get_scale() == [1024, 512, 512, 512, 1024, 1024][step]
    pair.check()


@needs_cpu_scaler
def test_a_skipped_step_with_gradients_cleared_by_the_model(rank):
    pair = ModelPair(mlp(), op=hvd.Sum)
    scalers = [torch.amp.GradScaler("cpu", init_scale=4) for _ in range(2)]
    for factor in (1, float("inf"), 1, 1):
        sides = zip(scalers, pair.losses(), (pair.optimizer, pair.reference_optimizer))
        for scaler, loss, optimizer in sides:
            scaler.scale(loss * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        pair.model.zero_grad()
        pair.reference.zero_grad()
    pair.check()


class OverridingScaler(getattr(torch.amp, "GradScaler", object)):
    """Reads the gradients without its base class, as FSDP's scaler does."""

    def _unscale_grads_(self, optimizer, inverse_scale, found_inf, allow_fp16):
        gradient = optimizer.param_groups[0]["params"][0].grad.mul_(inverse_scale)
        return {gradient.device: (~gradient.isfinite().all()).float()}


@needs_cpu_scaler
@pytest.mark.parametrize("way", ["step", "unscale_", "fused", "subclass"])
def test_a_scaler_sees_assigned_and_absent_gradients_reduced(rank, size, way):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1, fused=way == "fused"))
    scaler = (OverridingScaler if way == "subclass" else torch.amp.GradScaler)("cpu", init_scale=8)
    for value, expected in ((float("inf"), 0), (size, -1)):
        gradient = scaler.scale(torch.tensor([float(value)]))
        weight.grad = gradient if rank == 1 else None
        if way == "unscale_":
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        assert (weight.item(), scaler.get_scale()) == (expected, 4)


def test_branches_that_some_ranks_or_none_take():
    draw = random.Random(3)
    taken = {}

    def loss(model, samples, rank):
        return sum(model[branch](samples).square().mean() for branch in taken[rank])

    pair = ModelPair(nn.ModuleList(nn.Linear(5, 2) for _ in range(6)), loss=loss)
    unused = pair.model[5].weight.clone()
    for _ in range(12):
        taken = {rank: draw.sample(range(5), draw.randint(1, 3)) for rank in range(hvd.size())}
        pair.train(1)
    pair.check()
    assert torch.equal(pair.model[5].weight, unused)


@pytest.mark.parametrize("sparse_as_dense", [False, True])
@pytest.mark.parametrize("make", [lambda p: torch.optim.SGD(p, 0.1), lambda p: torch.optim.SparseAdam(list(p))])
def test_sparse_gradients(make, sparse_as_dense):
    def loss(model, samples, rank):
        return model((3 * samples.abs()).long().clamp(max=9)).square().mean()

    ModelPair(nn.Embedding(10, 3, sparse=True), make, loss, sparse_as_dense=sparse_as_dense).train().check()


def test_parameters_that_are_unfrozen_frozen_or_added():
    model = mlp()
    model[0].requires_grad_(False)
    pair = ModelPair(model, lambda parameters: sgd(list(parameters)[:4])).train(2)
    for each, optimizer in ((pair.model, pair.optimizer), (pair.reference, pair.reference_optimizer)):
        each[0].requires_grad_(True)
        each[2].requires_grad_(False)
        each.zero_grad()
        optimizer.add_param_group({"params": each[4].parameters(), "lr": 0.02})
    pair.train().check()


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    def loss(model, samples, rank):
        hidden = checkpoint(model[:2], samples.requires_grad_(), use_reentrant=reentrant)
        return checkpoint(model[2:], hidden, use_reentrant=reentrant).square().mean()

    ModelPair(mlp(), loss=lambda model, samples, rank: loss(model, samples.clone(), rank)).train().check()


def test_a_gradient_penalty():
    def loss(model, samples, rank):
        samples = samples.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(samples).sum(), samples, create_graph=True)
        return slope.square().mean()

    ModelPair(mlp(), loss=loss).train().check()


def test_two_optimizers_as_in_a_gan(rank, size):
    models = nn.ModuleList([nn.Linear(5, 5), mlp()])
    reference = copy.deepcopy(models)
    ours = [hvd.DistributedOptimizer(sgd(model.parameters()), model.named_parameters()) for model in models]
    references = [sgd(model.parameters()) for model in reference]
    for turn in [1, 0] * 3:
        samples = torch.randn(size, 4, 5)
        for (generator, critic), optimizers, seen in ((models, ours, samples[rank]), (reference, references, samples)):
            optimizers[turn].zero_grad()
            critic(generator(seen).detach() if turn else generator(seen)).square().mean().backward()
            optimizers[turn].step()
    assert_close(models.state_dict(), reference.state_dict())


def test_lbfgs(rank, size):
    pair = ModelPair(nn.Linear(5, 1).double(), lambda p: torch.optim.LBFGS(p, line_search_fn="strong_wolfe"))
    samples, targets = torch.randn(size, 8, 5).double(), torch.randn(size, 8, 1).double()
    for model, optimizer, part in ((pair.model, pair.optimizer, rank), (pair.reference, pair.reference_optimizer, ...)):

        def closure(model=model, optimizer=optimizer, part=part):
            optimizer.zero_grad()
            loss = (model(samples[part]) - targets[part]).square().mean()
            loss.backward()
            return loss

        optimizer.step(closure)
    pair.check()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_made_first", [False, True])
def test_a_scheduler_made_before_or_after_wrapping(is_made_first):
    pair = ModelPair(mlp())
    inner = sgd(pair.model.parameters())
    early = torch.optim.lr_scheduler.ExponentialLR(inner, 0.5) if is_made_first else None
    pair.optimizer = hvd.DistributedOptimizer(inner)
    schedulers = [
        early or torch.optim.lr_scheduler.ExponentialLR(pair.optimizer, 0.5),
        torch.optim.lr_scheduler.ExponentialLR(pair.reference_optimizer, 0.5),
    ]
    hvd.broadcast_optimizer_state(pair.optimizer, 0)
    for _ in range(3):
        pair.train(1)
        for scheduler in schedulers:
            scheduler.step()
    pair.check()


def test_broadcasts_give_all_ranks_the_roots_training(rank):
    torch.manual_seed(rank)
    model = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3))
    optimizer = torch.optim.Adam(model.parameters(), 0.01 * (rank + 1))
    if rank == 1:
        model(torch.randn(4, 5)).square().sum().backward()
        optimizer.step()
    expected = hvd.broadcast_object(copy.deepcopy((model.state_dict(), optimizer.state_dict())), 1)
    hvd.broadcast_parameters(model.state_dict(), 1)
    hvd.broadcast_optimizer_state(optimizer, 1)
    assert_close((model.state_dict(), optimizer.state_dict()["state"]), (expected[0], expected[1]["state"]))
    assert optimizer.param_groups[0]["lr"] == 0.02


@pytest.mark.parametrize(("op", "passes"), [(hvd.Average, 1), (hvd.Average, 2), (hvd.Sum, 2)])
def test_uneven_data_with_join(rank, size, op, passes):
    pair = ModelPair(mlp(), op=op)
    for step in range(size):
        batches = torch.randn(passes, size, 4, 5)
        for samples in batches:
            (sum(pair.reference(part).square().mean() for part in samples[step:]) / pair.divisor).backward()
        pair.reference_optimizer.step()
        pair.reference_optimizer.zero_grad()
        if step <= rank:
            for samples in batches:
                pair.model(samples[rank]).square().mean().backward()
            pair.optimizer.step()
            pair.optimizer.zero_grad()
    assert hvd.join() == size - 1
    pair.check()
    pair.train().check()


def test_a_process_set_trains_by_itself(rank, size, last_ranks):
    model = nn.Linear(1, 1, bias=False)
    optimizer = hvd.DistributedOptimizer(sgd(model.parameters()), process_set=last_ranks)
    model(torch.tensor([float(rank)])).backward()
    optimizer.step()
    assert model.weight.grad.item() == (size / 2 if rank else 0)


def test_a_rerun_has_the_same_bits_whatever_the_timing(rank, monkeypatch):
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", "100")

    def trained(jitter):
        torch.manual_seed(1)
        pair = ModelPair(mlp(), compression=hvd.Compression.fp16)
        for parameter in pair.model.parameters():
            parameter.register_hook(lambda _: time.sleep(jitter.random() / 500))
        assert_same_on_all_ranks(pair.train().model)
        return pair.model.state_dict()

    assert_close(trained(random.Random(rank)), trained(random.Random(rank + 9)), rtol=0, atol=0)


def test_training_goes_on_after_a_backward_pass_that_failed(monkeypatch):
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", "0")
    pair = ModelPair(mlp())
    hook = pair.model[0].weight.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pair.losses()[0].backward()
    hook.remove()
    pair.optimizer.zero_grad()
    pair.train().check()


def one_weight(op=hvd.Average, requires_grad=True):
    weight = nn.Parameter(torch.zeros(1), requires_grad)
    return weight, hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=op)


@pytest.mark.parametrize("op", [hvd.Average, hvd.Sum])
def test_gradients_that_are_assigned_after_a_step_was_left_out_are_reduced(rank, size, op):
    weight, optimizer = one_weight(op)
    for scale in (1.0, 2.0):
        weight.grad = torch.tensor([scale * rank])
        optimizer.synchronize()
        assert weight.grad.item() == scale * (size - 1) / 2 * (size if op == hvd.Sum else 1)


def test_a_gradient_that_is_replaced_after_backward_is_averaged(rank, size):
    weight, optimizer = one_weight()
    weight.sum().backward()
    weight.grad = torch.tensor([2.0 * rank])
    optimizer.step()
    assert weight.item() == 1 - size


@pytest.mark.parametrize("is_frozen", [False, True])
def test_backward_averages_a_parameter_that_was_converted_or_unfrozen(rank, size, is_frozen):
    weight, optimizer = one_weight(requires_grad=not is_frozen)
    assert weight.requires_grad != is_frozen
    weight.data = weight.data.double()
    for _ in range(2):
        optimizer.zero_grad()
        (2 * rank * weight.requires_grad_()).sum().backward()
        assert weight.grad.item() == size - 1


def test_the_older_of_two_optimizers_does_not_sum_again(size):
    weight, older = one_weight(hvd.Sum)
    newer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Sum)
    for steps, optimizer in enumerate((older, newer, older), 1):
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()
        assert weight.item() == -steps * size


def test_waiting_in_step_lets_ranks_run_different_backward_passes(rank, size, monkeypatch):
    monkeypatch.setenv("RINGFUSE_WAIT_IN_STEP", "1")
    weight, optimizer = one_weight()
    if rank == 0:
        (size * weight).sum().backward()
    hvd.barrier()
    optimizer.step()
    assert weight.item() == -1

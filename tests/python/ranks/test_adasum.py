"""Adasum, against the formula of Maleki et al., "Scaling Distributed Training with Adaptive Summation", in fp64."""

import copy

import pytest
import torch
from model_pair import assert_same_on_all_ranks, mlp, sgd, squares
from torch import nn
from torch.testing import assert_close

import ringfuse
import ringfuse.torch as hvd
from ringfuse.torch import _adasum_by_sums, _reduction


def adasum(tensors):
    """Splits at the largest power of two, which gives the same tree as pairing neighbours level by level."""
    if len(tensors) == 1:
        return tensors[0].double()
    half = 1 << (len(tensors) - 1).bit_length() - 1
    a, b = adasum(tensors[:half]), adasum(tensors[half:])
    dot = (a * b).sum()
    return sum((1 - dot / (2 * each.square().sum())) * each if each.any() else each for each in (a, b))


def correlated(size, *shape):
    """A tensor for each rank. Their Adasum is far from both their sum and their average."""
    return torch.randn(size, *shape) + torch.randn(shape)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (7, 11), (70001,)], ids=str)
def test_the_formula(rank, size, dtype, shape):
    tensors = correlated(size, *shape).to(dtype)
    tensors = tensors if shape else tensors.abs()  # Scalars that cancel have no bound on their relative error.
    result, expected = hvd.allreduce(tensors[rank], op=hvd.Adasum), adasum(tensors)
    assert result.dtype == dtype and torch.equal(result, hvd.broadcast(result, 0))
    # Each level of the tree may round to the dtype. An fp64 dot product has an error of its own.
    error = max(torch.finfo(dtype).eps * (size - 1).bit_length(), 1e-13)
    assert (result - expected).norm() <= error * expected.norm()


def test_it_adds_orthogonal_tensors_and_averages_equal_ones(rank, size):
    assert torch.equal(hvd.allreduce(torch.eye(size)[rank], op=hvd.Adasum), torch.ones(size))
    assert torch.equal(hvd.allreduce(torch.arange(5.0), op=hvd.Adasum), torch.arange(5.0))
    assert torch.equal(hvd.allreduce(torch.ones(3) * (rank == 1), op=hvd.Adasum), torch.ones(3))


@pytest.mark.parametrize(
    "reduce",
    [
        lambda tensors, **options: [hvd.allreduce_(each, **options) for each in tensors],
        lambda tensors, **options: map(hvd.synchronize, [hvd.allreduce_async(each, **options) for each in tensors]),
        lambda tensors, **options: map(hvd.synchronize, [hvd.allreduce_async_(each, **options) for each in tensors]),
        hvd.grouped_allreduce,
        hvd.grouped_allreduce_,
        lambda tensors, **options: hvd.synchronize(hvd.grouped_allreduce_async(tensors, **options)),
        lambda tensors, **options: hvd.synchronize(hvd.grouped_allreduce_async_(tensors, **options)),
    ],
)
def test_each_tensor_has_its_own_coefficients_in_every_form(rank, size, reduce):
    tensors = [correlated(size, 5), 100 * torch.randn(size, 2, 3), torch.zeros(size, 4), correlated(size, 9).double()]
    results = reduce([each[rank].clone() for each in tensors], op=hvd.Adasum, prescale_factor=0.5, postscale_factor=6)
    assert_close(list(results), [(3 * adasum(each)).to(each.dtype) for each in tensors])


def test_in_a_process_set(rank, size, last_ranks):
    tensors = correlated(size, 9)
    if rank:
        assert_close(hvd.allreduce(tensors[rank], op=hvd.Adasum, process_set=last_ranks), adasum(tensors[1:]).float())


class Replicas:
    """A model that the ranks train with Adasum, and a plain copy with a plain optimizer for each rank."""

    def __init__(self, model, make=sgd, loss=squares, **options):
        self.model, self.loss = model, loss
        self.dtype = next(model.parameters()).dtype
        self.copies = [copy.deepcopy(model) for _ in range(hvd.size())]
        self.plain = [make(each.parameters()) for each in self.copies]
        self.optimizer = hvd.DistributedOptimizer(make(model.parameters()), op=hvd.Adasum, **options)

    def step(self, update=None, ranks=None):
        """`update(model, optimizer, loss, rank)` takes one rank's step, where `loss()` computes that rank's loss."""
        samples = torch.randn(hvd.size(), 4, 5, dtype=self.dtype)
        starts = [each.detach().clone() for each in self.copies[0].parameters()]
        for rank in ranks or range(hvd.size()):
            sides = [(self.copies[rank], self.plain[rank])] + [(self.model, self.optimizer)] * (rank == hvd.rank())
            for model, optimizer in sides:
                optimizer.zero_grad()
                (update or plain_update)(model, optimizer, lambda m=model, r=rank: self.loss(m, samples[r], r), rank)
        with torch.no_grad():
            for start, *ends in zip(starts, *(each.parameters() for each in self.copies)):
                combined = start + adasum([end.double() - start for end in ends])
                for end in ends:
                    end.copy_(combined)

    def train(self, steps=3, update=None):
        for _ in range(steps):
            self.step(update)
        return self

    def check(self):
        assert_close(self.model.state_dict(), self.copies[0].state_dict())
        assert_close(self.optimizer.state_dict()["state"], self.plain[hvd.rank()].state_dict()["state"])
        assert_same_on_all_ranks(self.model)


def plain_update(model, optimizer, loss, rank):
    loss().backward()
    optimizer.step()


@pytest.mark.parametrize("make", [sgd, lambda parameters: torch.optim.AdamW(parameters, 0.01)])
@pytest.mark.parametrize("groups", [None, 2])
def test_the_optimizer_combines_each_ranks_own_step(make, groups):
    Replicas(mlp().double(), make, groups=groups).train(5).check()


def test_accumulation_and_clipping_act_on_a_ranks_own_gradients(size):
    def update(model, optimizer, loss, rank):
        for _ in range(rank + 1):
            loss().backward()
        if model is not replicas.model:
            nn.utils.clip_grad_norm_(model.parameters(), 0.05)
            optimizer.step()
            return
        optimizer.synchronize()
        nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        with optimizer.skip_synchronize(), optimizer.no_sync():
            optimizer.step()

    replicas = Replicas(mlp(), backward_passes_per_step=2)
    replicas.train(update=update).check()


def test_a_closure_that_runs_as_often_as_each_rank_likes():
    def update(model, optimizer, loss, rank):
        def closure():
            optimizer.zero_grad()
            (value := loss()).backward()
            return value

        optimizer.param_groups[0]["max_iter"] = 2 + rank
        assert loss().item() == optimizer.step(closure).item()

    Replicas(nn.Linear(5, 2).double(), lambda parameters: torch.optim.LBFGS(parameters, 0.1)).train(2, update).check()


def test_unused_frozen_sparse_and_added_parameters():
    def loss(model, samples, rank):
        return model[rank % 2](samples).square().mean() + model[4](torch.tensor([rank, 9])).square().mean()

    model = nn.ModuleList([*(nn.Linear(5, 2) for _ in range(4)), nn.Embedding(20000, 4, sparse=True)])
    model[0].requires_grad_(False)
    model[3].requires_grad_(False)
    replicas = Replicas(model, lambda parameters: torch.optim.SGD(list(parameters)[2:], 0.1), loss).train(2)
    for each, optimizer in zip((model, *replicas.copies), (replicas.optimizer, *replicas.plain)):
        optimizer.add_param_group({"params": each[0].requires_grad_(True).parameters()})
    replicas.train().check()
    assert torch.equal(model[2].weight, replicas.copies[0][2].weight)


@pytest.mark.parametrize(
    ("compression", "wire"), [(hvd.Compression.fp16, torch.float16), (hvd.Compression.bf16, torch.bfloat16)]
)
@pytest.mark.parametrize("rate", [1e-12, 1, 1e9])
def test_compression_keeps_deltas_outside_the_range_of_fp16(rank, size, compression, wire, rate):
    weight, gradients = nn.Parameter(torch.zeros(100)), correlated(size, 100)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], rate), compression=compression, op=hvd.Adasum)
    weight.grad = gradients[rank]
    optimizer.step()
    expected = -rate * adasum(gradients)
    assert (weight - expected).norm() <= torch.finfo(wire).eps * (size - 1).bit_length() * expected.norm()
    assert torch.equal(weight, hvd.broadcast(weight, 0))


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="PyTorch 2.3 brought a GradScaler for the CPU")
@pytest.mark.parametrize("way", ["step", "unscale_", "fused"])
def test_a_scaler_skips_the_same_steps_on_all_ranks(rank, size, way):
    weight, gradients = nn.Parameter(torch.zeros(6)), correlated(size, 6)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1, fused=way == "fused"), op=hvd.Adasum)
    scaler = torch.amp.GradScaler("cpu", init_scale=8)
    gradients[0] = 0  # Rank 0 has no gradient at all.
    for factor, expected in ((float("inf"), torch.zeros(6)), (1, -adasum(gradients).float())):
        scaled = scaler.scale(gradients[rank] * (factor if rank == 1 else 1))
        weight.grad = scaled if rank else None
        if way == "unscale_":
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        assert_close(weight.detach(), expected)
        assert scaler.get_scale() == 4


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_rank_that_has_joined_gets_the_weights_and_keeps_its_state(size, is_reversed):
    model = mlp()
    model.unused = nn.Parameter(torch.ones(()))
    replicas = Replicas(model)
    for step in range(size):
        replicas.step(ranks=range(size - step) if is_reversed else range(step, size))
    hvd.join()
    replicas.check()
    replicas.train().check()


def test_with_nccl_the_ranks_of_a_node_are_averaged(rank, size, monkeypatch):
    """The rule for CUDA tensors, applied to CPU tensors. All ranks are on one node."""
    rule = _reduction.averages_within_nodes
    assert (rule(True), rule(False)) == (bool(hvd.nccl_built()), False)
    for module in (_reduction, _adasum_by_sums):
        monkeypatch.setattr(module, "averages_within_nodes", lambda is_on_gpu: True)
    weight, gradients = nn.Parameter(torch.zeros(6)), correlated(size, 6)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Adasum)
    weight.grad = gradients[rank]
    for _ in range(2 if rank else 1):
        optimizer.step()
    hvd.join()
    assert_close(weight.detach(), -gradients.mean(0) - gradients[1:].sum(0) / size)


def test_a_schedule_and_a_hook_see_the_combined_step():
    replicas, seen = Replicas(mlp()), []
    schedules = [torch.optim.lr_scheduler.StepLR(each, 1, 0.5) for each in (replicas.optimizer, *replicas.plain)]
    replicas.optimizer.register_step_post_hook(lambda *_: seen.append(replicas.model[0].bias.detach().clone()))
    for step in range(3):
        replicas.step()
        for schedule in schedules:
            schedule.step()
        assert_close(seen[step:], [replicas.copies[0][0].bias.detach()])
    replicas.check()


def test_the_replica_check_finds_weights_that_drift(rank):
    replicas = Replicas(mlp()).train(1)
    replicas.model[2].bias.data += rank == 1
    with pytest.raises(ringfuse.MismatchError, match="drifted apart"):
        replicas.step()


def test_a_failed_exchange_leaves_the_weights_as_they_were():
    class Failing(hvd.compression.NoneCompressor):
        compress = staticmethod(lambda tensor: 1 / 0)

    replicas = Replicas(mlp(), compression=Failing)
    before = copy.deepcopy(replicas.model.state_dict())
    with pytest.raises(ZeroDivisionError):
        plain_update(replicas.model, replicas.optimizer, lambda: replicas.model(torch.ones(5)).sum(), 0)
    assert_close(replicas.model.state_dict(), before, rtol=0, atol=0)


def test_it_takes_the_parameters_over_from_an_optimizer_that_averages():
    model = mlp()
    older = hvd.DistributedOptimizer(sgd(model.parameters()))
    Replicas(model).train().check()
    with pytest.raises(ValueError, match="another op"):
        older.step()

"""`torch.compile` around the model, the backward pass or the whole step."""

import pytest
import torch
from model_pair import ModelPair
from torch import nn

import ringfuse.torch as hvd

pytestmark = pytest.mark.skipif(torch.__version__ < "2.4", reason="PyTorch 2.4 brought compiled autograd's switch")


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    torch._dynamo.reset()


def layers():
    """The last layer is unused."""
    return nn.ModuleList([nn.Linear(5, 2), nn.Linear(1, 1)])


def first_layer(model, samples, rank):
    return model[0](samples).square().mean()


def test_accumulation_does_not_compile_the_model_again():
    graphs = []
    pair = ModelPair(layers(), loss=first_layer, backward_passes_per_step=3)
    pair.model[0].compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
    pair.train(2, passes=3).check()
    assert len(graphs) <= 1


@pytest.mark.parametrize(("op", "announced"), [(hvd.Average, 1), (hvd.Sum, 1), (hvd.Average, 3)])
def test_compiled_autograd_with_clipping(op, announced):
    pair = ModelPair(layers(), loss=first_layer, op=op, backward_passes_per_step=announced)

    def update(losses):
        for loss in losses:
            loss.backward()
        nn.utils.clip_grad_norm_(pair.model.parameters(), 0.05)
        pair.optimizer.step()
        pair.optimizer.zero_grad()

    with torch._dynamo.config.patch(compiled_autograd=True):
        compiled = torch.compile(update, backend="eager")
    for _ in range(3):
        own, whole = zip(pair.losses(), pair.losses())
        with torch._dynamo.config.patch(compiled_autograd=True):
            compiled(own)
        sum(whole).backward()
        nn.utils.clip_grad_norm_(pair.reference.parameters(), 0.05)
        pair.reference_optimizer.step()
        pair.reference_optimizer.zero_grad()
    assert torch._dynamo.utils.counters["compiled_autograd"]["captures"] > 0
    pair.check()


@pytest.mark.filterwarnings("error:Dynamo")  # It warns if it traces the calls to the engine.
def test_no_sync_within_a_compiled_step():
    pair = ModelPair(layers(), loss=first_layer)

    @torch.compile(backend="eager")
    def accumulate(first, last):
        with pair.optimizer.no_sync():
            first.backward()
            local = pair.model[0].bias.grad.clone()
        last.backward()
        return local

    for _ in range(2):
        own, whole = zip(pair.losses(), pair.losses())
        (expected,) = torch.autograd.grad(own[0], pair.model[0].bias, retain_graph=True)
        assert torch.equal(accumulate(*own), expected)
        sum(whole).backward()
        pair.step()
    pair.check()

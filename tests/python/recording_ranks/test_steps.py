"""What the recording tells the engine of various training loops. HOROVOD_TIMELINE turns it on."""

import gc
import itertools
import pickle

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import ringfuse.torch as hvd
from ringfuse._library import library
from ringfuse.torch._recording import hooks

PHASES = ["input", "forward", "backward", "communication", "optimizer", "checkpoint", "other"]


@pytest.fixture
def steps(monkeypatch):
    """A list that gets each step's samples and phases."""
    hvd.init()
    gc.collect()
    hooks.stop_recording()
    hooks.start_recording()
    ended, phases = [], []
    enter_phase, end_step = library.ringfuse_enter_phase, library.ringfuse_end_step

    def enter(engine, phase):
        phases.append(PHASES[phase])
        return enter_phase(engine, phase)

    def end(engine, samples, phase, *device):
        ended.append((samples, " ".join(name for name, _ in itertools.groupby(phases))))
        phases[:] = [PHASES[phase]]
        return end_step(engine, samples, phase, *device)

    monkeypatch.setattr(library, "ringfuse_enter_phase", enter)
    monkeypatch.setattr(library, "ringfuse_end_step", end)
    return ended


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))


def test_without_an_optimizer_each_backward_pass_is_a_step(steps):
    model = network()
    for _ in range(4):
        model(torch.ones(5, 3)).sum().backward()
    assert steps[2:] == [(5, "input forward backward")] * 2


def test_accumulated_passes_make_one_step(steps):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for index in range(8):
        model(torch.ones(5, 3)).sum().backward()
        if index % 2:
            optimizer.step()
    assert steps[2:] == [(10, "input forward backward input forward backward other optimizer")] * 2


def test_a_loader_gives_the_samples_but_not_those_of_validation(steps):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        for batch in DataLoader(torch.ones(10, 7, 3), batch_size=4):
            model(batch.transpose(0, 1)).sum().backward()
            optimizer.step()
        for batch in DataLoader(torch.ones(9, 3), batch_size=3):
            with torch.no_grad():
                model(batch)
    assert [samples for samples, _ in steps] == [4, 4, 2] * 2
    assert steps[-1][1] == "other input forward backward other optimizer"


def test_two_optimizers_take_one_step(steps):
    generator, critic = network(), network()
    first, second = (torch.optim.SGD(each.parameters(), 0.01) for each in (critic, generator))
    for _ in range(5):
        fake = generator(torch.ones(6, 3))
        (critic(fake.detach()) - critic(torch.ones(6, 3))).sum().backward()
        first.step()
        critic(fake).sum().backward()
        second.step()
    assert len(steps) == 5 and steps[-1][1].count("optimizer") == 2
    assert steps[-1][0] == 6


def test_a_closure_is_not_part_of_the_update(steps):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(4):
        optimizer.step(lambda: model(torch.ones(2, 3)).sum().backward())
    assert steps[-1] == (2, "input optimizer forward backward optimizer")


def test_two_loaders_add_up_and_one_for_validation_does_not_count(steps):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for first, second in zip(DataLoader(torch.ones(12, 3), 4), DataLoader(torch.ones(3, 3), 1)):
        (model(first).sum() + model(second).sum()).backward()
        optimizer.step()
    for _ in range(4):
        list(DataLoader(torch.ones(9, 3), 3))
        model(torch.ones(7, 3)).sum().backward()
        optimizer.step()
    assert [samples for samples, _ in steps[:3] + steps[-2:]] == [5, 5, 5, 7, 7]


def test_an_update_within_another_and_one_that_raises_end_no_step(steps):
    class Wrapping(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    model = network()
    torch.optim.SGD(model.parameters(), 0.01)  # This gives the base class its hooks.
    optimizer = Wrapping(model.parameters(), 0.01)
    for _ in range(3):
        optimizer.step()
    assert len(steps) == 3
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    for _ in range(6):
        optimizer.step()
    assert len(steps) > 5


def test_a_compiled_update_ends_a_step(steps):
    model = network()
    update = torch.compile(torch.optim.SGD(model.parameters(), 0.01).step, backend="eager")
    for _ in range(3):
        model(torch.ones(5, 3)).sum().backward()
        update()
    assert [samples for samples, _ in steps] == [0, 5, 5]


def test_a_recorded_model_can_be_saved_scripted_and_compiled_whole(steps):
    model = network()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(4):
        compiled(torch.ones(5, 3)).sum().backward()
        optimizer.step()
        assert b"ringfuse" not in pickle.dumps(model)
        torch.jit.script(model)
    assert steps[-1] == (5, "input forward backward other optimizer")

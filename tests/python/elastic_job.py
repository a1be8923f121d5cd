"""A job that loses rank 1 in its first start, is shrunk to one rank in its second, and fails after its training."""

import copy
import os
import random
import signal
import time
from pathlib import Path

import torch

import ringfuse.torch as hvd

START, SAMPLES, BATCH, EPOCHS = int(os.environ["RINGFUSE_RESTART_COUNT"]), 24, 4, 2
torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
inputs, targets, initial = torch.randn(SAMPLES, 3), torch.randn(SAMPLES, 1), torch.nn.Linear(3, 1)


def make_training():
    model = copy.deepcopy(initial)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)


def step(model, optimizer, scheduler, rows):
    optimizer.zero_grad()
    (model(inputs[rows]) - targets[rows]).square().mean().backward()
    optimizer.step()
    scheduler.step()


def train_in_one_process():
    training = make_training()
    for epoch in range(EPOCHS):
        order = list(range(SAMPLES))
        random.Random(epoch).shuffle(order)
        for rows in torch.tensor(order).split(BATCH):
            step(*training, rows)
    return training[0]


class Counter(hvd.elastic.State):
    """A program's own state, with a tensor that the script holds too."""

    def __init__(self, count):
        super().__init__()
        self.count, self.kept = count, count.clone()

    def save(self):
        self.kept.copy_(self.count)

    def restore(self):
        self.count.copy_(self.kept)

    def sync(self):
        hvd.broadcast_(self.count, 0)


@hvd.elastic.run
def count_starts(counter):
    count.add_(1)
    counter.commit()


@hvd.elastic.run
def train(state):
    if hvd.rank() == 0:
        print(f"start {int(count)} on {hvd.size()} from step {state.steps} after {state.resets} resets", flush=True)
    assert state.own_rank == hvd.rank() and (state.last_rows is None) == (START == 0)
    share = BATCH // hvd.size()
    while sampler.epoch < EPOCHS:
        for index, rows in enumerate(torch.utils.data.BatchSampler(sampler, share, False)):
            step(model, optimizer, scheduler, rows)
            sampler.record_batch(index, share)
            state.steps, state.last_rows = state.steps + 1, rows
            if (START, state.steps, hvd.rank()) == (0, 5, 1):
                os.kill(os.getpid(), signal.SIGKILL)
            if (START, state.steps) == (1, 9):
                Path(f"new{hvd.rank()}").write_text("localhost:1\n")
                Path(f"new{hvd.rank()}").replace("hosts")
                while True:
                    state.check_host_updates()
                    time.sleep(0.05)
            if state.steps % 2 == 0:
                state.commit()
        sampler.set_epoch(sampler.epoch + 1)


hvd.init()
count = torch.zeros(())
count_starts(Counter(count))
model, optimizer, scheduler = make_training()
optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
sampler = hvd.elastic.ElasticSampler(inputs)
state = hvd.elastic.TorchState(model, optimizer, scheduler=scheduler, sampler=sampler, steps=0, resets=0)
state.last_rows, state.own_rank = None, hvd.rank()
state.unpicklable = (each for each in ())
state.register_reset_callbacks([lambda: setattr(state, "resets", state.resets + 1)])
state.commit()  # It must not replace the commit of the start before.
train(state)
torch.testing.assert_close(model.state_dict(), train_in_one_process().state_dict(), rtol=0, atol=1e-12)
print("as in one process", flush=True)
raise SystemExit(9)

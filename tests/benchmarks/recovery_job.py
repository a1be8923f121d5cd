"""The PyTorch job of recovery.py: ringfuse's cnn on random images, saved once a second.

Usage: recovery_job.py elastic|ddp    trains for ever, under `ringfuse run` or torchrun, and logs its steps
       recovery_job.py commits        times a commit for several sizes, under `ringfuse run`
"""

import datetime
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

SAVE_SECONDS = 1.0
TIMEOUT = datetime.timedelta(seconds=15)  # As the default of --heartbeat-timeout. Gloo's own is half an hour.


def make_training() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.manual_seed(0)
    stages = [(nn.Conv2d(*channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for channels in ((1, 32), (32, 64))]
    head = nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    model = nn.Sequential(*stages[0], *stages[1], *head)
    return model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def train(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    first: int,
    rank: int,
    save: Callable[[int], None],
    agree: Callable[[torch.Tensor], object],
) -> None:
    saved_at = time.monotonic()
    with open("metrics.jsonl" if rank == 0 else os.devnull, "w", buffering=1) as log:
        for step in range(first + 1, sys.maxsize):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(torch.randn(32, 1, 28, 28)), torch.randint(10, (32,))).backward()
            optimizer.step()
            print(f'{{"step":{step},}}', file=log)
            is_due = torch.tensor(int(time.monotonic() - saved_at > SAVE_SECONDS))
            agree(is_due)
            if is_due:
                save(step)
                saved_at = time.monotonic()


def train_elastic() -> None:
    import ringfuse.torch as hvd

    hvd.init()
    model, plain = make_training()
    optimizer = hvd.DistributedOptimizer(plain, model.named_parameters())
    state = hvd.elastic.TorchState(model, optimizer, step=0)

    def commit(step: int) -> None:
        vars(state)["step"] = step
        state.commit()

    def from_commit(_: object) -> None:
        train(model, optimizer, vars(state)["step"], hvd.rank(), commit, lambda flag: hvd.broadcast_(flag, 0))

    hvd.elastic.run(from_commit)(state)


def train_ddp() -> None:
    torch.distributed.init_process_group("gloo", timeout=TIMEOUT)
    model, optimizer = make_training()
    rank, first = torch.distributed.get_rank(), 0
    if Path("state.pt").exists():
        first, weights, moments = torch.load("state.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    def save(step: int) -> None:
        if rank == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), "state.new")
            os.replace("state.new", "state.pt")

    wrapped = nn.parallel.DistributedDataParallel(model)
    train(wrapped, optimizer, first, rank, save, lambda flag: torch.distributed.broadcast(flag, 0))


def time_commits() -> None:
    import ringfuse.torch as hvd

    def milliseconds(call: Callable[[], None], rounds: int) -> float:
        times = []
        for _ in range(rounds):
            hvd.barrier()
            start = time.perf_counter()
            call()
            times.append(1000 * (time.perf_counter() - start))
        return statistics.median(times)

    def measure(state: hvd.elastic.TorchState, values: int) -> None:
        calls = {"commit": state.commit, "its copy": state.save, "check_host_updates": state.check_host_updates}
        times = ", ".join(f"{name} {milliseconds(call, 15):.2f} ms" for name, call in calls.items())
        if hvd.rank() == 0:
            print(f"{8 * values / 1e6:.1f} MB of weights and momentum: {times}")

    hvd.init()
    for values in (21_840, 1_000_000, 25_557_032):  # Horovod's MNIST example, and ResNet-50.
        model = nn.ParameterList(torch.randn(values // 20) for _ in range(20))
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        sum(each.sum() for each in model).backward()
        optimizer.step()
        hvd.elastic.run(measure)(hvd.elastic.TorchState(model, optimizer), values)


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"elastic": train_elastic, "ddp": train_ddp, "commits": time_commits}[sys.argv[1]]()

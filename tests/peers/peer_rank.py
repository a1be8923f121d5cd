"""One rank of Horovod or PyTorch DDP, training on random batches in fp32. compare.py starts it."""

import argparse
import json
import os
import resource
import statistics
import time

import torch
from torch import nn


def build(name):
    if name == "mlp":
        hidden = [nn.Linear(784, 1024), nn.ReLU(True), nn.Linear(1024, 1024), nn.ReLU(True)]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(1024, 10))
    first = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(True), nn.Linear(128, 10))


def with_horovod(model):
    import horovod.torch as hvd

    hvd.init()
    # Horovod refuses channels-last weights. A one-channel filter is valid in both layouts, and sets the activations'.
    model[0].to(memory_format=torch.channels_last)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    sgd = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, foreach=True)
    return model, hvd.DistributedOptimizer(sgd, model.named_parameters())


def with_ddp(model):
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo", "file://" + os.environ["STORE_FILE"], **place)
    model.to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
    return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True), sgd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["horovod", "ddp"])
    parser.add_argument("model", choices=["mlp", "cnn"])
    parser.add_argument("batch", type=int)
    parser.add_argument("steps", type=int)
    args = parser.parse_args()

    torch.set_num_threads(1)
    model, optimizer = (with_horovod if args.peer == "horovod" else with_ddp)(build(args.model))
    seconds, first_step_at = [], None
    for _ in range(args.steps):
        # Fresh samples, outside the timing: a memorised batch would drive the gradients into slow subnormals.
        images, labels = torch.randn(args.batch, 1, 28, 28), torch.randint(10, (args.batch,))
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        first_step_at = first_step_at or time.time()

    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report = {"step_s": statistics.median(seconds[3:]), "peak_rss_mib": memory, "first_step_at": first_step_at}
    os.write(1, json.dumps(report).encode() + b"\n")  # One write, so that the ranks' lines do not mingle.
    if args.peer == "ddp":
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

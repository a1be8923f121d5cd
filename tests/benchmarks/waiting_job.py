"""A PyTorch job whose layers sleep where a GPU would compute, so that many ranks can share few cores.

Its flags plant the causes that a scaling study must find.
"""

import argparse
import time

import torch
import torch.distributed as dist

import ringfuse.torch as hvd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("way", choices=["horovod", "ddp", "fsdp"])
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--sample-ms", type=float, default=3, help="forward and backward")
parser.add_argument("--weights", type=int, default=400_000)
parser.add_argument("--input-ms", type=float, default=0)
parser.add_argument("--slow-rank", type=int, help="it computes at half the speed")
args = parser.parse_args()
LAYERS = 4


class Wait(torch.autograd.Function):
    @staticmethod
    def forward(context, inputs, weight, seconds):
        context.seconds = seconds
        context.save_for_backward(weight)
        time.sleep(seconds / 3)
        return inputs.clone()

    @staticmethod
    def backward(context, upstream):
        time.sleep(2 * context.seconds / 3)
        return upstream, context.saved_tensors[0] * 1e-3, None


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(args.weights // LAYERS))

    def forward(self, inputs):
        slowness = 2 if hvd.rank() == args.slow_rank else 1
        return Wait.apply(inputs, self.weight, slowness * len(inputs) * args.sample_ms / 1000 / LAYERS)


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(args.input_ms / 1000)
            yield torch.ones(args.batch_size, 4)


hvd.init() if args.way == "horovod" else dist.init_process_group("ringfuse")
model = torch.nn.Sequential(*(Layer() for _ in range(LAYERS)))
if args.way == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.3)
if args.way == "fsdp":
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh("cpu", (hvd.size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if args.way == "horovod":
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
for batch in torch.utils.data.DataLoader(Samples(), batch_size=None):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()

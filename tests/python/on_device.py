"""The package on tensors of one device: `mpirun -np 2 python on_device.py cuda`. It needs no pytest."""

import copy
import sys

import torch
from torch import nn
from torch.testing import assert_close

import ringfuse.torch as hvd


def check_collectives(rank, size):
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int64):
        everyone = torch.randint(-8, 8, (size, 2 * size, 5)).to(dtype)
        own = everyone[rank]
        total = everyone.sum(0).to(dtype)
        assert_close(hvd.allreduce(own, op=hvd.Sum), total)
        assert_close(hvd.allreduce(own.T, op=hvd.Max), everyone.amax(0).T)
        assert_close(hvd.grouped_allreduce([own, own[0]], op=hvd.Sum), [total, total[0]])
        assert_close(hvd.broadcast(own, size - 1), everyone[-1])
        assert_close(hvd.allgather(own[: rank + 1]), torch.cat([everyone[each, : each + 1] for each in range(size)]))
        assert_close(hvd.reducescatter(own, op=hvd.Sum), total[2 * rank : 2 * rank + 2])
        assert_close(hvd.alltoall(own), everyone[:, 2 * rank : 2 * rank + 2].flatten(0, 1))
    # These are orthogonal, so Adasum adds them. With NCCL, it first averages those of a node.
    share = 1 / hvd.local_size() if own.is_cuda and hvd.nccl_built() else 1.0
    assert_close(hvd.allreduce(torch.eye(size)[rank], op=hvd.Adasum), torch.full((size,), share))
    assert hvd.broadcast_object({"rank": rank}, 0) == {"rank": 0}


def check_training(rank, size, compression, tolerance):
    def network(norm):
        return nn.Sequential(nn.Conv2d(2, 8, 3), norm(8), nn.Tanh(), nn.Flatten(), nn.Linear(128, 3))

    model, reference = network(hvd.SyncBatchNorm), network(nn.BatchNorm2d)
    hvd.broadcast_parameters(model.state_dict(), 0)
    reference.load_state_dict(copy.deepcopy(model.state_dict()))
    distributed_optimizer, reference_optimizer = (
        torch.optim.SGD(each.parameters(), 0.05, momentum=0.9) for each in (model, reference)
    )
    distributed_optimizer = hvd.DistributedOptimizer(
        distributed_optimizer, model.named_parameters(), compression=compression
    )
    for _ in range(4):
        samples = torch.randn(size, 4, 2, 6, 6)
        for optimizer, output in (
            (distributed_optimizer, model(samples[rank])),
            (reference_optimizer, reference(samples.flatten(0, 1))),
        ):
            output.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert_close(model.state_dict(), reference.state_dict(), rtol=tolerance, atol=tolerance)


def check_waiting_on_another_stream(size):
    """The input is freed as soon as the other stream waits. Its own stream must not get that memory back yet."""
    other = torch.cuda.Stream()
    for _ in range(10):
        handle = hvd.allreduce_async(torch.ones(1 << 22), op=hvd.Sum)
        with torch.cuda.stream(other):
            total = hvd.synchronize(handle)
        torch.full((1 << 22,), 100.0)
        other.synchronize()
        assert total.eq(size).all()


def main(device):
    hvd.init()
    if device == "cuda":
        torch.cuda.set_device(hvd.local_rank() % torch.cuda.device_count())
        torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(7)  # Every rank draws the same numbers, so each can work out what the others have.
    with torch.device(device):
        check_collectives(hvd.rank(), hvd.size())
        check_training(hvd.rank(), hvd.size(), hvd.Compression.none, 1e-4)
        check_training(hvd.rank(), hvd.size(), hvd.Compression.fp16, 3e-3)
        if device == "cuda":
            check_waiting_on_another_stream(hvd.size())
    print(f"rank {hvd.rank()}: passed on {device}")


if __name__ == "__main__":
    main(sys.argv[1])

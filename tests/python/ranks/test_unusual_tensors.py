import pytest
import torch
from model_pair import ModelPair, mlp
from torch import nn
from torch.testing import assert_close

import ringfuse
import ringfuse.torch as hvd


def unaligned(values, offset=1):
    """Like a tensor that is mapped from a safetensors file."""
    memory = bytearray(values.numel() * values.element_size() + offset)
    return torch.frombuffer(memory, dtype=values.dtype, offset=offset).view(values.shape).copy_(values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_collectives_on_unaligned_tensors(rank, size, dtype):
    everyone = torch.randint(-8, 8, (size, size, 3)).to(dtype)
    total = everyone.sum(0).to(dtype)

    def own():
        return unaligned(everyone[rank], 3) if rank else everyone[rank].clone()

    assert_close(hvd.allreduce(own(), op=hvd.Sum), total)
    assert_close(hvd.grouped_allreduce([own(), everyone[rank]], op=hvd.Sum), [total, total])
    assert_close(hvd.allgather(own()), everyone.flatten(0, 1))
    assert_close(hvd.alltoall(own()), everyone[:, rank])
    assert_close(hvd.reducescatter(own(), op=hvd.Sum)[0], total[rank])
    tensors = [own() for _ in range(3)]
    hvd.allreduce_(tensors[0], op=hvd.Sum)
    hvd.grouped_allreduce_(tensors[1:2], op=hvd.Sum)
    hvd.broadcast_(tensors[2], 0)
    assert_close(tensors, [total, total, everyone[0]])


def test_a_model_with_unaligned_weights_trains(rank):
    pair = ModelPair(mlp())
    for parameter in pair.model.parameters():
        parameter.data = unaligned(parameter.data + rank)
    hvd.broadcast_parameters(pair.model.state_dict(), 0)
    pair.train().check()


def test_a_dtensor_is_refused_by_name():
    import torch.distributed as dist
    from torch.distributed._tensor import DeviceMesh, DTensor, Replicate

    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg", reason="PyTorch 2.1 brought it")
    dist.init_process_group("fake", rank=0, world_size=1, store=fake.FakeStore())
    try:
        weight = nn.Parameter(DTensor.from_local(torch.ones(2), DeviceMesh("cpu", [0]), [Replicate()], run_check=False))
        with pytest.raises(ringfuse.UnsupportedError, match="'w' is a DTensor.*plain optimizer"):
            hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), [("w", weight)])
        for call in (hvd.allreduce, lambda w: hvd.grouped_allreduce([w]), lambda w: hvd.broadcast_parameters([w], 0)):
            with pytest.raises(ValueError, match="a DTensor only wraps other tensors"):
                call(weight.detach())
    finally:
        dist.destroy_process_group()

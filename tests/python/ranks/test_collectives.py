import random
import threading
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

import ringfuse
import ringfuse.torch as hvd
from ringfuse.torch import _handles

FLOATING = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
OPS = {hvd.Sum: torch.sum, hvd.Average: torch.mean, hvd.Min: torch.amin, hvd.Max: torch.amax, hvd.Product: torch.prod}


def random_shape(draw):
    return [draw.choice([0, 1, 2, 3, 7, 33]) for _ in range(draw.randrange(4))]


@pytest.mark.parametrize("dtype", FLOATING + INTEGERS)
def test_every_op_on_random_shapes(rank, size, dtype):
    draw = random.Random(1)
    for op, reference in 4 * list(OPS.items()):
        everyones = torch.randint(0 if dtype == torch.uint8 else -5, 6, (size, *random_shape(draw)))
        expected, own = reference(everyones.double(), 0).to(dtype), everyones[rank].to(dtype)
        assert_close(hvd.allreduce(own, op=op), expected)
        assert torch.equal(own, everyones[rank].to(dtype))
        assert hvd.allreduce_(own, op=op) is own
        assert_close(own, expected)


def test_a_wait_on_a_gpu_records_its_stream_on_all_the_memory(monkeypatch):
    tensors = [Mock() for _ in range(3)]
    request = _handles.Request.__new__(_handles.Request)
    request.pointer, request.gpu, request.memory = None, 0, (tensors[:2], tensors[2])
    stream = Mock(cuda_stream=5)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _gpu: stream)
    monkeypatch.setattr(_handles, "library", Mock())
    request.wait()
    _handles.library.ringfuse_wait.assert_called_once_with(None, 5)
    for tensor in tensors:
        tensor.record_stream.assert_called_once_with(stream)


def test_scales(rank, size):
    everyones = torch.randn(size, 9)
    got = hvd.allreduce(everyones[rank], op=hvd.Sum, prescale_factor=0.5, postscale_factor=-3)
    assert_close(got, -1.5 * everyones.sum(0))


@pytest.mark.parametrize("name", ["fp16", "bf16"])
def test_compression_rounds_to_the_wire_and_keeps_the_type(name):
    compression, values = getattr(hvd.Compression, name), torch.randn(1000)
    got = hvd.allreduce(values, compression=compression, op=hvd.Max)
    assert torch.equal(got, values.to(compression.wire).float())
    assert torch.equal(hvd.allreduce(torch.tensor([2**40 + 1]), compression=compression), torch.tensor([2**40 + 1]))
    assert hvd.allreduce(values.double(), compression=compression).dtype == torch.float64


def test_an_fp16_average_does_not_overflow():
    assert hvd.allreduce(torch.full((3,), 60000.0), compression=hvd.Compression.fp16).tolist() == [60000] * 3


def test_a_programs_own_compression(rank, size):
    class Tenths:
        compress = staticmethod(lambda tensor: ((10 * tensor).round().int(), tensor.dtype))
        decompress = staticmethod(lambda tensor, dtype: tensor.to(dtype) / 10)

    got = hvd.allreduce(torch.tensor([0.11, 0.29]), compression=Tenths, op=hvd.Sum)
    assert_close(got, size * torch.tensor([0.1, 0.3]))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.transpose(0, 2),
        lambda x: x[:, ::2, 1:],
        lambda x: x[1, 2, :, 3],
    ],
)
def test_any_layout_in_place(rank, size, view):
    everyones = torch.randn(size, 2, 3, 4, 5)
    own = view(everyones[rank].clone())
    address, strides = own.data_ptr(), own.stride()
    assert_close(hvd.allreduce(own), view(everyones.mean(0)))
    assert_close(hvd.allgather(own), torch.cat([view(each) for each in everyones]))
    assert_close(hvd.allreduce_(own), view(everyones.mean(0)))
    assert_close(hvd.broadcast_(own.add_(rank), 1), view(everyones.mean(0)) + 1)
    assert (own.data_ptr(), own.stride()) == (address, strides)


def test_ranks_with_different_layouts_are_refused_not_mixed_up(rank):
    values = torch.randn(2, 3, 4, 5)
    with pytest.raises(ringfuse.MismatchError, match="order"):
        hvd.allreduce(values.contiguous(memory_format=torch.channels_last) if rank else values)


def test_a_group_of_mixed_types_and_layouts(rank, size):
    everyones = [torch.randint(9, (size, 2, 3, 4, 5)).to(dtype) for dtype in 2 * [torch.float32, torch.int64]]
    own = [each[rank].clone() for each in everyones]
    own[0] = own[0].contiguous(memory_format=torch.channels_last)
    own[2] = own[2].transpose(0, 1).contiguous().transpose(0, 1)
    expected = [each.sum(0) for each in everyones]
    assert_close(hvd.grouped_allreduce(own, op=hvd.Sum), expected)
    hvd.grouped_allreduce_(own, op=hvd.Sum)
    assert_close(own, expected)
    assert hvd.grouped_allreduce([]) == []


def test_a_group_follows_tensors_that_change_between_calls(rank, size):
    own = [torch.ones(2, 3), torch.ones(4)]
    changes = [
        lambda: own[0].set_(torch.ones(2, 3)),
        lambda: own[0].t_(),
        lambda: own[0].set_(torch.ones(6)),
        lambda: own[1].resize_(2),
        lambda: own[1].as_strided_((2,), (2,)),
        lambda: own.__setitem__(slice(None), [each.view(torch.int32) for each in own]),
    ]
    for change in [lambda: None, *changes]:
        change()
        for each in own:
            each.copy_(torch.arange(each.numel()).view(each.shape) * (rank + 1))
        hvd.grouped_allreduce_(own, name="changing", op=hvd.Sum)
        for each in own:
            assert each.flatten().tolist() == [i * size * (size + 1) // 2 for i in range(each.numel())]


def test_names_match_in_any_order_and_from_any_thread(rank, size):
    names, results = list(range(60)), {}
    random.Random(rank).shuffle(names)

    def reduce(share):
        handles = {n: hvd.allreduce_async(torch.tensor(n + rank), name=str(n), op=hvd.Sum) for n in share}
        results.update({name: hvd.synchronize(handle).item() for name, handle in handles.items()})

    threads = [threading.Thread(target=reduce, args=(names[i::3],)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {name: size * name + sum(range(size)) for name in names}


def test_poll_is_false_until_all_have_submitted(rank):
    if rank == 0:
        handle = hvd.allreduce_async(torch.ones(1), name="late")
        assert not hvd.poll(handle)
    hvd.barrier()
    if rank != 0:
        handle = hvd.allreduce_async(torch.ones(1), name="late")
    while not hvd.poll(handle):
        pass
    assert hvd.synchronize(handle).item() == 1


def test_allgather_of_uneven_rows(rank, size):
    parts = [torch.randn(2 * other, 3) for other in range(size)]
    assert torch.equal(hvd.allgather(parts[rank]), torch.cat(parts))
    rows, flags = hvd.grouped_allgather([parts[rank], torch.tensor(rank == 1)])
    assert torch.equal(rows, torch.cat(parts))
    assert flags.tolist() == [other == 1 for other in range(size)]


def test_alltoall(rank, size):
    blocks = [[torch.randn((sender + 2 * to) % 3, 2) for to in range(size)] for sender in range(size)]
    got, counts = hvd.alltoall(torch.cat(blocks[rank]), [len(block) for block in blocks[rank]])
    assert torch.equal(got, torch.cat([sent[rank] for sent in blocks]))
    assert counts.tolist() == [len(sent[rank]) for sent in blocks]
    assert hvd.alltoall(torch.arange(size) + 10 * rank).tolist() == [rank + 10 * other for other in range(size)]


def test_reducescatter_gives_the_first_ranks_the_rest(rank, size):
    everyones = torch.randn(size, 7, 2)
    assert_close(hvd.reducescatter(everyones[rank]), everyones.mean(0).tensor_split(size)[rank])
    (got,) = hvd.grouped_reducescatter([everyones[rank]], op=hvd.Sum)
    assert_close(got, everyones.sum(0).tensor_split(size)[rank])


def test_sparse_allreduce(rank, size):
    everyones = torch.randn(size, 6, 3) * (torch.rand(size, 6, 1) < 0.4)
    everyones[0] = 0
    got = hvd.sparse_allreduce_async(everyones[rank].to_sparse(1), "sparse", hvd.Average)()
    assert got.is_sparse
    assert_close(got.to_dense(), everyones.mean(0))


def test_gradients_follow_horovods_rules(rank, size):
    weights = torch.randn(size, 2 * size)

    def gradient(collective, length=2 * size):
        own = torch.ones(length, requires_grad=True)
        result = collective(own)
        (result * weights[rank, : len(result)]).sum().backward()
        return own.grad

    assert_close(gradient(lambda x: hvd.allreduce(x, op=hvd.Sum)), weights.sum(0))
    assert_close(gradient(lambda x: hvd.grouped_allreduce([x, 2 * x])[1]), 2 * weights.mean(0))
    assert_close(gradient(hvd.allgather, 2), weights.mean(0).split(2)[rank])
    assert_close(gradient(lambda x: hvd.broadcast(x, 1)), weights.mean(0) * (rank == 1))
    assert_close(gradient(hvd.alltoall), weights[:, 2 * rank : 2 * rank + 2].flatten())
    assert_close(gradient(hvd.reducescatter), weights[:, :2].flatten())


def test_a_process_set(rank, size, last_ranks):
    assert (last_ranks.size(), last_ranks.rank(), last_ranks.included()) == (size - 1, rank - 1, rank > 0)
    own = torch.tensor([rank])
    if rank == 0:
        with pytest.raises(ValueError, match="not in process set"):
            hvd.allreduce(own, process_set=last_ranks)
    else:
        assert hvd.allgather(own, process_set=last_ranks).tolist() == list(range(1, size))
        assert hvd.broadcast_object(rank, size - 1, process_set=last_ranks) == size - 1
    assert hvd.allreduce(own, op=hvd.Sum).item() == sum(range(size))


def test_a_joined_rank_adds_zeros(rank, size):
    for step in range(rank):
        assert hvd.allreduce(torch.ones(2), op=hvd.Sum).tolist() == [size - 1 - step] * 2
    assert hvd.join(hvd.local_rank()) == size - 1
    assert hvd.allreduce(torch.ones(1), op=hvd.Sum).item() == size


def test_objects(rank, size):
    assert hvd.broadcast_object({"twice": lambda x: 2 * x + rank}, 1)["twice"](4) == 9
    assert hvd.allgather_object("é" * rank) == ["é" * other for other in range(size)]


def test_local_and_cross_ranks_on_one_node(rank, size):
    assert (hvd.local_rank(), hvd.local_size(), hvd.cross_rank(), hvd.cross_size()) == (rank, size, 0, 1)
    assert hvd.is_homogeneous()
    assert "MPI" in ringfuse.mpi_version()

"""The order of work on CUDA's streams. Only the GPU check runs these."""

import pytest
import torch
import torch.distributed as dist

COUNT = 1 << 22


def late(value):
    """A tensor that the current stream fills only some 20 ms from now."""
    tensor = torch.zeros(COUNT, device="cuda")
    torch.cuda._sleep(40_000_000)
    return tensor.fill_(value)


@pytest.mark.parametrize("way", ["wait", "future", "poll"])
def test_a_collective_follows_the_stream_that_calls_and_holds_the_one_that_waits(size, way):
    caller, waiter = torch.cuda.Stream(), torch.cuda.Stream()
    for value in range(1, 4):
        with torch.cuda.stream(caller):
            work = dist.all_gather(
                parts := [torch.empty(COUNT, device="cuda") for _ in range(size)], late(value), async_op=True
            )
        with torch.cuda.stream(waiter):
            while way == "poll" and not work.is_completed():
                pass
            if way != "poll":
                work.wait() if way == "wait" else work.get_future().wait()
            smallest = torch.stack(parts).min()
        del work
        with torch.cuda.stream(caller):
            torch.zeros(COUNT, device="cuda")  # It would take the input's memory, if that were free.
        torch.cuda.synchronize()
        assert smallest == value


def test_a_transfer_follows_both_ranks_streams(rank):
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 4):
            if rank == 0:
                dist.send(sent := late(value), 1)
                sent.zero_()
            if rank == 1:
                dist.recv(found := late(-1), 0)
                assert found.unique().item() == value


def test_tensors_on_the_wrong_device(rank, size):
    with pytest.raises(ValueError, match=r"on cpu, but rank 1 .* on cuda"):
        dist.all_reduce(torch.ones(2, device="cuda" if rank == 1 else "cpu"))
    with pytest.raises(ValueError, match="one type and device"):
        dist.all_gather_into_tensor(torch.ones(2 * size), torch.ones(2, device="cuda"))


def test_a_graph_cannot_capture_a_call():
    ones = torch.ones(2, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        ones += 1
        with pytest.raises(NotImplementedError, match="CUDA graph"):
            dist.all_reduce(ones)

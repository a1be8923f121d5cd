import random

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close


@pytest.mark.parametrize("length", [0, 5, 8192, 8193, 1 << 21])
def test_a_ring_in_which_all_send_first(device, rank, size, length):
    everyone = torch.randn(size, length).to(device)
    found = torch.empty(length, device=device)
    operations = [
        dist.P2POp(dist.isend, everyone[rank], (rank + 1) % size),
        dist.P2POp(dist.irecv, found, (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    assert_close(found, everyone[rank - 1], rtol=0, atol=0)


def test_random_messages_keep_their_order_within_a_tag(device, rank, size):
    choose = random.Random(5)
    messages = [
        (*choose.sample(range(size), 2), choose.randrange(3), torch.randn(choose.choice([1, 300, 40000])).to(device))
        for _ in range(150)
    ]
    # Each rank takes the tags in an order of its own, so most receives come long before or after their sends.
    checks = []
    for wanted_tag in random.Random(rank).sample(range(3), 3):
        for sender, receiver, tag, values in messages:
            if tag == wanted_tag and rank == sender:
                checks.append((dist.isend(values, receiver, tag=tag), values, values))
            if tag == wanted_tag and rank == receiver:
                found = torch.empty(len(values), 2, device=device)[:, 0]
                checks.append((dist.irecv(found, sender, tag=tag), found, values))
        dist.barrier()
    for work, found, wanted in checks:
        work.wait()
        assert_close(found, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("length", [1, 50000])
def test_a_receive_from_any_rank_says_who_sent(device, rank, size, length):
    values = torch.full((length,), rank, device=device)
    if rank > 0:
        return dist.send(values, 0)
    senders = []
    for _ in range(size - 1):
        senders.append(dist.recv(values))
        assert values.unique().item() == senders[-1]
    assert sorted(senders) == list(range(1, size))


def test_groups_keep_their_messages_apart(device, rank):
    other = dist.new_group([0, 1])
    values = [torch.full((20000,), (rank == 0) * value, device=device) for value in (1, 2)]
    if rank == 0:
        works = [dist.isend(values[0], 1), dist.isend(values[1], 1, group=other)]
        assert all(work.wait() for work in works)
    if rank == 1:
        assert dist.irecv(values[1], 0, group=other).get_future().wait()[0].unique().item() == 2
        dist.recv(values[0], 0)
        assert values[0].unique().item() == 1
    dist.destroy_process_group(other)


def test_a_send_outlives_its_tensor_and_its_handle(device, rank):
    if rank == 0:
        dist.isend(torch.full((1 << 20,), 3.0, device=device), 1)
        torch.full((1 << 20,), 4.0, device=device)
    dist.barrier()
    if rank == 1:
        dist.recv(found := torch.empty(1 << 20, device=device), 0)
        assert found.unique().item() == 3

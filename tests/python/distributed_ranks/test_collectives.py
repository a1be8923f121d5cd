import functools
import random

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

FOLDS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool]
REDUCTIONS = [
    *((dtype, op) for dtype in FLOATS for op in list(FOLDS)[:4]),
    *((dtype, op) for dtype in INTEGERS for op in FOLDS),
    (torch.complex64, "SUM"),
]


def equal(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def small(device, *shape, dtype=torch.float32):
    """Whole numbers, whose sums and products are exact in any type."""
    values = torch.randint(0, 4, shape)
    return (values * (1 + 2j) if dtype.is_complex else values).to(device, dtype)


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


@pytest.fixture(scope="module", params=["all", "reversed", "last"])
def group(request, device):
    """The group's member order differs from the ranks', or it leaves out rank 0."""
    size = dist.get_world_size()
    if request.param == "all":
        yield dist.group.WORLD
        return
    ranks = list(range(size))[::-1] if request.param == "reversed" else list(range(1, size))
    can_reverse = "sort_ranks" in dist.new_group.__wrapped__.__code__.co_varnames
    made = dist.new_group(ranks, **({"sort_ranks": False} if can_reverse else {}))
    alone = dist.new_group([0])
    yield made if dist.get_rank() in ranks else alone
    for each in (made, alone):
        dist.destroy_process_group(each)


def test_every_reduction_of_every_type(device, group):
    rank, size = group.rank(), group.size()
    for dtype, name in REDUCTIONS:
        everyone = small(device, size, size * 2, 3, dtype=dtype)
        wanted, op = functools.reduce(FOLDS[name], everyone), getattr(ReduceOp, name)
        dist.all_reduce(total := everyone[rank].clone(), op, group)
        equal(total, wanted)
        dist.reduce(total := everyone[rank].clone(), dist.get_global_rank(group, size - 1), op, group)
        equal(total, wanted if rank == size - 1 else everyone[rank])
        if not dtype.is_complex:
            dist.reduce_scatter_tensor(part := total.new_empty(2, 3), everyone[rank], op, group)
            equal(part, wanted[2 * rank : 2 * rank + 2])


def test_averages_and_scaled_sums(device, rank, size):
    everyone = torch.randn(size, 50).to(device)
    dist.all_reduce(mean := everyone[rank].clone(), ReduceOp.AVG)
    torch.testing.assert_close(mean, everyone.mean(0))
    dist.all_reduce(scaled := everyone[rank].clone(), dist._make_nccl_premul_sum(0.25))
    torch.testing.assert_close(scaled, everyone.sum(0) / 4)


def test_random_calls_in_flight_together(device, group):
    """Sizes on both sides of the engine's thresholds, tensors with gaps, and waits in another order than the calls'."""
    rank, size, choose = group.rank(), group.size(), random.Random(3).choice
    checks = []
    for _ in range(120):
        length, root = choose([0, 1, 7, 9000, 70001]), choose(range(size))
        at_root, global_root = rank == root, dist.get_global_rank(group, root)
        place = choose([torch.clone, with_gaps])
        everyone = small(device, size, size, length, dtype=choose([torch.float32, torch.bfloat16, torch.int64]))
        own, blocks = place(everyone[rank, 0]), [place(block) for block in everyone[rank]]
        one, several = place(torch.zeros_like(own)), [place(torch.zeros_like(own)) for _ in range(size)]
        whole = place(torch.zeros_like(everyone[0]))
        total = everyone.sum(0).to(own.dtype)
        call, arguments, found, wanted = choose(
            [
                (dist.all_reduce, (own,), own, total[0]),
                (dist.reduce, (own, global_root), own, total[0] if at_root else everyone[rank, 0]),
                (dist.broadcast, (own, global_root), own, everyone[root, 0]),
                (dist.all_gather, (several, own), several, list(everyone[:, 0])),
                (dist.all_gather_into_tensor, (whole, own), whole, everyone[:, 0]),
                (
                    dist.gather,
                    (own, several if at_root else None, global_root),
                    several,
                    list(everyone[:, 0] * at_root),
                ),
                (dist.scatter, (one, blocks if at_root else None, global_root), one, everyone[root, rank]),
                (dist.reduce_scatter, (one, blocks), one, total[rank]),
                (dist.reduce_scatter_tensor, (one, place(everyone[rank])), one, total[rank]),
                (dist.all_to_all, (several, blocks), several, list(everyone[:, rank])),
                (dist.all_to_all_single, (whole, place(everyone[rank])), whole, everyone[:, rank]),
            ]
        )
        checks.append((call(*arguments, group=group, async_op=True), found, wanted))
    random.Random(rank).shuffle(checks)
    for work, found, wanted in checks:
        work.wait()
        equal(found, wanted)


def test_parts_of_unequal_size(device, group):
    rank, size = group.rank(), group.size()
    blocks = [[small(device, (sender + 2 * receiver) % 3, 2) for receiver in range(size)] for sender in range(size)]
    coming = [row[rank] for row in blocks]
    output = torch.empty_like(torch.cat(coming))
    dist.all_to_all_single(output, torch.cat(blocks[rank]), list(map(len, coming)), list(map(len, blocks[rank])), group)
    equal(output, torch.cat(coming))
    dist.all_gather(outputs := list(map(torch.empty_like, blocks[0])), blocks[0][rank], group)
    equal(outputs, blocks[0])
    dist.reduce_scatter(output := torch.empty_like(blocks[0][rank]), blocks[0], group=group)
    equal(output, blocks[0][rank] * size)


def test_buffers_that_overlap(device, rank, size):
    everyone = small(device, size, size, 40000)
    whole = everyone[rank].clone()
    dist.all_gather_into_tensor(whole, whole[rank])
    equal(whole, everyone.diagonal().T)
    whole = everyone[rank].clone()
    dist.reduce_scatter_tensor(whole[rank], whole)
    equal(whole[rank], everyone.sum(0)[rank])
    whole = everyone[rank].clone()
    dist.all_to_all_single(whole, whole)
    equal(whole, everyone[:, rank])
    whole = everyone[rank].clone()
    dist.all_gather_into_tensor(whole, whole[0])
    equal(whole, everyone[:, 0])
    whole = everyone[rank].clone()
    dist.reduce_scatter_tensor(whole[0], whole)
    equal(whole[0], everyone.sum(0)[rank])
    parts = list(everyone[rank].clone())
    dist.all_to_all(parts, parts[::-1])
    equal(parts, list(everyone[:, size - 1 - rank]))
    parts = list(everyone[rank].clone())
    dist.gather(parts[-1], parts if rank == 0 else None)
    equal(parts, list(everyone[:, -1] if rank == 0 else everyone[rank]))


@pytest.mark.parametrize("name", ["complex128", "float8_e4m3fn", "bool"])
def test_any_type_can_be_moved(device, rank, size, name):
    dtype = getattr(torch, name)
    everyone = small(device, size, 5, dtype=dtype)
    dist.group.WORLD._allgather_base(whole := torch.empty_like(everyone), everyone[rank]).wait()
    equal(whole.view(torch.uint8), everyone.view(torch.uint8))


def test_parameters_and_inference_tensors_with_gaps(device, rank, size):
    parameter = torch.nn.Parameter(torch.full((3, 2), float(rank), device=device).T)
    dist.broadcast(parameter, size - 1)
    equal(parameter.detach(), torch.full((2, 3), size - 1.0, device=device))
    with torch.inference_mode():
        ones = torch.ones(3, 2, device=device).T
        work = dist.all_reduce(ones, async_op=True)
    work.wait()
    equal(ones, torch.full((2, 3), float(size), device=device))


def test_a_sparse_sum(device, rank, size):
    everyone = small(device, size, 9, 2) * (small(device, size, 9, 1) == 0)
    everyone[0] = 0
    dist.all_reduce(total := everyone[rank].to_sparse(1))
    equal(total.to_dense(), everyone.sum(0))


def test_coalesced_calls(device, rank, size):
    everyone = [small(device, size, 3), small(device, size, 2, dtype=torch.int64), small(device, size, 4)]
    tensors = [with_gaps(each[rank]) for each in everyone]
    dist.group.WORLD.allreduce_coalesced(tensors).wait()
    equal(tensors, [each.sum(0) for each in everyone])
    outputs = [torch.empty_like(each) for each in everyone]
    with dist._coalescing_manager(device=device):
        for output, each in zip(outputs, everyone):
            dist.all_gather_into_tensor(output, each[rank])
    equal(outputs, everyone)


def test_objects(rank, size):
    dist.all_gather_object(gathered := [None] * size, {"rank": "x" * rank})
    assert gathered == [{"rank": "x" * each} for each in range(size)]
    dist.scatter_object_list(mine := [None], gathered if rank == 0 else None, 0)
    assert mine == [{"rank": "x" * rank}]


def test_a_barrier_completes_earlier_work_that_nobody_waits_for(device, rank, size):
    outputs = [torch.zeros(3, device=device) for _ in range(size)]
    dist.all_gather(outputs, torch.full((3,), rank + 1.0, device=device), async_op=True)
    dist.barrier()
    assert [output[0].item() for output in outputs] == list(range(1, size + 1))


def test_polling_and_futures(device, size):
    work = dist.all_reduce(ones := with_gaps(torch.ones(5, device=device)), async_op=True)
    while not work.is_completed():
        pass
    equal(ones, torch.full((5,), float(size), device=device))

    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0] + 1

    chained = dist.all_reduce(ones, async_op=True).get_future().then(again)
    equal(chained.wait(), torch.full((5,), size**3 + 1.0, device=device))


def test_groups_do_not_hold_each_other_up(rank, size):
    groups = [dist.new_group(), dist.new_group()]
    values = [torch.full((50000,), 1.0), torch.full((50000,), 2.0)]
    if rank == 0:
        first = dist.all_reduce(values[0], group=groups[0], async_op=True)
    dist.all_reduce(values[1], group=groups[1])
    first.wait() if rank == 0 else dist.all_reduce(values[0], group=groups[0])
    assert [each.unique().item() for each in values] == [size, 2 * size]
    for group in groups:
        dist.destroy_process_group(group)


def test_a_group_needs_only_its_members(rank, size):
    members = list(range(1, size)) if rank > 0 else [0]
    group = dist.new_group(members, use_local_synchronization=True)
    dist.all_reduce(total := torch.tensor(rank), group=group)
    assert total == sum(members)
    dist.destroy_process_group(group)


def test_the_store_is_shared_as_gloo_needs(rank, size):
    store = dist.distributed_c10d._get_default_store()
    store.set(f"rank{rank}", str(rank))
    assert store.get(f"rank{size - 1 - rank}") == str(size - 1 - rank).encode()
    group = dist.new_group(backend="gloo")
    dist.all_reduce(total := torch.ones(1), group=group)
    assert total == size
    dist.destroy_process_group(group)


def test_the_profiler_shows_each_call(device):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3, device=device))
        dist.broadcast(torch.ones(4, device=device), 0, async_op=True).get_future().wait()
    spans = [(event.name, event.input_shapes) for event in profile.function_events if "ringfuse" in event.name]
    assert spans == [("ringfuse:all_reduce", [[2, 3]]), ("ringfuse:broadcast", [[4]])]

"""Each mistake raises an error that names the cause, and the job goes on."""

import gc
import os
import re
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import ringfuse


@pytest.fixture
def ones(device):
    return lambda *shape, **options: torch.ones(*shape, device=device, **options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ones, odd: dist.all_reduce(ones(2, 3 + odd)), r"rank 0 .* fp32 \[2, 3\] .* rank 1 .* fp32 \[2, 4\]"),
        (lambda ones, odd: dist.all_reduce(ones(3, 2) if odd else ones(2, 3)), r"\[2, 3\] .* \[3, 2\]"),
        (lambda ones, odd: dist.all_reduce(ones(2).long() if odd else ones(2)), "fp32 .* rank 1 .* int64"),
        (lambda ones, odd: dist.all_reduce(ones(2), ReduceOp.MAX if odd else ReduceOp.SUM), r"\(sum\) .* \(max\)"),
        (lambda ones, odd: dist.broadcast(ones(2), odd), "from rank 0, but rank 1 .* from rank 1"),
        (lambda ones, odd: dist.barrier() if odd else dist.reduce(ones(2), 0), "the reduce .* rank 1 .* the barrier"),
    ],
)
def test_calls_that_differ_raise_on_all_ranks(ones, rank, call, words):
    with pytest.raises(ringfuse.MismatchError, match=words):
        call(ones, int(rank == 1))


def test_split_sizes_that_do_not_meet(ones, rank, size):
    expected = [1 + (rank == 1)] + [1] * (size - 1)
    with pytest.raises(ringfuse.MismatchError, match=r"rank 0 .* sends 1 elements to rank 1 .*, which expects 2"):
        dist.all_to_all_single(ones(sum(expected)), ones(size), expected, [1] * size)


def test_a_mismatch_reaches_a_future(ones, rank):
    with pytest.raises(RuntimeError, match="calls do not match"):
        dist.all_reduce(ones(1 + rank), async_op=True).get_future().wait()


def test_a_mismatch_that_nobody_waits_for_is_reported(ones, rank):
    with pytest.warns(RuntimeWarning, match="nobody waited for .* do not match"):
        dist.all_reduce(ones(1 + rank), async_op=True)
        dist.barrier()
        dist.barrier()
        gc.collect()


def test_a_receive_that_differs_from_its_send(ones, rank):
    if rank < 2:
        with pytest.raises(ringfuse.MismatchError, match=r"rank 0 .* sends fp32 \[9000\] .* rank 1 .* \[2, 3\]"):
            dist.recv(ones(2, 3), 0) if rank else dist.send(ones(9000), 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda ones: dist.all_reduce(ones(2), ReduceOp.BAND), ringfuse.UnsupportedError, "BAND .* Convert"),
        (lambda ones: dist.all_reduce(ones(2).to(torch.float8_e5m2)), ringfuse.UnsupportedError, "e5m2. Convert"),
        (lambda ones: dist.all_reduce(ones(2).bool(), ReduceOp.AVG), ValueError, "booleans .* Convert"),
        (lambda ones: dist.all_reduce(ones(2).to("meta")), ValueError, "on meta .* Move it"),
        (lambda ones: dist.broadcast(ones(2).to_sparse(), 0), ValueError, "dense tensor"),
        (lambda ones: dist.all_gather([ones(2)], ones(2)), ValueError, "has 1 tensors, but the group"),
        (lambda ones: dist.all_gather_into_tensor(ones(5), ones(4)), ValueError, r"\[5\], but needs"),
        (lambda ones: dist.all_gather_into_tensor(ones(6).long(), ones(3)), ValueError, "one type and device"),
        (lambda ones: dist.all_to_all_single(ones(7), ones(7)), ValueError, "has 7 rows"),
        (lambda ones: dist.group.WORLD.broadcast(ones(2), 99), ValueError, "root is 99"),
        (lambda ones: dist.isend(ones(2), dist.get_rank()), ValueError, "itself|current process"),
    ],
)
def test_invalid_arguments_are_refused(ones, call, error, words):
    with pytest.raises(error, match=words):
        call(ones)


def test_a_timeout_names_the_late_rank_and_the_wait_can_go_on(ones, rank, size):
    group, total = dist.new_group(timeout=timedelta(seconds=0.05)), ones(2)
    if rank != 1:
        work = dist.all_reduce(total, group=group, async_op=True)
        with pytest.raises(ringfuse.TimedOutError, match=r"0.05 s .* all-reduce .*: rank 1 on \S+ never submitted it"):
            work.wait()
        with pytest.raises(ringfuse.TimedOutError, match="an earlier call has timed out"):
            dist.recv(ones(1), 1, group)
    dist.barrier()
    (dist.all_reduce(total, group=group, async_op=True) if rank == 1 else work).wait(timedelta(minutes=5))
    assert total[0] == size
    dist.barrier(group, async_op=True).wait(timedelta(minutes=5))
    dist.destroy_process_group(group)


def test_a_receive_that_times_out_names_its_sender(ones, rank):
    if rank == 0:
        work = dist.irecv(ones(1), 1, tag=4)
        with pytest.raises(ringfuse.TimedOutError, match=r"rank 1 on \S+ never submitted the send to rank 0 \(tag 4"):
            work.wait(timedelta(milliseconds=10))
    dist.barrier()
    if rank < 2:
        dist.send(ones(1), 0, tag=4) if rank else work.wait()


def test_a_group_that_another_rank_has_destroyed(ones, rank):
    group = dist.new_group()
    if rank == 1:
        group.shutdown()
    else:
        for call in (lambda: dist.all_reduce(ones(2), group=group), lambda: dist.barrier(group)):
            with pytest.raises(ringfuse.MismatchError, match=r"needs rank 1 .* destroyed the group"):
                call()
        with pytest.raises(ringfuse.MismatchError, match=re.escape("from rank 1 (tag 0")):
            dist.recv(ones(2), 1, group)
    dist.destroy_process_group(group)


def test_a_monitored_barrier_names_the_late_ranks(rank, size):
    group = dist.new_group()
    group.monitored_barrier(timedelta(minutes=5))
    if rank == 0:
        late = ", ".join(map(str, range(1, size)))
        with pytest.raises(ringfuse.TimedOutError, match=f"Ranks {late} failed to pass .* rank 1 on"):
            group.monitored_barrier(timedelta(seconds=0.02), wait_all_ranks=True)
    dist.barrier(group)
    dist.destroy_process_group(group)


def test_an_output_that_cannot_be_written_spoils_only_its_own_call(ones, rank):
    work = dist.broadcast(ones(1).expand(4), 0, async_op=True)
    dist.barrier()
    if rank > 0:
        with pytest.raises(RuntimeError, match="more than one element"):
            work.wait()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_is_refused():
    if (child := os.fork()) == 0:
        try:
            dist.all_reduce(torch.ones(1))
        except ringfuse.UnsupportedError:
            os._exit(7)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

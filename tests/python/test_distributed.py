"""The torch.distributed back end: distributed_ranks/ on every rank of one job, and how jobs start and end."""

import re
import textwrap
from pathlib import Path

START = "import os, sys, time, datetime, torch, torch.distributed as dist, ringfuse.torch\n"


def script(text):
    return "-c", START + textwrap.dedent(text)


def test_on_every_rank(python):
    folder = Path(__file__).parent / "distributed_ranks"
    arguments = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", "--confcutdir", folder, folder]
    ended = python(*arguments, "--ignore", folder / "test_streams.py", ranks=3, GLOO_SOCKET_IFNAME="lo")
    assert ended.with_status(0).output.count(" passed") == 3


def test_a_job_starts_twice_and_hears_of_a_rank_that_has_ended(python):
    program = """
        try:
            dist.init_process_group("gloo")
        except ValueError as error:
            assert "RANK expected" in str(error) and not ringfuse.torch.is_initialized()
        try:
            dist.init_process_group("ringfuse", rank=0, world_size=5)
        except ValueError as error:
            print(error, flush=True)
        for _ in range(2):
            if dist.is_initialized():
                dist.destroy_process_group()
            dist.init_process_group("ringfuse")
            dist.all_reduce(total := torch.tensor(int(os.environ["LOCAL_RANK"]) + int(os.environ["WORLD_SIZE"])))
            assert total == 5
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(3))
        dist.isend(torch.ones(1 << 20), 1 - dist.get_rank())
    """
    ended = python(*script(program)).with_status(1)
    assert ended.output.count("rank 0 of 5, but MPI calls it") == 2
    assert "the all-reduce (sum) of fp32 [3] on cpu (collective 2 of group 'default') needs rank 1" in ended.errors


def test_a_job_ends_well_with_work_in_flight(python):
    program = """
        dist.init_process_group("ringfuse")
        dist.isend(torch.ones(1 << 20), 1 - dist.get_rank())
        dist.irecv(torch.ones(1), tag=3)
        dist.all_reduce(torch.ones(1 << 22), async_op=True).get_future()
    """
    assert python(*script(program)).with_status(0).errors == ""


def test_the_watchdog_names_the_rank_at_the_end_of_a_chain(python):
    program = """
        dist.init_process_group("ringfuse")
        time.sleep(1000) if dist.get_rank() == 2 else dist.recv(torch.ones(2), dist.get_rank() + 1)
    """
    ended = python(*script(program), ranks=3, HOROVOD_STALL_SHUTDOWN_TIME_SECONDS="3")
    assert ended.status not in (0, None)
    assert re.search(r"error: rank 2 on \S+ is alive but never submitted the send to rank 1 \(tag 0", ended.errors)


def test_torchrun_is_refused(python):
    program = 'dist.init_process_group("ringfuse")'
    ended = python(*script(program), ranks=None, TORCHELASTIC_RUN_ID="none", WORLD_SIZE="2", RANK="0", LOCAL_RANK="0")
    assert re.search("torchrun.* mpirun", ended.with_status(1).errors)

"""Tests that need a job of their own: environment variables, and the ways in which a job ends."""

import json
import textwrap
import time
from pathlib import Path

import pytest

# In this order, the engine is loaded before PyTorch, and must leave it a C++ runtime that it can use.
START = "import sys, time, ringfuse.torch as hvd, torch\n"


def script(text):
    return "-c", START + textwrap.dedent(text)


def test_a_rank_that_raises_ends_the_job(python):
    program = """
        hvd.init()
        if hvd.rank() == 1:
            raise KeyError("my own mistake")
        time.sleep(1000)
    """
    assert "my own mistake" in python(*script(program)).with_status(1).errors


@pytest.mark.parametrize(
    ("leaving", "status", "words"),
    [
        ("raise SystemExit(3)", 3, ""),
        ("sys.exit('no data')", 1, "no data"),
        ("with shutting_down: raise KeyError('my own mistake')", 1, "KeyError: 'my own mistake'"),
    ],
)
def test_a_rank_that_fails_on_its_way_out_ends_the_job(python, leaving, status, words):
    program = f"""
        import atexit, contextlib
        hvd.init()
        atexit.register(hvd.shutdown)
        shutting_down = contextlib.ExitStack()
        shutting_down.callback(hvd.shutdown)
        if hvd.rank() == 1:
            {leaving}
        time.sleep(1000)
    """
    assert words in python(*script(program)).with_status(status).errors


def test_a_handled_exception_and_a_status_of_zero_end_nobody(python):
    program = """
        import os
        hvd.init()
        rank = hvd.rank()
        if os.fork() == 0:
            sys.exit(5)
        os.wait()
        hvd.allreduce_async(torch.ones(1 << 20), name="never waited for")
        try:
            sys.exit(4)
        except SystemExit:
            if rank == 1:
                hvd.shutdown()
        if rank == 0:
            time.sleep(3)
            print("went on")
        sys.exit(0)
    """
    ended = python("-W", "ignore::DeprecationWarning", *script(program)).with_status(0)
    assert (ended.output, ended.errors) == ("went on\n", "")


def test_a_rank_that_leaves_is_named_and_one_may_work_on_alone(python):
    program = """
        hvd.init()
        if hvd.rank() == 0:
            try:
                hvd.allreduce(torch.ones(1), name="loss")
            except hvd.HorovodInternalError as error:
                print(error)
            time.sleep(7)
    """
    ended = python(*script(program), HOROVOD_STALL_SHUTDOWN_TIME_SECONDS="6").with_status(0)
    assert "'allreduce.loss'" in ended.output and "rank 1" in ended.output


def test_should_stop_sees_one_ranks_end_time_and_keeps_the_programs_handler(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = """
        import os, pathlib, signal
        hvd.init()
        caught = []
        signal.signal(signal.SIGTERM, lambda *_: caught.append(1))
        signal.raise_signal(signal.SIGTERM)
        os.environ["SLURM_JOB_END_TIME"] = str(int(time.time()) + (1000 if hvd.rank() == 1 else -5))
        assert caught and not hvd.should_stop()
        assert hvd.should_stop(save_seconds=1000) and hvd.should_stop()
        signal.raise_signal(signal.SIGTERM)
        assert len(caught) == 2
        mine = pathlib.Path(f"mine{hvd.rank()}")
        mine.touch()
        os.environ["RINGFUSE_JOB_RECORD"] = str(mine)
        hvd.report_checkpoint(7)
        assert mine.read_text() == ""
    """
    python(*script(program)).with_status(0)


def test_the_watchdog_names_the_rank_and_the_gradient(python):
    program = """
        model = torch.nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), 1)
        hvd.init()
        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
        time.sleep(1000 * hvd.rank())
        model(torch.ones(2)).sum().backward()
    """
    ended = python(*script(program), HOROVOD_STALL_CHECK_TIME_SECONDS="3", HOROVOD_STALL_SHUTDOWN_TIME_SECONDS="6")
    ended.refused("rank 1", "never submitted", "optimizer0", "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", status=1)
    assert len(ended.said("warning")) == 1


def test_the_timeline_and_the_fusion_threshold(python, tmp_path):
    program = """
        hvd.init()
        hvd.broadcast(torch.ones(1), 0, name='say "<hi>"' + chr(92) + chr(9) + chr(233))
        model = torch.nn.Sequential(*(torch.nn.Linear(10, 10, bias=False) for _ in range(4)))
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 1), model.named_parameters())
        model(torch.ones(10)).sum().backward()
    """
    path, started = tmp_path / "trace.json", time.time()
    variables = {"HOROVOD_TIMELINE": str(path), "HOROVOD_TIMELINE_MARK_CYCLES": "1", "HOROVOD_FUSION_THRESHOLD": "800"}
    python(*script(program), **variables).with_status(0)
    events = json.loads(path.read_text())
    spans = [event for event in events if event["ph"] == "X"]
    assert (spans[0]["name"], spans[0]["args"]["activity"]) == ('broadcast.say "<hi>"\\\té', "BROADCAST")
    assert [(span["name"], span["args"]["bytes"]) for span in spans if "gradients" in span["name"]] == [
        ("optimizer0.gradients from 3.weight to 2.weight", 800),
        ("optimizer0.gradients from 1.weight to 0.weight", 800),
    ]
    assert [event["ts"] for event in events if event["name"] == "CYCLE_START"] == [span["ts"] for span in spans]
    (clock,) = (event["args"] for event in events if event["name"] == "clock")
    assert started < clock["start_time_since_epoch_in_micros"] / 1e6 < time.time()


def test_one_process_without_a_launcher_and_its_mistakes(python):
    program = """
        import os, pytest
        with pytest.raises(ValueError, match="Call hvd.init"):
            hvd.rank()
        os.environ["HOROVOD_FUSION_THRESHOLD"] = "64MB"
        with pytest.raises(ValueError, match="HOROVOD_FUSION_THRESHOLD is '64MB'. Set it to a number of bytes"):
            hvd.init()
        del os.environ["HOROVOD_FUSION_THRESHOLD"]
        hvd.init()
        weight = torch.nn.Parameter(torch.ones(1))
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 0.25))
        weight.sum().backward()
        optimizer.step()
        assert hvd.nccl_built() == 0 or hvd.nccl_built() > 20000
        print(hvd.size(), hvd.allreduce(weight).item())
        hvd.shutdown()
        with pytest.raises(ValueError, match="cannot start twice"):
            hvd.init()
    """
    assert python(*script(program), ranks=None).with_status(0).output == "1 0.75\n"


def test_torchrun_is_refused(python):
    ended = python(*script("hvd.init()"), ranks=None, TORCHELASTIC_RUN_ID="a", WORLD_SIZE="2", RANK="0")
    assert "torchrun started 2 processes" in ended.with_status(1).errors


def test_the_package_runs_the_command(python):
    assert python("-m", "ringfuse", "--version", ranks=None).with_status(0).output.startswith("ringfuse ")
    python("-m", "ringfuse", "train", "--no-such-flag", ranks=None).refused("--no-such-flag")


def test_the_example_learns(python):
    ended = python(Path(__file__).parents[2] / "examples/train_torch.py").with_status(0)
    assert "on 2 ranks" in ended.output and float(ended.output.split()[-1]) > 0.95


def test_shutdown_while_another_thread_waits(python):
    program = """
        import threading
        hvd.init()
        handle = hvd.allgather_async(torch.ones(1), name=f"only rank {hvd.rank()}'s")
        def wait():
            try:
                hvd.synchronize(handle)
            except hvd.HorovodInternalError:
                print("released")
        thread = threading.Thread(target=wait)
        thread.start()
        time.sleep(0.5)
        hvd.shutdown()
        thread.join()
    """
    poison_freed_memory = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    assert python(*script(program), **poison_freed_memory).with_status(0).output.count("released") == 2

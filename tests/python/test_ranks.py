"""Runs the tests in ranks/ on every rank of one job, so that PyTorch is imported only once."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("ranks", [2, 3])
def test_on_every_rank(python, ranks):
    folder = Path(__file__).parent / "ranks"
    arguments = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", "--confcutdir", folder, folder]
    if ranks == 3:  # Compiling is slow, and the same on any number of ranks.
        arguments += ["--ignore", folder / "test_compile.py"]
    ended = python(*arguments, ranks=ranks, HOROVOD_STALL_SHUTDOWN_TIME_SECONDS="300").with_status(0)
    assert ended.output.count(" passed") == ranks


def test_the_gpu_checks_script_on_the_cpu(python):
    assert python(Path(__file__).parent / "on_device.py", "cpu").with_status(0).output.count("passed on cpu") == 2

"""These tests run on PyTorch's Python. RINGFUSE_TEST_DEVICE=cuda takes them from the CPU to a GPU or the emulator."""

import os
import subprocess
import zlib

import pytest
import torch
from cases import Case
from command import BIN

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def runner():
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    with subprocess.Popen([BIN / "run_ops"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        yield process
    assert process.returncode == 0


@pytest.fixture
def cases(runner, request):
    """cases(count) gives that many empty cases, whose seeds follow from the test's name."""
    first = zlib.crc32(request.node.name.encode()) + int(os.environ.get("RINGFUSE_TEST_SEED", 0))
    return lambda count: (Case(runner, first + index) for index in range(count))

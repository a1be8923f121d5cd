import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import BIN, started

PYTHON = os.environ.get("RINGFUSE_TEST_TORCH", sys.executable)
HERE = Path(__file__).resolve().parent
collect_ignore = ["distributed_ranks", "keras_ranks", "ranks", "recording_ranks"]


@pytest.fixture(scope="session")
def python():
    """Runs PyTorch's Python on the package in this tree, and on the build's engine."""
    if subprocess.run([PYTHON, "-c", "import cloudpickle, pytest, torch"], capture_output=True).returncode:
        if "RINGFUSE_TEST_TORCH" in os.environ:
            pytest.exit(f"{PYTHON} lacks torch, cloudpickle or pytest", 1)
        pytest.exit("These tests need PyTorch. Name a Python that has it in RINGFUSE_TEST_TORCH", 77)

    def run(*arguments, ranks=2, **variables):
        package = {"PYTHONPATH": str(HERE.parents[1] / "python"), "RINGFUSE_PREFIX": str(BIN.parent)}
        with started(["-B", *arguments], ranks, program=PYTHON, **package, **variables) as job:
            return job.finish()

    return run

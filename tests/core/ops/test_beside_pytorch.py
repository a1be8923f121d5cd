"""Runs the tests in pytorch/ on PyTorch's Python, on the CPU and on the emulated GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import BIN

PYTHON = os.environ.get("RINGFUSE_TEST_TORCH", sys.executable)


def run_tests(**variables):
    if subprocess.run([PYTHON, "-c", "import pytest, torch"], capture_output=True).returncode:
        status = 1 if "RINGFUSE_TEST_TORCH" in os.environ else 77
        pytest.exit(f"These tests need PyTorch, which {PYTHON} lacks. Name another in RINGFUSE_TEST_TORCH", status)
    command = [PYTHON, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent / "pytorch"]
    assert subprocess.run(command, env=os.environ | variables).returncode == 0


def test_on_the_cpu():
    run_tests()


def test_on_the_emulator():
    run_tests(RINGFUSE_TEST_DEVICE="cuda", RINGFUSE_MODULE_PATH=str(BIN.parent / "emulated"), RINGFUSE_NO_GPU_CACHE="1")

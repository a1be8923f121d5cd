"""Runs the Python that has PyTorch, which may not be the one that runs the tests."""

import os
import subprocess
import sys

import pytest

PYTHON = os.environ.get("RINGFUSE_TEST_TORCH", sys.executable)


def run_with_pytorch(*arguments, **variables):
    """Without PyTorch it skips the file's tests, unless RINGFUSE_TEST_TORCH promised it."""
    probe = "import importlib.util as u, sys; sys.exit(not (u.find_spec('torch') and u.find_spec('pytest')))"
    if subprocess.run([PYTHON, "-c", probe]).returncode:
        status = 1 if "RINGFUSE_TEST_TORCH" in os.environ else 77
        pytest.exit(f"These tests need PyTorch, which {PYTHON} lacks. Name another in RINGFUSE_TEST_TORCH", status)
    assert subprocess.run([PYTHON, "-B", *arguments], env=os.environ | variables).returncode == 0

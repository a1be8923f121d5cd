"""Runs the tests in pytorch/ on PyTorch's Python, on the CPU and on the emulated GPU."""

from pathlib import Path

from command import BIN
from pytorch_python import run_with_pytorch


def run_tests(**variables):
    run_with_pytorch("-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent / "pytorch", **variables)


def test_on_the_cpu():
    run_tests()


def test_on_the_emulator():
    run_tests(RINGFUSE_TEST_DEVICE="cuda", RINGFUSE_MODULE_PATH=str(BIN.parent / "emulated"), RINGFUSE_NO_GPU_CACHE="1")

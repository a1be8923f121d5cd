"""Drives cluster/testbed.sh, whose hosts are network namespaces on this machine."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import command
import pytest
from command import BIN

CLUSTER = Path(__file__).resolve().parents[2] / "cluster"
MPIRUN = Path(shutil.which(command.MPIRUN))
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name == "SLURM_MPI_TYPE" or not name.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "RINGFUSE_"))
} | {
    "ASAN_OPTIONS": "detect_leaks=0",  # MPI leaks.
    "OMP_NUM_THREADS": "1",
    "PATH": f"{BIN}:{MPIRUN.parent}:{os.environ['PATH']}",
}


def bed_verb(*words, cwd=None, **variables):
    """Runs a subcommand of testbed.sh, and returns the completed process."""
    return subprocess.run(
        [CLUSTER / "testbed.sh", *words],
        cwd=cwd,
        env=ENVIRONMENT | variables,
        stdin=subprocess.DEVNULL,
        timeout=2 * command.PATIENCE,  # One command may wait for several jobs.
        capture_output=True,
        text=True,
    )


def change(*words):
    """Runs a subcommand that must succeed."""
    ended = bed_verb(*words)
    if ended.returncode == 77:
        pytest.skip(ended.stderr.strip())
    assert ended.returncode == 0, ended.stderr


@contextmanager
def bed_of(hosts, folder):
    """Yields a test bed with this many hosts besides tb0. Skips the test where namespaces are not allowed."""
    bed = folder / "the bed"
    try:
        change("up", bed, str(hosts))
        yield bed
    finally:
        bed_verb("down", bed)
    assert not bed.exists()

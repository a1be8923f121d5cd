"""The `ringfuse` entry point of an installation that has only the engine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import BIN, ENVIRONMENT


@pytest.fixture
def entry_point(tmp_path):
    """Runs it with these folders on the PATH, behind that of a script like pip's."""
    (tmp_path / "lib").symlink_to(BIN.parent / "lib")
    script = tmp_path / "environment/ringfuse"
    script.parent.mkdir()
    script.write_text(f"#!{sys.executable} -B\nfrom ringfuse.__main__ import main\nmain()\n")
    script.chmod(0o755)
    package = {"PYTHONPATH": str(Path(__file__).resolve().parents[2] / "python"), "RINGFUSE_PREFIX": str(tmp_path)}

    def run(*arguments, folders=()):
        path = os.pathsep.join(map(str, [script.parent, *folders]))
        variables = os.environ | ENVIRONMENT | package | {"PATH": path}
        return subprocess.run([script, *arguments], env=variables, capture_output=True, text=True)

    return run


def test_it_says_how_to_get_the_command(entry_point):
    ended = entry_point("train", "--model", "mlp")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "only the engine" in ended.stderr and "-C cmake.define.RINGFUSE_ENGINE_ONLY=OFF" in ended.stderr


def test_its_version_names_what_the_command_does(entry_point):
    version, _, _, mpi = subprocess.check_output([BIN / "ringfuse", "--version"], text=True).splitlines()
    modules = [name for name in ("cuda", "nccl") if (BIN.parent / f"lib/ringfuse/ringfuse-{name}.so").exists()]
    assert entry_point("--version").stdout.splitlines() == [
        version,
        "Engine only; the command is not installed",
        f"GPU modules: {', '.join(modules) or 'none'}",
        mpi,
    ]


def test_it_runs_a_command_that_it_hides_on_the_path(entry_point):
    expected = subprocess.check_output([BIN / "ringfuse", "train", "--help"], text=True)
    assert entry_point("train", "--help", folders=["/no/such/folder", BIN]).stdout == expected
    assert f"the command is {BIN / 'ringfuse'}\n" in entry_point("--version", folders=[BIN]).stdout

"""Runs ringfuse on the files of a test, in a folder of the test's own."""

import json
import os
import resource
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from command import BIN, ENVIRONMENT, MPIRUN, PATIENCE


@dataclass
class Split:
    """The samples of one split, ordered by step and then by rank."""

    inputs: np.ndarray
    labels: np.ndarray
    skipped: list
    fingerprint: str
    names: list
    missing: list

    @property
    def pixels(self):
        return np.rint(self.inputs * 255).astype(int)

    def holds(self, images, labels):
        """Exactly these bytes, divided by 255 in fp32."""
        expected = images.reshape(*images.shape[:3], -1).astype(np.float32) / np.float32(255)
        np.testing.assert_array_equal(self.inputs, expected)
        np.testing.assert_array_equal(self.labels, labels)
        return True


@dataclass
class Found:
    format: str
    classes: int
    class_names: list
    notes: list
    warnings: list
    training: Split
    held_out: Split
    metadata: dict

    def as_weights(self, path="weights.json"):
        """The flag that gives a later command this specification."""
        Path(path).write_text(json.dumps(self.metadata))
        return f"--init {path}"


def load_split(folder, name, ranks):
    if ranks[0][name] is None:
        return None

    def joined(kind, shape):
        steps = []
        for rank, found in enumerate(ranks):
            values = np.fromfile(folder / f"{rank}-{name}.{kind}", np.float32).reshape(-1, *found[name][shape])
            steps.append(np.split(values, np.cumsum(found[name]["sizes"])[:-1]))
        return np.concatenate([share for step in zip(*steps, strict=True) for share in step])

    skipped = [reason for found in ranks for reason in found[name]["skipped"]]
    first = ranks[0][name]
    labels = joined("labels", "label_shape").astype(np.float32 if first["has_targets"] else int)
    return Split(
        joined("inputs", "input_shape"), labels, skipped, first["fingerprint"], first["names"], first["missing"]
    )


def cap_memory():
    """The sanitizers reserve terabytes."""
    if not os.environ.get("RINGFUSE_TEST_SANITIZE"):
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))


class Ringfuse:
    def run(self, program, arguments, ranks=None, **settings):
        launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
        return subprocess.run(
            [*launcher, BIN / program, *arguments],
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE,
            **settings,
        )

    def _read(self, folder, data, flags, job="train", epochs=1, **settings):
        needed = ["--out", "unused"] + (["--init", "unused"] if job != "train" and "--init" not in flags else [])
        arguments = [folder, str(epochs), job, "--model", "mlp", "--data", data, *needed, *shlex.split(flags)]
        return self.run("read_samples", arguments, **settings)

    def read(self, data=".", flags="", ranks=None, **settings):
        """What a model is given: in the stored order, or with ranks in that of training."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            ended = self._read(folder, data, flags, ranks=ranks, **settings)
            assert ended.returncode == 0, ended.stderr
            found = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks or 1)]
            return Found(**found[0] | {split: load_split(folder, split, found) for split in ("training", "held_out")})

    def refuses(self, *pieces, data=".", flags="", **settings):
        """As bad input, with these pieces in one line, and within 256 MiB."""
        with tempfile.TemporaryDirectory() as folder:
            ended = self._read(folder, data, flags, **{"preexec_fn": cap_memory} | settings)
        assert ended.returncode == 2, ended.stderr
        assert "\n" not in ended.stderr
        for piece in pieces:
            assert piece in ended.stderr

    def job(self, command, ranks=None, status=0):
        ended = self.run("ringfuse", [*shlex.split(command), "--device", "cpu"], ranks)
        assert ended.returncode == status, ended.stderr
        return ended


@pytest.fixture
def ringfuse(tmp_path, monkeypatch):
    folder = tmp_path / "données de test"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return Ringfuse()

"""Runs the built command as a user would, with its traffic on loopback and shared memory."""

import json
import os
import shlex
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BIN = Path(os.environ.get("RINGFUSE_TEST_BIN", Path(__file__).parents[2] / "build/bin")).resolve()
MPIRUN = os.environ.get("RINGFUSE_TEST_MPIRUN", "mpirun")
ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_leaks=0",  # MPI leaks.
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
PATIENCE = 600  # In seconds. It only keeps a hang from lasting for ever.


@dataclass
class Ended:
    """The exit status and output of a command."""

    status: int
    output: str
    errors: str

    def said(self, kind):
        """The lines that ringfuse itself printed as an error or a warning."""
        return [line for line in self.errors.splitlines() if line.startswith(f"ringfuse: {kind}: ")]

    def with_status(self, status):
        assert self.status == status, self.output + self.errors
        return self

    def refused(self, *pieces, status=2):
        """Asserts the status, and exactly one error line, which contains all the pieces."""
        (line,) = self.with_status(status).said("error")
        for piece in pieces:
            assert piece in line
        return self


class Running:
    def __init__(self, process, output, errors):
        self.process, self._output, self._errors = process, output, errors

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None, self.finish()
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def finish(self):
        status = self.process.wait(PATIENCE)
        return Ended(status, *(path.read_text(errors="replace") for path in (self._output, self._errors)))


@contextmanager
def started(arguments, ranks=None, through=(), program=BIN / "ringfuse", **variables):
    """Starts the program, under mpirun if `ranks` is given. `through` is a wrapper command around each rank."""
    words = shlex.split(arguments) if isinstance(arguments, str) else arguments
    command = [*([MPIRUN, "-n", str(ranks)] if ranks else []), *through, program, *words]
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, name) for name in ("output", "errors")]
        # Open MPI's jobs race for one session folder when they start or end together.
        environment = os.environ | ENVIRONMENT | {"OMPI_MCA_orte_tmpdir_base": folder} | variables
        with open(logs[0], "w") as output, open(logs[1], "w") as errors:
            process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        try:
            yield Running(process, *logs)
        finally:
            process.terminate()
            process.wait(PATIENCE)


def run(*arguments, **settings):
    with started(*arguments, **settings) as job:
        return job.finish()


def read_json(path):
    return json.loads(Path(path).read_text())


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_header(path):
    contents = Path(path).read_bytes()
    (size,) = struct.unpack_from("<Q", contents)
    return json.loads(contents[8 : 8 + size]), contents[8 + size :]


def read_metadata(path):
    return read_header(path)[0]["__metadata__"]


def write_tensors(path, tensors, metadata=None):
    header, values = {"__metadata__": metadata or {}}, b""
    for name, tensor in tensors.items():
        kind = "I64" if tensor.dtype == np.int64 else "F32"
        header[name] = {
            "dtype": kind,
            "shape": tensor.shape,
            "data_offsets": [len(values), len(values) + tensor.nbytes],
        }
        values += tensor.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + values)


def read_tensors(path):
    entries, values = read_header(path)
    entries.pop("__metadata__", None)
    types = {"F32": "<f4", "I32": "<i4", "I64": "<i8"}
    return {
        name: np.frombuffer(values[slice(*entry["data_offsets"])], types[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in entries.items()
    }

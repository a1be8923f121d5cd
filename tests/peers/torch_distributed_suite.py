"""Runs PyTorch's own torch/testing/_internal/distributed/distributed_test.py on Gloo and on ringfuse, and compares.

    python tests/peers/torch_distributed_suite.py [--ranks 4] [--only PATTERN]

The suite needs the package expecttest. It forks its ranks, which MPI cannot, so this runs its tests in one job under
mpirun. It picks its tests by the back end's name; ringfuse gets those of "gloo", and then those that only "mpi" has.
"""

import argparse
import collections
import faulthandler
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
import unittest
from datetime import timedelta
from pathlib import Path


class Posing(str):
    """A back end's name that also equals another's, so that the suite takes that one's branches."""

    other = None
    __hash__ = str.__hash__

    def __eq__(self, name):
        return name in (str(self), self.other)

    def __ne__(self, name):
        return not self == name


def verdict_of(test, name):
    if getattr(getattr(test, name), "__unittest_skip__", False):
        return "skipped"
    importlib.import_module("torch.testing._internal.common_utils").set_rng_seed(1234)
    try:
        getattr(test, name)()
    except (unittest.SkipTest, SystemExit):
        return "skipped"
    except Exception:  # noqa: BLE001
        return "failed: " + traceback.format_exc()
    return "passed"


def run_on_rank(backend, posing_as, folder, pattern):
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    os.environ.update(BACKEND=posing_as, WORLD_SIZE=str(size), TEMP_DIR=str(folder))
    dist = importlib.import_module("torch.distributed")
    if backend == "ringfuse":
        importlib.import_module("ringfuse.torch")
    suite = importlib.import_module("torch.testing._internal.distributed.distributed_test")
    os.environ["BACKEND"], suite.BACKEND = backend, Posing(backend)
    suite.BACKEND.other = posing_as
    for backends in (suite.PROFILING_SUPPORTED_BACKENDS, suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS):
        backends.append(backend)

    class Tests(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        world_size = size

    done = set(json.loads((folder / "done.json").read_text()))
    names = [name for name in dir(Tests) if name.startswith("test_") and re.search(pattern, name) and name not in done]

    def barrier_for(name):
        """The suite's own barrier counts processes by their files, and polls ten times a second."""
        group = dist.ProcessGroupGloo(dist.FileStore(str(folder / name), size), rank, size, timedelta(seconds=25))
        return lambda **_: group.barrier().wait()

    for name in names:
        with open(folder / f"rank{rank}.jsonl", "a", buffering=1) as log:
            print(json.dumps([name, "failed: it hung, or ended its process"]), file=log)
            faulthandler.dump_traceback_later(60, exit=True)
            test = Tests()
            test.rank, test.file_name = rank, str(folder / f"{name}.store")
            place = {"init_method": test.init_method, "rank": rank, "world_size": size}
            dist.init_process_group(backend, timeout=timedelta(seconds=60), **place)
            suite.Barrier.sync, at_end = barrier_for(f"{name}.within"), barrier_for(f"{name}.end")
            print(json.dumps([name, verdict_of(test, name)]), file=log)
            at_end()
            if dist.is_initialized():  # Some tests destroy the groups themselves.
                dist.destroy_process_group()


def run_suite(backend, posing_as, ranks, pattern, left_out=()):
    """Starts the job again after a test that ends it. A test passes if it does on all ranks."""
    verdicts = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("barrier", "test_dir", "init_dir"):
            (folder / part).mkdir()
        while True:
            (folder / "done.json").write_text(json.dumps([*verdicts, *left_out]))
            command = ["mpirun", "-n", str(ranks), sys.executable, __file__, "--job", backend, posing_as, name, pattern]
            job = subprocess.run(command, capture_output=True, text=True, check=False)
            before = len(verdicts)
            for log in folder.glob("rank*.jsonl"):
                for test, verdict in dict(map(json.loads, log.read_text().splitlines())).items():
                    verdicts[test] = min(verdicts.get(test, verdict), verdict)
            if job.returncode == 0:
                return verdicts
            if len(verdicts) == before:
                sys.exit(job.stderr)


def count(verdicts):
    return dict(collections.Counter(verdict.split(":")[0] for verdict in verdicts.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--only", default=".", metavar="PATTERN")
    parser.add_argument("--job", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        return run_on_rank(*args.job[:2], Path(args.job[2]), args.job[3])
    gloo = run_suite("gloo", "gloo", args.ranks, args.only)
    print("Gloo:", count(gloo), [test for test, verdict in gloo.items() if verdict.startswith("failed")], flush=True)
    ours = run_suite("ringfuse", "gloo", args.ranks, args.only)
    print("ringfuse, on Gloo's tests:", count(ours), flush=True)
    more = run_suite("ringfuse", "mpi", args.ranks, args.only, [test for test in ours if ours[test] != "skipped"])
    print("ringfuse, on those that only MPI has:", count(more))
    for test, verdict in sorted((ours | more).items()):
        if verdict.startswith("failed") or (verdict == "skipped" and gloo[test] == "passed"):
            print(f"\n{test} ({gloo[test].split(':')[0]} on Gloo) {verdict}")


if __name__ == "__main__":
    main()

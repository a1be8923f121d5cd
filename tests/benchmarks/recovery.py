#!/usr/bin/env python3
"""Measures what failures cost a job of two ranks on simulated hosts. Run it as root, on an idle machine.

throughput  a rank is killed at a random time in each minute; against the unbroken run, and compares their weights
faults      the time from a fault until the job is back at that step: train, hvd.elastic, and DDP under torchrun
"""

import argparse
import contextlib
import json
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gpu_ledger import BUILD

ROOT = Path(__file__).resolve().parents[2]
RINGFUSE = str(BUILD / "bin/ringfuse")
SCRIPT = str(Path(__file__).with_name("recovery_job.py").resolve())
PATIENCE = 120  # In seconds.
HOSTS = ["tb1", "tb2", "tb3", "tb4"]
TRAIN = [RINGFUSE, *"train --model cnn --data synthetic --device cpu --threads 1 --global-batch 64".split()]
TRAIN += "--lr 0.01 --eval-every 0 --out .".split()
VARIABLES = {
    "GLOO_SOCKET_IFNAME": "eth0",
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT / "python"),
    "RINGFUSE_PREFIX": str(BUILD),
    # With the agents' store, a restarted job may read the addresses of the start before.
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}


class Bed:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._script = str(ROOT / "cluster/testbed.sh")

    def call(self, verb: str, *words: str) -> str:
        return subprocess.check_output([self._script, verb, str(self.folder / "bed"), *words], text=True)

    def start(self, host: str, *command: str) -> subprocess.Popen[bytes]:
        with open(self.folder / f"{host}.log", "ab") as log:
            words = [self._script, "on", str(self.folder / "bed"), host, *command]
            return subprocess.Popen(words, cwd=self.folder / "out", env=os.environ | VARIABLES, stdout=log, stderr=log)

    def ranks(self) -> dict[int, tuple[int, str]]:
        """The newest process of each rank, and its host."""
        hosts = {(self.folder / f"bed/{host}.holder").read_text().split()[1]: host for host in HOSTS}
        found: list[tuple[int, int, int, str]] = []
        for process in self.call("processes").split():
            with contextlib.suppress(OSError):
                variables = Path(f"/proc/{process}/environ").read_text(errors="replace")
                age = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[19])
                if rank := re.search(r"(?:^|\0)(?:OMPI_COMM_WORLD_RANK|RANK)=(\d+)", variables):
                    found.append((age, int(rank[1]), int(process), hosts[os.readlink(f"/proc/{process}/ns/net")]))
        return {rank: (process, host) for _, rank, process, host in sorted(found)}

    def step(self) -> int:
        with contextlib.suppress(OSError), open(self.folder / "out/metrics.jsonl", "rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
            return int([0, *re.findall(rb'"step":(\d+),', log.read())][-1])
        return 0

    def reaches_step(self, step: int) -> bool:
        deadline = time.monotonic() + PATIENCE
        while self.step() < step:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True


@contextlib.contextmanager
def new_bed() -> Iterator[Bed]:
    with tempfile.TemporaryDirectory() as folder:
        bed = Bed(Path(folder))
        (bed.folder / "out").mkdir()
        bed.call("up", str(len(HOSTS)))
        try:
            yield bed
        finally:
            bed.call("down")


class Job:
    """A run with default settings. The machine's speed drifts, so two of them take turns, as by Ctrl-Z and fg."""

    def __init__(self, bed: Bed, steps: int) -> None:
        self.bed, self.seconds = bed, 0.0
        self._command = [RINGFUSE, "run", "-np", "2", "-H", ",".join(HOSTS), *TRAIN, "--steps", str(steps)]
        self._process: subprocess.Popen[bytes] | None = None

    def take_turn(self, seconds: float, kills: bool = False) -> bool:
        """Returns whether the job has steps left."""
        start = time.monotonic()
        job = self._process = self._process or self.bed.start("tb0", *self._command)
        job.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(random.uniform(1, seconds - 2))
        if kills and (ranks := list(self.bed.ranks().values())):
            os.kill(random.choice(ranks)[0], signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(start + seconds - time.monotonic())
        job.send_signal(signal.SIGTSTP)
        self.seconds += time.monotonic() - start
        if job.returncode:
            raise SystemExit((self.bed.folder / "tb0.log").read_text()[-3000:])
        return job.returncode is None

    def result(self, name: str) -> bytes:
        return (self.bed.folder / "out" / name).read_bytes()


def compare_throughput(minutes: int) -> None:
    with new_bed() as bed:
        trial = Job(bed, 2000)
        trial.take_turn(600)
    steps = round(1.25 * 2000 * 60 * minutes / trial.seconds)  # A long run is faster, and must not end early.
    with new_bed() as first, new_bed() as second:
        unbroken, broken = Job(first, steps), Job(second, steps)
        is_running = True
        while is_running:
            fatal_turn = random.randrange(6)
            for turn in range(6):
                is_running = unbroken.take_turn(10) | broken.take_turn(10, kills=turn == fatal_turn)
        summary = json.loads(broken.result("summary.json"))
        print(*re.findall("^ringfuse run: .*", (second.folder / "tb0.log").read_text(), re.MULTILINE), sep="\n")
        print(f"{steps} steps: {unbroken.seconds:.1f} s, and {broken.seconds:.1f} s with {summary['restarts']} kills")
        bits = "the same" if broken.result("model.safetensors") == unbroken.result("model.safetensors") else "OTHER"
        print(f"{unbroken.seconds / broken.seconds:.1%} of the throughput, and {bits} bits")


def start_torchrun(bed: Bed, host: str, python: str) -> None:
    flags = "--nnodes 2 --max-restarts 100 --rdzv-backend c10d --rdzv-endpoint tb0:29400 --rdzv-conf is_host=0"
    bed.start(host, python, "-m", "torch.distributed.run", *flags.split(), "--local-addr", host, SCRIPT, "ddp")


def start_contender(bed: Bed, name: str, python: str) -> None:
    supervisor = [RINGFUSE, "run", "-np", "2", "-H", ",".join(HOSTS)]
    if name == "train":
        bed.start("tb0", *supervisor, *TRAIN, *"--steps 99999999 --log-every 1 --checkpoint-minutes 0.0167".split())
    elif name == "elastic":
        bed.start("tb0", *supervisor, python, SCRIPT, "elastic")
    else:
        # The rendezvous is on a host that does not fail, as `ringfuse run` is.
        store = "import time, torch; s = torch.distributed.TCPStore('tb0', 29400, is_master=True); time.sleep(9999)"
        bed.start("tb0", python, "-c", store)
        for host in HOSTS[:2]:
            start_torchrun(bed, host, python)


def time_faults(name: str, fault: str, python: str) -> str:
    times = []
    with new_bed() as bed:
        start_contender(bed, name, python)
        if not bed.reaches_step(1):
            raise SystemExit("\n".join(path.read_text()[-1000:] for path in bed.folder.glob("*.log")))
        for turn in range(4 if fault == "kill" else 2):
            time.sleep(random.uniform(3, 4))
            process, host = bed.ranks()[1 - turn % 2]
            if fault in ("cut", "link"):
                bed.call("cut", *([host] if fault == "cut" else [host for _, host in bed.ranks().values()]))
                if name == "torchrun":  # A spare that waited all along would make its agents restart without end.
                    start_torchrun(bed, HOSTS[2 + turn], python)
            else:
                os.kill(process, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            start = time.monotonic()
            time.sleep(0.05)
            if not bed.reaches_step(bed.step() + 2):  # The log may be a step behind.
                return f"no recovery from fault {turn + 1} within {PATIENCE} s"
            times.append(time.monotonic() - start)
    return f"{statistics.median(times):.1f} s ({min(times):.1f}-{max(times):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["throughput", "faults"])
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--python", default="python", help="one with PyTorch and cloudpickle")
    parser.add_argument("--contenders", default="train,elastic,torchrun")
    parser.add_argument("--faults", default="kill,freeze,cut,link")
    given = parser.parse_args()
    random.seed(0)
    if given.what == "throughput":
        return compare_throughput(given.minutes)
    for fault in given.faults.split(","):
        for name in given.contenders.split(","):
            print(f"{fault:7}{name:9}{time_faults(name, fault, given.python)}", flush=True)
    return None


if __name__ == "__main__":
    main()

"""A real SLURM on the hosts of cluster/testbed.sh, and the jobs on it."""

import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from bed import bed_verb

PATIENCE = 1200  # In seconds. It only ends a hang, and dozens of jobs share the machine.


@dataclass(frozen=True)
class JobStatus:
    state: str
    restarts: int
    status: int


class Slurm:
    """Submits and tracks jobs. One thread polls for all, since a command on the bed costs more than most jobs."""

    def __init__(self, bed):
        self.bed = bed
        self.statuses = {}
        self.is_closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()

    def close(self):
        self.is_closed.set()
        self._watcher.join()

    def run(self, *command, **settings):
        ended = bed_verb("on", self.bed, "tb0", *command, **settings)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def new_folder(self):
        return Path(tempfile.mkdtemp(prefix="job-", dir=self.bed.parent))

    def submit(self, *arguments, folder=None, **variables):
        """Runs sbatch, by default from a new folder."""
        folder = folder or self.new_folder()
        # Dozens of jobs share the machine, and must not be taken for lost.
        variables["RINGFUSE_RUN_FLAGS"] = f"--heartbeat-timeout 600 {variables.get('RINGFUSE_RUN_FLAGS', '')}"
        return Job(self, self.run("sbatch", "--parsable", *arguments, cwd=folder, **variables).strip(), folder)

    def _watch(self):
        released = set()
        squeue = "squeue --noheader --states=all --array --Format=JobArrayID,State,RestartCnt,exit_code".split()
        while not self.is_closed.wait(0.5):
            for line in bed_verb("on", self.bed, "tb0", *squeue).stdout.splitlines():
                job, state, restarts, wait_status = line.split()
                self.statuses[job] = JobStatus(state, int(restarts), int(wait_status) >> 8)
                # SLURM holds a requeued job until its old credentials expire, but a second is enough.
                if state == "PENDING" and restarts != "0" and (job, restarts) not in released:
                    released.add((job, restarts))
                    bed_verb("on", self.bed, "tb0", "scontrol", "update", f"JobId={job}", "StartTime=now+1")


@dataclass
class Job:
    slurm: Slurm
    id: str
    folder: Path

    @property
    def log(self):
        path = self.folder / f"slurm-{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def lines(self, start):
        return [line for line in self.log.splitlines() if line.startswith(start)]

    def has_ended(self):
        found = self.slurm.statuses.get(self.id)
        return found is not None and found.state not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (self.has_ended() or condition()):
            assert time.monotonic() < deadline, f"{self.slurm.statuses.get(self.id)}\n{self.log}"
            assert not self.slurm.is_closed.wait(0.1), "the tests were interrupted"
        assert condition(), self.log

    def ends(self, state="COMPLETED", restarts=0, status=0):
        """Waits for the job, and asserts how it ended. A status of None matches any."""
        self.wait_until(self.has_ended)
        found = self.slurm.statuses[self.id]
        assert found == JobStatus(state, restarts, found.status if status is None else status), f"{found}\n{self.log}"
        return self

"""Usage: run_until_stopped.py WAY [START_METHOD]

A job that takes batches until it is told to stop. WAY is how it learns that: should_stop, SIGUSR1, SIGTERM or plain.
"""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


class Slow:
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, _: int) -> float:
        time.sleep(0.1)
        return 1.0


def main(way: str, start_method: str = "") -> None:
    if way == "plain":
        Path(f"importing-{os.getpid()}").touch()
        while not Path("go").exists():
            time.sleep(0.1)
    import torch

    import ringfuse.torch as hvd

    hvd.init()
    caught = []
    if way.startswith("SIG"):
        signal.signal(signal.Signals[way], lambda *_: caught.append(1))
    workers = {"num_workers": 1, "multiprocessing_context": start_method} if start_method else {}
    batches = iter(torch.utils.data.DataLoader(Slow(), **workers))
    for step in itertools.count():
        next(batches)
        if hvd.should_stop() if way == "should_stop" else hvd.allreduce(torch.tensor(len(caught)), op=hvd.Max):
            break
        if step == 1:
            processes = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
            Path(f"new-{hvd.rank()}").write_text(" ".join(map(str, processes)))
            Path(f"new-{hvd.rank()}").rename(f"up-{hvd.rank()}")
    if hvd.rank() == 0:
        # It needs the workers, and a program of its own.
        for _ in range(5):
            next(batches)
        subprocess.run(["sleep", "1"], check=True)
        Path("saved").touch()
    if way != "should_stop":
        hvd.barrier()
    sys.exit(75)


if __name__ == "__main__":
    main(*sys.argv[1:])

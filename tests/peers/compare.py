#!/usr/bin/env python3
"""Measures ringfuse beside tuned Horovod and PyTorch DDP, on two CPU ranks of one thread. Run it on an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
RANKS = 2
BATCH_AND_STEPS = {"mlp": (128, 150), "cnn": (64, 100), "resnet20": (64, 20), "gpt-tiny": (16, 20), "lstm": (32, 20)}
PEER_TUNING = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_MMAP_MAX_": "0",  # These two keep freed memory, which saves page faults in each step.
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "HOROVOD_FUSION_THRESHOLD": "1048576",
    "HOROVOD_CYCLE_TIME": "5",
    "PYTHONWARNINGS": "ignore",
    "GLOO_SOCKET_IFNAME": "lo",
    "UCX_TLS": "self,sm",
    "FI_TCP_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
}
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


class Result(NamedTuple):
    samples_per_s: float
    peak_rss_mib: float
    first_step_s: float


def start(command, env):
    return subprocess.Popen(list(map(str, command)), env=os.environ | env, stdout=subprocess.PIPE, text=True)


def output_of(job):
    output, _ = job.communicate()
    if job.returncode:
        raise SystemExit(f"{' '.join(job.args)} ended with status {job.returncode}")
    return output


def reports_of_peer(home, peer, script, scratch, environment="torch", **variables):
    """Runs a peer's ranks, and returns the lines of JSON that they print. Horovod has its own Python environment."""
    python = home / environment / "bin/python"
    if peer == "ringfuse":
        untuned = {name: value for name, value in PEER_TUNING.items() if not name.startswith("HOROVOD")}
        jobs = [start(["mpirun", "-np", RANKS, python, *script], untuned | OPEN_MPI | variables)]
    elif peer == "horovod":
        mpirun = [home / "horovod/bin/mpirun", *"-launcher fork -hosts 127.0.0.1 -iface lo -bind-to core -n".split()]
        jobs = [start([*mpirun, RANKS, home / "horovod/bin/python", *script], PEER_TUNING | variables)]
    else:
        env = PEER_TUNING | {"WORLD_SIZE": str(RANKS), "STORE_FILE": str(scratch / "store")}
        command = [python, *script]
        jobs = [start(["taskset", "-c", rank, *command], env | {"RANK": str(rank)}) for rank in range(RANKS)]
    return [json.loads(line) for job in jobs for line in output_of(job).splitlines() if line.startswith("{")]


def run_peer(home, peer, model, scratch):
    batch, steps = BATCH_AND_STEPS[model]
    launched_at = time.time()
    ranks = reports_of_peer(home, peer, [HERE / "peer_rank.py", peer, model, batch, steps], scratch)
    worst = {field: max(rank[field] for rank in ranks) for field in ranks[0]}
    return Result(RANKS * batch / worst["step_s"], worst["peak_rss_mib"], worst["first_step_at"] - launched_at)


def run_ringfuse(command, amp, model, scratch):
    batch, steps = BATCH_AND_STEPS[model]
    flags = (
        f"--model {model} --data synthetic --device cpu --threads 1 --amp {amp} --batch-size {batch} --steps {steps}"
    )
    launched_at = time.time()
    job = start(["mpirun", "-np", RANKS, command, "train", *flags.split(), "--out", scratch], OPEN_MPI)
    any(line.startswith("step") for line in job.stdout)
    first_step_s = time.time() - launched_at
    output_of(job)
    summary = json.loads((scratch / "summary.json").read_text())
    return Result(summary["samples_per_s"], summary["peak_rss_mib"], first_step_s)


def compare(args, model):
    """The runs are interleaved, and each round's speeds are divided by that of the round's faster peer."""
    results = {name: [] for name in ("horovod", "ddp", "fp32", "fp16", "bf16")}
    for _ in range(args.rounds):
        for name, runs in results.items():
            run, where = (run_peer, args.home) if name in ("horovod", "ddp") else (run_ringfuse, args.ringfuse)
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(run(where, name, model, Path(scratch)))
    best = [max(peers).samples_per_s for peers in zip(results["horovod"], results["ddp"], strict=True)]
    for name, runs in results.items():
        ratios = [run.samples_per_s / peer for run, peer in zip(runs, best, strict=True)]
        speed, memory, first_step = (statistics.median(values) for values in zip(*runs, strict=True))
        spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"{model:9} {name:8}{speed:7.0f} samples/s  {spread}  {memory:4.0f} MiB  first step {first_step:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--models", nargs="+", choices=BATCH_AND_STEPS, default=list(BATCH_AND_STEPS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ringfuse", type=Path, default=HERE.parent.parent / "build/bin/ringfuse")
    args = parser.parse_args()
    for model in args.models:
        compare(args, model)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures ringfuse beside the fastest of Horovod, DDP and compiled DDP, on two CPU ranks of one thread.

fp32 is compared with the fastest peer in fp32, and mixed precision with the fastest in any type. Run it on an idle
machine.
"""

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
BATCH_AND_STEPS = {
    "mlp": (128, 150),
    "cnn": (64, 100),
    "resnet20": (64, 20),
    "gpt-tiny": (16, 20),
    "lstm": (32, 20),
    "resnet50": (8, 6),
    "gpt2": (1, 5),
    "llama": (16, 20),
    "vit": (64, 20),
    "unet": (8, 20),
}
DDP_ONLY = ("llama", "vit", "unet")
HELD_TO_AVX2 = {
    "RINGFUSE_SIMD": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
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
    flops_per_s: float = 0


class Contender(NamedTuple):
    name: str
    amp: str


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
    script = [HERE / "peer_rank.py", peer.name, model, batch, steps, "--amp", peer.amp]
    ranks = reports_of_peer(home, peer.name, script, scratch)
    worst = {field: max(rank[field] for rank in ranks) for field in ranks[0]}
    return Result(RANKS * batch / worst["step_s"], worst["peak_rss_mib"], worst["first_step_at"] - launched_at)


def run_ringfuse(command, amp, model, scratch):
    batch, steps = BATCH_AND_STEPS[model]
    flags = f"--model {model} --data synthetic --device cpu --threads 1 --amp {amp} --batch-size {batch}"
    flags += f" --steps {steps} --no-checkpoints --eval-every 0"
    flags += " --lr 0.0001"  # A run that diverges would skip steps in fp16.
    launched_at = time.time()
    job = start(["mpirun", "-np", RANKS, command, "train", *flags.split(), "--out", scratch], OPEN_MPI)
    any(line.startswith("step") for line in job.stdout)
    first_step_s = time.time() - launched_at
    output_of(job)
    summary = json.loads((scratch / "summary.json").read_text())
    return Result(summary["samples_per_s"], summary["peak_rss_mib"], first_step_s, summary["flops_per_s"])


def run(args, contender, model):
    with tempfile.TemporaryDirectory() as scratch:
        if contender.name == "ringfuse":
            return run_ringfuse(args.bin / "ringfuse", contender.amp, model, Path(scratch))
        return run_peer(args.home, contender, model, Path(scratch))


def best_gemm_rates(args):
    """The FLOP/s of all ranks, by type. A 16-bit product can always run at the rate of fp32."""
    lines = output_of(start([args.bin / "gemm_rate", "quick", *["avx2"] * args.avx2], {})).splitlines()
    best = {line.split()[1]: float(line.split()[2]) for line in lines if line.startswith("best")}
    return {amp: RANKS * 1e9 * max(rate, best["fp32"]) for amp, rate in best.items()}


def compare(args, model, mixed):
    peers = [Contender(name, "fp32") for name in ("horovod", "ddp", "compiled")[model in DDP_ONLY :]]
    peers += [Contender(name, "bf16") for name in ("ddp", "compiled") if mixed == "bf16"]
    results = {each: [] for each in (*peers, Contender("ringfuse", "fp32"), Contender("ringfuse", mixed))}

    def fastest_peer(amp, turn):
        rivals = (results[peer] for peer in peers if amp != "fp32" or peer.amp == "fp32")
        return max(runs[turn].samples_per_s for runs in rivals if turn < len(runs))

    def is_beaten(peer, turn):
        """A peer drops out under half the fastest one's speed in the first round, or under 80% in both of two."""
        shares = [result.samples_per_s / fastest_peer(peer.amp, past) for past, result in enumerate(results[peer][:2])]
        return turn > 0 and max(shares) < (0.5 if len(shares) == 1 else 0.8)

    gemm_rates = []
    for turn in range(args.rounds):
        for each, runs in results.items():
            if each not in peers or not is_beaten(each, turn):
                runs.append(run(args, each, model))
        gemm_rates.append(best_gemm_rates(args))
    for each, runs in results.items():
        speed, memory, first_step, _ = (statistics.median(values) for values in zip(*runs, strict=True))
        line = (
            f"{model:9}{each.name:9}{each.amp}{speed:10.2f} samples/s {memory:5.0f} MiB  first step {first_step:5.2f} s"
        )
        if each not in peers:
            ratios = [result.samples_per_s / fastest_peer(each.amp, turn) for turn, result in enumerate(runs)]
            line += f"  {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
            shares = (result.flops_per_s / rates[each.amp] for result, rates in zip(runs, gemm_rates, strict=True))
            line += f"  {statistics.median(shares):.0%} of GEMM, in nominal FLOPs"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder given to install.sh")
    parser.add_argument("--models", nargs="+", choices=BATCH_AND_STEPS, default=list(BATCH_AND_STEPS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--bin", type=Path, default=HERE.parent.parent / "build/bin", help="has ringfuse and gemm_rate")
    args = parser.parse_args()
    if args.avx2:
        os.environ.update(HELD_TO_AVX2)
    # Without these instructions, the peers' 16-bit types are slower than their fp32.
    has_bf16 = not args.avx2 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    for model in args.models:
        compare(args, model, "bf16" if has_bf16 else "fp16")


if __name__ == "__main__":
    main()

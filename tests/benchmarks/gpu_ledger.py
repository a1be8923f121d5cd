#!/usr/bin/env python3
"""Counts one training step's GPU work: launches, bytes and FLOPs by kernel, and calls that block the host.

It runs the step at its real size on the emulator, with the arithmetic left out, and so needs no GPU. The times are
estimates from those counts, not measurements.
"""

import argparse
import os
import re
import subprocess
import tempfile
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
# The sizes of SmolLM2-135M, of ViT-B/16 and of the first U-Net.
LLAMA = "--model llama --depth 30 --width 576 --heads 9 --kv-heads 3 --mlp-width 1536 --vocabulary 49152 --seq-len 2048"
VIT = "--model vit --depth 12 --width 768 --heads 12 --patch-size 16 --image-size 224 --channels 3 --classes 1000"
UNET = "--model unet --depth 4 --width 64 --image-size 256"
JOBS = (
    "--model gpt2 --batch-size 16 --amp bf16",
    "--model resnet50 --batch-size 256 --amp fp16",
    f"{LLAMA} --batch-size 8 --amp bf16",
    f"{VIT} --batch-size 128 --amp bf16",
    f"{UNET} --batch-size 16 --amp bf16",
)

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}

# An H100 SXM, at the fractions of its peak that good kernels reach. Unaligned GEMMs fall back on older kernels.
BYTES_PER_SECOND = 0.85 * 3.35e12
FLOPS = {"product": 0.65 * 989e12, "convolution": 0.4 * 989e12, "attention": 0.35 * 989e12, "unaligned": 0.12 * 989e12}
LAUNCH_SECONDS = 2e-6

BLOCKING = (
    "cudaMalloc",
    "cudaFree",
    "cudaHostAlloc",
    "cudaFreeHost",
    "cudaStreamSynchronize",
    "blocking ",
    "cudnnPlan",
)
# The kernels of unfused attention. The last two have a value for each pair of tokens.
UNFUSED = ("HeadCopy", "batched product", "AttentionSoftmax", "AttentionMask")


@dataclass
class Call:
    name: str
    subject: str
    what: str
    bytes: int
    flops: int

    @property
    def kernel(self) -> str:
        """The kernel's name, without namespaces or the sizes that follow a colon."""
        return re.sub(r"(\w+|\(anonymous namespace\))::", "", self.what).split(":")[0]

    @property
    def group(self) -> str:
        if self.kernel.startswith(UNFUSED):
            return "attention"
        return next((group for group in FLOPS if self.kernel.startswith(group)), "other")

    @property
    def seconds(self) -> float:
        rate = FLOPS["unaligned" if "unaligned" in self.kernel else self.group] if self.flops else 1
        return LAUNCH_SECONDS + max(self.bytes / BYTES_PER_SECOND, self.flops / rate)


@dataclass
class Ledger:
    launches: list[Call] = field(default_factory=list)
    blocking: list[Call] = field(default_factory=list)

    def bytes_in(self, group: str) -> int:
        return sum(call.bytes for call in self.launches if call.group == group)

    def unaligned(self) -> list[Call]:
        return [call for call in self.launches if "unaligned" in call.kernel]

    def over_pairs_of_tokens(self) -> list[Call]:
        return [call for call in self.launches if call.kernel.startswith(UNFUSED[2:])]


def call_of(line: str) -> Call:
    name, subject, _, what, size, flops = line.split("\t")
    return Call(name, subject, what, int(size), int(flops))


def emulated(build: Path) -> dict[str, str]:
    modules = build / "emulated"
    return {"RINGFUSE_MODULE_PATH": str(modules), "NVTX_INJECTION64_PATH": str(modules / "libemulator.so")}


def dry_run(flags: str, build: Path = BUILD, ranks: int = 1, mib: int = 65536) -> list[list[Call]]:
    """Returns the calls of rank 0's threads in five lists: start-up and four steps. The job is then ended."""
    settings = {"DRY": "1", "MIB": str(mib), "GPUS": str(ranks)}
    variables = emulated(build) | {f"RINGFUSE_EMULATOR_{name}": value for name, value in settings.items()}
    train = [build / "bin/ringfuse", *f"train --device cuda --data synthetic --steps 1000 {flags}".split()]
    steps: list[list[Call]] = [[]]
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(pipe := Path(folder, "trace"))
        command = ["env", f"RINGFUSE_EMULATOR_TRACE={pipe}", *train]
        if ranks > 1:
            command = ["mpirun", "-n", "1", *command, ":", "-n", str(ranks - 1), *train]
        environment = os.environ | variables | OPEN_MPI | {"TMPDIR": folder}
        job = subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.DEVNULL)
        # This end keeps the pipe open until the job ends, even if the job never opens its own.
        writer = os.open(pipe, os.O_RDWR)
        closer = threading.Thread(target=lambda: (job.wait(), os.close(writer)))
        with open(pipe) as trace:
            closer.start()
            try:
                for call in map(call_of, trace):
                    if (call.name, call.subject) == ("begin", "step"):
                        if len(steps) == 5:
                            return steps
                        steps.append([])
                    steps[-1].append(call)
            finally:
                job.terminate() if ranks > 1 else job.kill()
                closer.join()
    raise SystemExit(f"ringfuse train {flags} ended early")


def peak_bytes(steps: list[list[Call]]) -> int:
    """The most that the job had from cudaMalloc at once."""
    return max(call.bytes for step in steps for call in step if call.name == "in use")


def ledger_of(step: list[Call]) -> Ledger:
    return Ledger([call for call in step if call.what], [call for call in step if call.name.startswith(BLOCKING)])


def print_table(calls_by_name: dict[str, list[Call]]) -> None:
    for name, calls in sorted(calls_by_name.items(), key=lambda row: -sum(call.seconds for call in row[1])):
        size, flops, seconds = (sum(getattr(call, part) for call in calls) for part in ("bytes", "flops", "seconds"))
        print(f"  {name:<44}{len(calls):>9}{size / 1e9:>9.2f}{flops / 1e12:>9.2f}{seconds * 1e3:>16.2f}")
    print()


def report(flags: str, ledger: Ledger) -> None:
    print(f"{flags}\n  {'':<44}{'launches':>9}{'GB':>9}{'TFLOP':>9}{'estimated ms':>16}")
    for key in (lambda call: call.kernel, lambda call: call.group, lambda _: "all"):
        rows = defaultdict(list)
        for call in ledger.launches:
            rows[key(call)].append(call)
        print_table(rows)
    print(f"  outside products, convolutions and attention: {ledger.bytes_in('other') / 1e9:.1f} GB")
    print(f"  unaligned products and convolutions: {len(ledger.unaligned())}")
    print(f"  launches of ours over all pairs of tokens: {len(ledger.over_pairs_of_tokens())}")
    print(f"  calls that allocate or block: {len(ledger.blocking)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help="flags of ringfuse train, in quotes")
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--ranks", type=int, default=1, help="the figures are those of rank 0")
    parser.add_argument("--mib", type=int, default=65536, help="the memory of each GPU")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        steps = dry_run(job, arguments.build.resolve(), arguments.ranks, arguments.mib)
        report(job, ledger_of(steps[-1]))
        print(f"  peak memory from cudaMalloc: {peak_bytes(steps) / 2**30:.1f} GiB\n")

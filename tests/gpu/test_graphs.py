"""The real cuDNN checks the graphs that our models build at their real sizes, for GPUs described in JSON."""

import functools
import json
import os
import subprocess

import pytest
from command import BIN
from gpu_ledger import LLAMA, UNET, VIT, dry_run

# cuDNN's description of a device, filled in from NVIDIA's specifications.
COMMON_PROPERTIES = {
    "warpSize": 32,
    "maxThreadsPerBlock": 1024,
    "maxThreadsPerSM": 2048,
    "maxCtasPerSM": 32,
    "maxBlockSize": [1024, 1024, 64],
    "maxGridSize": [2**31 - 1, 65535, 65535],
    "maxRegistersPerSM": 65536,
    "regsPerBlock": 65536,
    "maxSharedMemoryPerBlock": 48 << 10,
    "reservedSharedMemoryPerBlock": 1 << 10,
    "totalGlobalMem": 79 << 30,
    "supportCoopLaunch": 1,
    "isTccDriver": 0,
    "pciDeviceId": 0,
    "cudaDeviceId": 0,
    "driverVer": 13000,
}
KEYS = (
    "deviceVer",
    "multiProcessorCount",
    "maxSharedMemoryPerBlockOptin",
    "l2CacheSize",
    "smClockRateKHz",
    "memClockRateKHz",
)
GPUS = {
    "H100": (900, 132, 227 << 10, 50 << 20, 1_980_000, 2_619_000),
    "A100": (800, 108, 163 << 10, 40 << 20, 1_410_000, 1_593_000),
}
JOBS = [
    "--model gpt2 --amp bf16",
    "--model gpt2 --amp fp16 --dropout 0.1",
    "--model gpt-tiny --amp fp16",
    "--model gpt-tiny --amp bf16 --dropout 0.1",
    "--model resnet50 --amp fp16",
    "--model resnet50 --amp bf16",
    "--model resnet18 --amp fp16",
    "--model resnet18 --amp fp32",
    *(f"{model} --batch-size 8 --amp bf16" for model in (LLAMA, VIT, UNET)),
    *(f"--model {model} --amp fp16" for model in ("llama", "vit", "unet")),
    "--model unet --amp fp32",
    "--model unet --sample-shape 30x32x32 --amp bf16",
    *(
        f"--model {model} --amp {amp}"
        for model in ("resnet20", "cnn")
        for amp in ("fp16", "bf16", "fp32", "fp32 --tf32")
    ),
]


@functools.cache
def graphs_of_models():
    graphs = set()
    for job in JOBS:
        calls = [call for step in dry_run(job, BIN.parent) for call in step]
        own = {call.what for call in calls if call.name in ("cudnnAttention", "cudnnConvolution")}
        assert own, job
        graphs |= own
    return sorted(graphs)


def answers(graphs, gpu, folder):
    properties = COMMON_PROPERTIES | dict(zip(KEYS, GPUS[gpu])) | {"deviceName": gpu}
    (folder / "gpu.json").write_text(json.dumps(properties))
    libraries = f"{BIN.parent / 'stub'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    checked = subprocess.run(
        [BIN / "check_cudnn_graphs", folder / "gpu.json", str(properties["deviceVer"] // 10)],
        input="\n".join(graphs),
        env=os.environ | {"LD_LIBRARY_PATH": libraries},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return dict(zip(graphs, checked.stdout.splitlines(), strict=True))


def refused(graphs, gpu, folder):
    return {graph: said for graph, said in answers(graphs, gpu, folder).items() if not said.startswith("accepted")}


@pytest.mark.parametrize("gpu", GPUS)
def test_every_graph_of_our_models_is_accepted(gpu, tmp_path):
    assert refused(graphs_of_models(), gpu, tmp_path) == {}


@pytest.mark.parametrize("gpu", GPUS)
def test_attention_of_other_models_is_accepted(gpu, tmp_path):
    # Batch, length, heads, key heads, head size, causal and dropout.
    sizes = ["64 197 12 4 64 0 0", "1 8192 32 8 128 1 0"]
    graphs = [f"attention: bf16 {gradient} {each}" for each in sizes for gradient in (0, 1)]
    graphs.append("attention: bf16 0 64 197 12 4 64 0 0.1")
    assert refused(graphs, gpu, tmp_path) == {}


def test_unsupported_graphs_are_refused(tmp_path):
    graphs = [
        "attention: fp16 0 2 128 4 4 60 1 0",
        "attention: fp16 0 2 128 9 4 64 1 0",
        "attention: fp16 1 2 1 4 4 64 1 0",
        "convolution: fp16 0 0 2 8 8 1  1 1 1 1 0 1  4 4 7 1 0 1  4 4 7 1 0 1",
    ]
    assert list(refused(graphs, "H100", tmp_path)) == graphs

#!/usr/bin/env python3
"""Measures the ImageNet recipe beside PyTorch's DataLoader with torchvision, on one core. Run it on an idle machine,
with the Python of the peers' vision environment."""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from compare import OPEN_MPI, PEER_TUNING
from PIL import Image

CLASSES, IMAGES, BATCH = 10, 1000, 64
PEERS = ["usual", "pillow", "tensors"]


def make_jpeg(random):
    """Returns a JPEG of noise with a photograph's spectrum, and the file size of an ImageNet image."""
    height, width = [(375, 500), (500, 375), (333, 500)][random.choice(3, p=[0.6, 0.2, 0.2])]
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / 200
    fields = np.fft.irfft2(np.fft.rfft2(random.normal(size=(4, height, width))) / frequency**1.25, (height, width))
    pixels = 128 + (45 * fields[0] + 15 * fields[1:]) / fields.std()
    file = io.BytesIO()
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8).transpose(1, 2, 0))
    image.save(file, "JPEG", quality=int(random.integers(80, 97)), subsampling=int(random.choice([0, 2])))
    return file.getvalue()


def write_data(folder):
    random = np.random.default_rng(0)
    with tarfile.open(folder / "train.tar", "w") as shard:
        for number in range(IMAGES):
            path = folder / f"1/train/{number % CLASSES}/{number:06}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(make_jpeg(random))
            (folder / "label").write_text(str(number % CLASSES))
            shard.add(path, path.name)
            shard.add(folder / "label", f"{path.stem}.cls")
    files = list(folder.glob("1/train/*/*"))
    for times in (10, 100):
        for path in files:
            copies = folder / str(times) / path.parent.relative_to(folder / "1")
            copies.mkdir(parents=True, exist_ok=True)
            for copy in range(times):
                os.link(path, copies / f"{copy:02}_{path.name}")
    print(f"{IMAGES} JPEGs of {statistics.mean(path.stat().st_size for path in files) / 1000:.0f} kB on average")


def time_peer(peer, folder, seconds):
    """The peer "usual" is the pipeline of PyTorch's ImageNet example. The others keep uint8 until the batch is
    complete, and use no worker process."""
    import torch
    from torchvision import datasets, transforms
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    moments = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    if peer == "usual":
        crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        recipe = transforms.Compose([*crop, transforms.ToTensor(), transforms.Normalize(*moments)])
    else:
        recipe = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    dataset = datasets.ImageFolder(folder, recipe, **({"loader": decode_image} if peer == "tensors" else {}))
    mean, deviation = (255 * torch.tensor(values).view(3, 1, 1) for values in moments)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=10**7)
    loader = torch.utils.data.DataLoader(dataset, BATCH, sampler=sampler, num_workers=int(peer == "usual"))
    for step, (images, _) in enumerate(loader):
        if peer != "usual":
            images.float().sub_(mean).div_(deviation)
        if step == 2:
            start = time.perf_counter()
        elif step > 2 and (passed := time.perf_counter() - start) > seconds:
            return {"samples_per_s": (step - 2) * BATCH / passed}


def on_one_core(command, env):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0)), *command]
    return json.loads(subprocess.check_output(list(map(str, pinned)), env=os.environ | env))


def compare(args, folder):
    flags = f"--device cpu --augment imagenet --normalize imagenet --batch-size {BATCH} --workers 1 --json"

    def ours(data):
        command = [args.ringfuse, "bench", "input", "--data", folder / data, "--seconds", args.seconds]
        return on_one_core([*command, *flags.split()], OPEN_MPI)

    def peer(name):
        command = [sys.executable, __file__, "--peer", name, "--folder", folder / "1/train", "--seconds", args.seconds]
        return on_one_core(command, PEER_TUNING)

    rounds = [
        {name: peer(name)["samples_per_s"] for name in PEERS}
        | {"ringfuse, folders": ours("1")["samples_per_s"], "ringfuse, shard": ours("train.tar")["samples_per_s"]}
        for _ in range(args.rounds)
    ]
    for name in rounds[0]:
        ratios = [speeds[name] / max(speeds[each] for each in PEERS) for speeds in rounds]
        speed = statistics.median(speeds[name] for speeds in rounds)
        print(
            f"{name:18} {speed:6.0f} images/s  {statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
        )
    for times in ("1", "10", "100"):
        result = ours(times)
        print(f"{result['samples']:7} images: {result['peak_rss_mib']:.1f} MiB, opened in {result['opening_s']:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ringfuse", default=Path(__file__).parents[2] / "build/bin/ringfuse")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--peer", choices=PEERS, help="time only this one, on the class folders in --folder")
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    if args.peer:
        print(json.dumps(time_peer(args.peer, args.folder, args.seconds)))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        compare(args, Path(folder))


if __name__ == "__main__":
    main()

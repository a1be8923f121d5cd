"""Small runs, faults to inject into them, and checks of their output."""

import ctypes
import ctypes.util
import errno
import os
import signal
import struct
import zlib
from pathlib import Path

import numpy as np
from command import BIN, read_json_lines, read_tensors, run
from files import write, write_idx

COMMON = "--device cpu --log-every 1"
RESNET = f"train --model resnet20 --width 2 --data data --global-batch 10 --steps 12 {COMMON}"
TINY = "--depth 1 --width 8 --heads 2 --context 8 --seq-len 8"
GPT = f"train --model gpt-tiny {TINY} --data data.txt --global-batch 6 {COMMON}"
CNN = f"train --model cnn --data data --steps 12 --lr 0.01 {COMMON}"


def write_data():
    """Uses no random generator, since the stored checkpoints hold the fingerprint of these bytes."""
    values = (np.arange(36 * 64) ** 2 * 7919 % 251).astype(np.uint8)
    images, labels = values.reshape(36, 8, 8), np.arange(36) % 3
    write_idx("data", "train", images[:23], labels[:23])
    write_idx("data", "t10k", images[23:], labels[23:])
    write("data.txt", bytes(ord("a") + values[:400] % 26))


def write_numbered_folders():
    """Twelve classes of images with transparency. They are not compressed, so that no zlib changes their bytes."""
    values = (np.arange(24 * 8 * 32) ** 2 * 7919 % 251).astype(np.uint8).reshape(24, 8, 32)
    for number, image in enumerate(values):
        lines = b"".join(b"\0" + line.tobytes() for line in image)
        pixels = b"\x78\1\1" + struct.pack("<HH", len(lines), len(lines) ^ 0xFFFF) + lines
        chunks = [
            b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 6, 0, 0, 0),
            b"IDAT" + pixels + struct.pack(">I", zlib.adler32(lines)),
            b"IEND",
        ]
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        write(f"folders/{number % 12}/{number}.png", b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def fault(kind, during, call=1):
    """For `through`. See faults.cpp; `during` is the step of a checkpoint."""
    variables = [f"LD_PRELOAD={BIN / 'faults.so'}", f"FAULT_FROM=partial-{during}", f"FAULT_AT={call}"]
    variables += ["ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"]
    if isinstance(kind, signal.Signals):
        return ["env", *variables, "FAULT=signal", f"FAULT_SIGNAL={kind.value}"]
    return ["env", *variables, f"FAULT={kind}"]


def frozen_time(seconds):
    """For `through`. The time of day stands still at that many seconds since 1970."""
    preload = [f"LD_PRELOAD={BIN / 'faults.so'}", "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"]
    return ["env", *preload, f"FAULT_TIME={seconds}"]


def storage_fault(kind, call, occurrence=1, error=errno.EIO):
    """For `through`. See storage_faults.cpp; it watches the working folder, and traces to `calls` beside that."""
    settings = {"ROOT": Path.cwd(), "TRACE": Path.cwd().with_name("calls"), "FAULT": kind, "CALL": call}
    settings |= {"AT": occurrence, "ERRNO": error}
    variables = [f"LD_PRELOAD={BIN / 'storage_faults.so'}", "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"]
    return ["env", *variables, *(f"STORAGE_{name}={value}" for name, value in settings.items())]


def kill_after(step, command, ranks=None):
    """Leaves the checkpoints of that step and the one before, and a log that is a step ahead."""
    ended = run(f"{command} --checkpoint-every 1 --blocking-checkpoints", ranks, fault("kill", step + 1))
    assert ended.status not in (0, 2, 75), ended.errors


def checkpoint_steps(out="out"):
    return sorted(int(path.name[5:]) for path in Path(out, "checkpoints").glob("step-*"))


def xxh64(contents):
    library = ctypes.CDLL(ctypes.util.find_library("xxhash"))
    library.XXH64.restype = ctypes.c_uint64
    return f"{library.XXH64(contents, ctypes.c_size_t(len(contents)), ctypes.c_uint64(0)):016x}"


def is_intact(checkpoint):
    listed = dict(line.split()[::-1] for line in (checkpoint / "checksums.xxh64").read_text().splitlines())
    found = {
        name: xxh64((checkpoint / name).read_bytes()) for name in os.listdir(checkpoint) if "checksums" not in name
    }
    tensors = {"shards.json"} if "model-rest.safetensors" in found else {"model.safetensors", "optimizer.safetensors"}
    return listed == found and {"manifest.json", *tensors} <= set(found)


def snapshot(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def history(out):
    fields = ("step", "epoch", "loss", "lr", "grad_norm", "loss_scale", "skipped")
    return [[line[field] for field in fields] for line in read_json_lines(Path(out, "metrics.jsonl"))]


def assert_same_run(out="out", whole="whole"):
    assert history(out) == history(whole)
    has_same_bits = Path(out, "model.safetensors").read_bytes() == Path(whole, "model.safetensors").read_bytes()
    assert has_same_bits


def distance(first, second):
    """The largest difference between the weights in two folders."""
    ours, theirs = (read_tensors(Path(folder, "model.safetensors")) for folder in (first, second))
    assert ours.keys() == theirs.keys()
    return max(np.abs(ours[name] - theirs[name]).max() for name in ours)

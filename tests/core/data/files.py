"""Writes samples in the formats, as their makers describe them."""

import io
import os
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
from PIL import Image


def samples(count=12, shape=(8, 8), classes=3, seed=0):
    """Sorted by class, as folders have them."""
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8), np.arange(count) * classes // count


def photo(height=48, width=64, seed=0):
    """Smooth, so that JPEG keeps it well."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 12 + 2, width // 12 + 2, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def write(path, contents):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def write_pipe(path, contents):
    os.mkfifo(path)
    threading.Thread(target=write, args=(path, contents), daemon=True).start()


def idx_header(shape, code=8):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def idx(array, dtype="u1"):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[dtype]
    return idx_header(array.shape, code) + array.astype(">" + dtype).tobytes()


def write_idx(folder, split, images, labels):
    write(f"{folder}/{split}-images-idx3-ubyte", idx(images))
    write(f"{folder}/{split}-labels-idx1-ubyte", idx(labels))


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def rows(images, labels):
    """As in Kaggle's MNIST files."""
    header = ["label", *(f"pixel{pixel}" for pixel in range(images[0].size))]
    return [header] + [[label, *image.ravel()] for image, label in zip(images, labels, strict=True)]


def csv(table, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in table)


def cifar(images, *labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([*labels, planes]).astype(np.uint8).tobytes()


def encoded(image, kind="PNG", **settings):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, kind, **settings)
    return file.getvalue()


def write_folders(folder, images, labels, names="abcdefghij"):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        write(f"{folder}/{names[label]}/{number:04}.png", encoded(image))


def tar(entries, dialect=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=dialect) as archive:
        for name, contents in entries:
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return file.getvalue()


def shard_entries(images, labels, prefix=""):
    return [
        entry
        for number, (image, label) in enumerate(zip(images, labels, strict=True))
        for entry in [(f"{prefix}{number:04}.png", encoded(image)), (f"{prefix}{number:04}.cls", str(label).encode())]
    ]


def shard(images, labels):
    return tar(shard_entries(images, labels))


def llm_c(tokens, magic=20240520, version=1, dtype="<u2", count=None):
    header = np.zeros(256, "<i4")
    header[:3] = magic, version, len(tokens) if count is None else count
    return header.tobytes() + np.asarray(tokens, dtype).tobytes()

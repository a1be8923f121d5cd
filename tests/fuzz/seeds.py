"""Writes small valid inputs for each reader of readers.cpp into a folder."""

import gzip
import io
import json
import sys
import tarfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "core/data"))
from files import cifar, csv, encoded, idx, llm_c, npy, photo, rows, samples, shard_entries, tar, write  # noqa: E402


def npz(save, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def seeds():
    images, labels = samples(2, (5, 6, 3), 2)
    exif = Image.Exif()
    exif[0x112] = 6
    picture = photo(19, 23)
    dialects = tarfile.GNU_FORMAT, tarfile.PAX_FORMAT
    weights = json.dumps({"__metadata__": {"a": "b"}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}})
    return {
        "a": [idx(images), idx(images[..., 0], "f4"), gzip.compress(idx(images)), npy(images.T), npy(images / 3)],
        "b": [cifar(*samples(1, (32, 32, 3)))],
        "c": [csv(rows(*samples(3, (2, 2)))), 'Title\r\n;x;"y";kind\r\n0;1,5;2e3;a\r\n1;2;3;a\r\n', "0 1 5\n1 2 9\n"],
        "d": ["hours since 1970-01-01 06:30:00 UTC"],
        "e": [exif.tobytes()[6:]],
        "f": [zlib.compress(bytes(256)), b"\x00a\xe0\xf6\x00"],
        "h": ["label,b,a\nx,1,2\n", "a,b\n1,2\n", "1,2,y\n"],
        "i": [
            encoded(picture, "JPEG", exif=exif.tobytes()),
            encoded(picture.convert("CMYK"), "JPEG", progressive=True),
            encoded(picture.quantize(4), exif=exif.tobytes()),
        ],
        "l": [idx(labels), npy(labels), npy(np.eye(2)), npy(np.array(["é", "b"])), npy(np.array([b"0", b"1"]))],
        "n": ["mnistTrain_01.csv.gz", "a{b,c}-{08..10}.tar", "t10k-images.idx3-ubyte"],
        "o": ["a\n1,5\n2\n", "1\n2\n", "y,a\n,1\n"],
        "p": ["b,y,a\n1,,2\n", "1,2\n", "?,1,2\n"],
        "r": ["a,x,b\n1.5,2,\nNA,3,4\n2,5,1e3\n"],
        "s": [tar(shard_entries(images[:1], labels[:1], "é" * 60), kind)[:5120] for kind in dialects],
        "t": [llm_c([1, 2, 3, 4]), llm_c([1, 2, 3, 4], 20240801, 7, "<u4"), b"a\0b\0c\0"],
        "w": [len(weights).to_bytes(8, "little") + weights.encode() + bytes(8)],
        "z": [npz(save, x_train=images, y_train=labels) for save in (np.savez, np.savez_compressed)],
    }


if __name__ == "__main__":
    for reader, inputs in seeds().items():
        for number, contents in enumerate(inputs):
            as_bytes = contents.encode() if isinstance(contents, str) else contents
            write(Path(sys.argv[1], f"seed-{reader}{number}"), reader.encode() + as_bytes)

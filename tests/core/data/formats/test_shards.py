"""WebDataset."""

import gzip
import os
import resource
import tarfile

import pytest
from files import samples, shard, shard_entries, tar, write, write_pipe

IMAGES, LABELS = samples(shape=(8, 9, 3))
ENTRIES = shard_entries(IMAGES, LABELS)
WHOLE = tar(ENTRIES)


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_in_each_dialect(ringfuse, dialect):
    write("train.tar", tar(shard_entries(IMAGES, LABELS, "./v1.2/" + "é" * 60 + "/my image "), dialect))
    found = ringfuse.read()
    assert found.format == "WebDataset" and found.training.holds(IMAGES, LABELS)


def test_other_entries_and_any_order(ringfuse):
    clutter = [("._0000.png", b"\0\5"), (".DS_Store", b""), ("0000.json", b"{}"), ("README", b"hello")]
    write("train.tar", tar(clutter + [(name.upper(), text + b"\r\n") for name, text in ENTRIES[1::2]] + ENTRIES[::2]))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_shards_follow_their_numbers(ringfuse):
    for number in range(12):
        contents = shard(IMAGES[[number]], LABELS[[number]])
        write(f"set-{number}.tar", gzip.compress(contents) if number % 3 == 0 else contents)
    write("set-12.tar", tar([]))
    for data in (".", "set-*.tar", "set-{0..11}.tar"):
        assert ringfuse.read(data).training.holds(IMAGES, LABELS)
    found = ringfuse.read(flags="--train-part set-{2..11}.tar --test-part set-[01].tar")
    assert found.training.holds(IMAGES[2:], LABELS[2:]) and found.held_out.holds(IMAGES[:2], LABELS[:2])
    ringfuse.refuses("set-13.tar", "No such file", data="set-{0..13}.tar")
    ringfuse.refuses("1000000 names", data="set-{0..999}{0..9999}.tar")


def test_more_shards_than_descriptors(ringfuse):
    images, labels = samples(100, (2, 2))
    for number in range(100):
        write(f"train-{number:06}.tar", shard(images[[number]], labels[[number]]))
    found = ringfuse.read(flags="--workers 4", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert found.training.holds(images, labels)


@pytest.mark.parametrize("contents", [WHOLE, gzip.compress(WHOLE), tar(ENTRIES[:6]) + tar(ENTRIES[6:])], ids=range(3))
def test_a_named_pipe(ringfuse, contents):
    write_pipe("stream", contents)
    assert ringfuse.read("stream").training.holds(IMAGES, LABELS)


def test_a_pipe_never_hangs_in_silence(ringfuse):
    os.mkfifo("silent")
    ringfuse.refuses("silent", "--stall-timeout", data="silent", flags="--stall-timeout 1")
    write_pipe("cut", WHOLE[:3072])
    ringfuse.refuses("cut", "truncated", data="cut")
    write_pipe("table", "1,2,3\n")
    ringfuse.refuses("table", "no tar shards", data="table")


def test_only_the_first_corrupt_samples_cost_a_search_for_their_name(ringfuse):
    bad = [entry for number in range(30) for entry in [(f"bad{number}.png", b"oops"), (f"bad{number}.cls", b"0")]]
    write("train.tar", tar(bad + ENTRIES))
    read = ringfuse.read(flags="--skip-corrupt --batch-size 5").training
    assert (
        read.holds(IMAGES, LABELS) and ["entry bad" in reason for reason in read.skipped] == [True] * 10 + [False] * 20
    )


def with_header(**fields):
    entry = tarfile.TarInfo("0000.png")
    for name, value in fields.items():
        setattr(entry, name, value)
    return entry.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


BROKEN = {
    "no label": (tar(ENTRIES[:7] + ENTRIES[8:]), ["entry 0003.png", ".cls"]),
    "no image": (tar(ENTRIES[:6] + ENTRIES[7:]), ["entry 0003.cls", "no JPEG or PNG"]),
    "class folders": (tar([("cat/1.png", ENTRIES[0][1])]), ["entry cat/1.png", "unpack it"]),
    "two images": (tar([("0000.mask.png", b"x"), *ENTRIES]), ["entry 0000.mask.png", "one image"]),
    "numbers after a dot": (tar([("a.1.png", ENTRIES[0][1]), ("a.2.cls", b"0")]), ["entry a.1.png", ".cls"]),
    "a bad label": (tar([*ENTRIES[:7], ("0003.cls", b"-4"), *ENTRIES[8:]]), ["entry 0003.png", "label -4"]),
    "a bad image": (tar([*ENTRIES[:6], ("0003.png", b"oops"), *ENTRIES[7:]]), ["entry 0003.png", "--skip-corrupt"]),
    "cut in an entry": (WHOLE[:4700], ["truncated"]),
    "cut between samples": (WHOLE[:4096], ["truncated"]),
    "a size past the file": (with_header(size=1 << 27), ["truncated"]),
    "a size past the limit": (with_header(size=1 << 50), ["entry 0000.png"]),
    "a name past the file": (with_header(size=1 << 40, type=tarfile.GNUTYPE_LONGNAME), []),
    "a link": (with_header(type=tarfile.SYMTYPE, linkname="other.png"), ["entry 0000.png", "--dereference"]),
    "a damaged header": (WHOLE[:2048] + b"x" * 512 + WHOLE[2560:], ["damaged"]),
    "empty": (b"", ["empty"]),
    "no samples": (tar([("README", b"")]), ["no samples"]),
    "no tar": (b"<html>" * 200, []),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_names_the_shard_and_the_entry(ringfuse, fault):
    contents, pieces = BROKEN[fault]
    write("train-0.tar", contents)
    ringfuse.refuses("train-0.tar", *pieces)


@pytest.mark.parametrize(
    "image, label",
    [
        ("scan{}.v2.png", "scan{}.v2.cls"),
        ("scan.{}.png", "scan.{}.cls.txt"),
        ("{}.input.png", "{}.output.cls"),
        ("{}.left.png", "{}.cls"),
    ],
)
def test_dots_in_names(ringfuse, image, label):
    images = [(image.format(number), contents) for number, (_, contents) in enumerate(ENTRIES[::2])]
    labels = [(label.format(number), contents) for number, (_, contents) in enumerate(ENTRIES[1::2])]
    write("train.tar", tar(images + labels[::-1]))
    assert ringfuse.read().training.holds(IMAGES, LABELS)

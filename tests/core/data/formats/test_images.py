"""Folders of JPEG and PNG files, beside what Pillow reads from them."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from conftest import cap_memory
from files import encoded, photo, samples, write, write_folders
from PIL import Image, ImageOps

IMAGES, LABELS = samples(shape=(8, 9, 3))
PHOTO = photo(37, 51)
JPEG, PNG = encoded(PHOTO, "JPEG"), encoded(PHOTO)


def png_chunk(kind, contents):
    return struct.pack(">I", len(contents)) + kind + contents + struct.pack(">I", zlib.crc32(kind + contents))


def raw_png(width, height, depth, colour, lines, interlaced=False):
    """For the kinds that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + line for line in lines))
    return PNG[:8] + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + png_chunk(b"IEND", b"")


def read_one(ringfuse, contents, flags="--channels 3"):
    write("train/a/picture.JPG", contents)
    return ringfuse.read(flags=flags).training.pixels[0]


def test_classes_are_in_sorted_order(ringfuse):
    names = ["Zebra", "ant 10", "ant 9", "été"]
    images, labels = samples(shape=(8, 9, 3), classes=4)
    write_folders("TRAIN", images, labels, names)
    write_folders("Val", images[6:], labels[6:], names)
    found = ringfuse.read()
    assert (found.format, found.class_names) == ("class folders", names)
    assert found.training.holds(images, labels) and found.held_out.holds(images[6:], labels[6:])
    write("Val/bee/1.png", encoded(images[0]))
    ringfuse.refuses("Val/bee/1.png", "'bee'", "training split does not have")


def test_junk_files_are_ignored(ringfuse):
    write_folders("train", IMAGES, LABELS)
    for folder in (".", "train", "train/a"):
        for name in (
            ".DS_Store",
            "._0000.png",
            "Thumbs.db",
            "README.txt",
            "__MACOSX/1.png",
            ".ipynb_checkpoints/1.png",
        ):
            write(f"{folder}/{name}", b"\0\5\x16\7")
    assert ringfuse.read().training.holds(IMAGES, LABELS)
    assert ringfuse.read("train").training.holds(IMAGES, LABELS)


def test_links_and_inner_folders_are_followed(ringfuse):
    write_folders("train", IMAGES, LABELS)
    os.renames("train/a/0003.png", "train/a/more/là bas.png")
    os.renames("train/b", ".elsewhere")
    os.symlink("../.elsewhere", "train/b")
    assert ringfuse.read().training.holds(IMAGES, LABELS)
    os.symlink(".", "train/c/again")
    ringfuse.refuses("train/c/again", "loop")


def test_folders_that_make_no_classes(ringfuse):
    write("train/1.png", PNG)
    ringfuse.refuses("train", "folder of its own")
    write("train/a/1.png", PNG)
    os.mkdir("train/b")
    ringfuse.refuses("train/b", "no JPEG or PNG")
    write("train/b/1.bmp", encoded(PHOTO, "BMP"))
    ringfuse.refuses("train/b/1.bmp", "--skip-corrupt")


KINDS = {
    "JPEG": JPEG,
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "full colour": encoded(PHOTO, "JPEG", subsampling=0),
    "grey JPEG": encoded(PHOTO.convert("L"), "JPEG"),
    "CMYK": encoded(Image.merge("CMYK", [*PHOTO.split(), photo(37, 51, 1).convert("L")]), "JPEG"),
    "JPEG with a tail": JPEG + b"what a phone adds",
    "PNG": PNG,
    "grey PNG": encoded(PHOTO.convert("L")),
    "one bit": encoded(PHOTO.convert("1")),
    "palette": encoded(PHOTO.quantize(200)),
    "small palette": encoded(PHOTO.quantize(7), transparency=3),
    "alpha": encoded(Image.merge("RGBA", [*PHOTO.split(), photo(37, 51, 1).convert("L")])),
    "grey and alpha": encoded(PHOTO.convert("LA")),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_read_as_pillow_does(ringfuse, kind):
    image = Image.open(io.BytesIO(KINDS[kind])).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    np.testing.assert_array_equal(read_one(ringfuse, KINDS[kind]), on_white.convert("RGB"))
    np.testing.assert_array_equal(read_one(ringfuse, KINDS[kind], "--channels 3 --alpha drop"), image.convert("RGB"))


@pytest.mark.parametrize("ink, paper", [(0, 255), (255, 0)])
def test_a_drawing_in_the_alpha_channel_is_kept(ringfuse, ink, paper):
    strokes = IMAGES[0, ..., 0] > 127
    drawing = np.dstack([np.full((8, 9, 3), ink), 255 * strokes]).astype(np.uint8)
    np.testing.assert_array_equal(read_one(ringfuse, encoded(drawing))[..., 0], np.where(strokes, ink, paper))


def png_of_16_bits(values):
    height, width, channels = values.shape
    return raw_png(width, height, 16, [0, 4, 2, 6][channels - 1], [line.tobytes() for line in values.astype(">u2")])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bits_are_kept(ringfuse, channels):
    values = np.random.default_rng(0).integers(0, 1 << 16, (5, 6, channels))
    colours = values[..., : 1 if channels < 3 else 3]
    write("train/a/1.png", png_of_16_bits(values))
    np.testing.assert_array_equal(
        ringfuse.read(flags="--values plain --alpha drop --amp fp32").training.inputs[0], colours
    )
    np.testing.assert_allclose(
        ringfuse.read(flags="--normalize none --alpha drop").training.inputs[0], colours / 65535, 1e-6
    )


def test_12_bits_are_brought_into_range(ringfuse):
    values = 1064 + np.random.default_rng(0).integers(0, 40, (3, 5, 6, 1))
    for number, image in enumerate(values):
        write(f"train/a/{number}.png", png_of_16_bits(image))
    np.testing.assert_allclose(ringfuse.read().training.inputs, (values - values.mean()) / values.std(), atol=1e-6)
    ringfuse.refuses("16-bit", "1103", "--normalize data", flags="--normalize imagenet")
    write("train/b/0.png", encoded(IMAGES[0]))
    ringfuse.refuses("train/a/0.png", "16-bit", "8 bits", flags="--image-size 4")


def test_a_16_bit_photo_goes_with_8_bit_ones(ringfuse):
    write_folders("train", IMAGES, LABELS)
    write("train/a/0000.png", png_of_16_bits(IMAGES[0].astype(int) * 257 ^ 1))
    assert ringfuse.read().training.holds(IMAGES, LABELS)


def test_a_colour_image_among_many_grey_ones_is_not_made_grey(ringfuse):
    write_folders("train", *samples(200, (2, 2)))
    write("train/a/0001.png", encoded(IMAGES[0, :2, :2]))
    ringfuse.refuses("train/a/0001.png", "colours", "--channels 3")


def test_an_interlaced_png(ringfuse):
    image = np.asarray(PHOTO)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    lines = [line.tobytes() for top, left, down, across in passes for line in image[top::down, left::across]]
    np.testing.assert_array_equal(read_one(ringfuse, raw_png(51, 37, 8, 2, lines, True)), image)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(ringfuse, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    contents = encoded(PHOTO, kind, exif=exif.tobytes())
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    np.testing.assert_array_equal(read_one(ringfuse, contents), upright)
    cropping = "--augment imagenet --image-size 16"
    np.testing.assert_array_equal(
        read_one(ringfuse, contents, cropping), read_one(ringfuse, encoded(upright), cropping)
    )


def test_channels_follow_the_files(ringfuse):
    grey = PHOTO.convert("L")
    write("train/a/grey.png", encoded(grey))
    np.testing.assert_array_equal(ringfuse.read().training.pixels[0, ..., 0], grey)
    assert ringfuse.read(flags="--normalize imagenet").training.inputs.shape == (1, 37, 51, 3)
    write("train/b/colour.png", PNG)
    np.testing.assert_array_equal(ringfuse.read().training.pixels, np.stack([grey.convert("RGB"), PHOTO]))
    np.testing.assert_array_equal(ringfuse.read(flags="--channels 1").training.pixels[1, ..., 0], grey)


def with_size(jpeg, height, width):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


def with_many_scans(jpeg):
    first = jpeg.index(b"\xff\xda")
    return jpeg[:first] + jpeg[first : jpeg.index(b"\xff\xc4", first)] * 300 + jpeg[first:]


CORRUPT = {
    "empty": (b"", "is empty"),
    "a web page": (b"<html>404</html>", "web page"),
    "a GIF": (encoded(PHOTO, "GIF"), "GIF"),
    "a cut JPEG": (JPEG[:-100], "truncated"),
    "a JPEG with a hole": (JPEG[:700] + JPEG[-2:], "damaged"),
    "a JPEG that boasts": (with_size(JPEG, 60000, 60000), "60000x60000"),
    "a JPEG past the limit": (with_size(JPEG, 20000, 20000) + bytes(1 << 20), "limit"),
    "endless scans": (with_many_scans(KINDS["progressive"]), "256 scans"),
    "a cut PNG": (PNG[:-100], "truncated"),
    "a changed PNG": (PNG[:200] + b"xxxx" + PNG[204:], "damaged"),
    "a PNG that boasts": (raw_png(900000, 900000, 8, 2, []), "900000x900000"),
    "a PNG past the limit": (raw_png(20000, 20000, 1, 0, [bytes(2500)] * 20000), "limit"),
    "a chunk that boasts": (PNG[:33] + b"\x7f\xff\xff\xfftEXt" + PNG[33:], "truncated"),
}


@pytest.mark.parametrize("fault", CORRUPT)
def test_a_corrupt_image_stops_the_run_or_is_skipped(ringfuse, fault):
    contents, reason = CORRUPT[fault]
    write_folders("train", IMAGES, LABELS)
    write("train/b/0005 copy.jpg", contents)
    ringfuse.refuses("train/b/0005 copy.jpg", reason, "--skip-corrupt", flags="--image-size 8x9")
    read = ringfuse.read(flags="--skip-corrupt --workers 3 --image-size 8x9").training
    assert read.holds(IMAGES, LABELS) and len(read.skipped) == 1 and reason in read.skipped[0]


def test_a_huge_file_is_not_read(ringfuse):
    write_folders("train", IMAGES, LABELS)
    os.truncate(write("train/a/film.jpg", JPEG), 5 << 30)
    ringfuse.refuses("film.jpg", "256 MiB")
    os.symlink("gone", "train/a/0.jpg")
    ringfuse.refuses("train/a/0.jpg", "link to nothing", "--skip-corrupt")
    assert ringfuse.read(flags="--skip-corrupt").training.holds(IMAGES, LABELS)


def test_workers_take_turns_at_huge_images(ringfuse):
    huge = raw_png(8000, 6000, 1, 0, [b"\xff" * 1000] * 6000)
    for number in range(3):
        write(f"train/a/{number}.png", huge)
    read = ringfuse.read(flags="--workers 3 --channels 3 --image-size 4", preexec_fn=cap_memory).training
    assert read.holds(np.full((3, 4, 4, 3), 255), [0, 0, 0])


def test_images_are_told_by_their_content_where_the_name_does_not_tell(ringfuse):
    write_folders("train", IMAGES, LABELS)
    os.rename("train/a/0000.png", "train/a/0000")
    os.rename("train/b/0004.png", "train/b/0004.png?w=600")
    write("train/a/0001.npy", b"\x93NUMPY\1\0")
    write("train/a/LICENCE", "Free for all")
    assert ringfuse.read().training.holds(IMAGES, LABELS)
    for name in ("scan.jp2", "scan.czi", "scan"):
        path = write(f"train/c/{name}", b"\0\0\0\x0cjP  ")
        ringfuse.refuses(name, "neither JPEG nor PNG")
        path.unlink()
    write("train/lost.png", PNG)
    assert "lost.png" in ringfuse.read().warnings[0]


def test_the_fingerprint_covers_every_name(ringfuse):
    write_folders("train", *samples(200, (2, 2)))
    prints = {ringfuse.read().training.fingerprint}
    for old, new in [("train/a/0001.png", "train/a/0001b.png"), ("train/c", "train/d")]:
        os.rename(old, new)
        prints.add(ringfuse.read().training.fingerprint)
    assert len(prints) == 3

"""Resizing, cropping, flipping and normalisation, beside Pillow and NumPy."""

import io

import numpy as np
import pytest
from files import encoded, photo, samples, write, write_folders, write_idx
from PIL import Image

IMAGES, LABELS = samples(60, (9, 11, 3))


def middle(image, scaled, side):
    """torchvision's Resize(scaled) and CenterCrop(side)."""
    width, height = (scaled * each // min(image.size) for each in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return np.asarray(image.resize((width, height), Image.BILINEAR).crop((left, top, left + side, top + side)), int)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_evaluation_takes_the_middle_as_torchvision_does(ringfuse, kind):
    sizes = [(56, 56), (64, 64), *np.random.default_rng(0).integers(5, 250, (20, 2))]
    files = [encoded(photo(*size), kind) for size in sizes]
    for number, contents in enumerate(files):
        write(f"val/a/{number:02}.jpg", contents)
    for flags, scaled in [("--augment imagenet", 64), ("", 56)]:
        read = ringfuse.read(flags=f"--image-size 56 {flags}", job="eval")
        for pixels, contents in zip(read.held_out.pixels, files, strict=True):
            # Pillow rounds between its two passes.
            assert np.abs(pixels - middle(Image.open(io.BytesIO(contents)), scaled, 56)).max() <= 1


def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same(ringfuse):
    contents = encoded(photo(96, 128).resize((1603, 1201), Image.BICUBIC), "JPEG")
    write("val/a/large.jpg", contents)
    for side in (224, 56, 28):
        pixels = ringfuse.read(flags=f"--image-size {side} --augment imagenet", job="eval").held_out.pixels[0]
        assert np.abs(pixels - middle(Image.open(io.BytesIO(contents)), side * 8 // 7, side)).mean() < 1


def test_flips_are_fair(ringfuse):
    write_idx(".", "train", IMAGES, LABELS)
    write_idx(".", "t10k", IMAGES, LABELS)
    found = ringfuse.read(flags="--augment flip", epochs=10)
    pixels = found.training.pixels.reshape(10, *IMAGES.shape)
    flipped = (pixels == IMAGES[:, :, ::-1]).all((2, 3, 4))
    assert (flipped ^ (pixels == IMAGES).all((2, 3, 4))).all()
    assert 0.42 < flipped.mean() < 0.58 and 0.42 < (flipped[1:] == flipped[:-1]).mean() < 0.58
    assert found.held_out.holds(np.tile(IMAGES, (10, 1, 1, 1)), np.tile(LABELS, 10))


@pytest.mark.parametrize("padding", [2, 12])
def test_crops_come_from_every_place_in_the_padded_image(ringfuse, padding):
    write_idx(".", "train", IMAGES[:1], LABELS[:1])
    padded = np.pad(IMAGES[0], [(padding, padding), (padding, padding), (0, 0)]).astype(int)
    places = range(2 * padding + 1)
    windows = {padded[top : top + 9, left : left + 11].tobytes() for top in places for left in places}
    pixels = ringfuse.read(
        flags=f"--augment crop --crop-padding {padding}", epochs=12 * len(places) ** 2
    ).training.pixels
    assert {image.tobytes() for image in pixels} == windows


def test_resized_crops_have_torchvisions_shapes(ringfuse):
    """The pixels of a ramp tell which box they came from."""
    ramp = np.stack([*np.mgrid[:180, :240], np.zeros((180, 240))], -1).astype(np.uint8)
    write("train/a/ramp.png", encoded(ramp))
    pixels = ringfuse.read(flags="--augment resized-crop --image-size 32", epochs=1500).training.pixels
    heights = (pixels[:, -2, 0, 0] - pixels[:, 1, 0, 0]) * 32 / 29
    widths = (pixels[:, 0, -2, 1] - pixels[:, 0, 1, 1]) * 32 / 29

    random = np.random.default_rng(0)
    areas, aspects = 180 * 240 * random.uniform(0.08, 1, 99999), np.exp(random.uniform(*np.log([3 / 4, 4 / 3]), 99999))
    fits = (np.rint(np.sqrt(areas / aspects)) <= 180) & (np.rint(np.sqrt(areas * aspects)) <= 240)
    shares = [0.01, 0.25, 0.5, 0.75, 0.99]
    np.testing.assert_allclose(np.quantile(heights * widths, shares), np.quantile(areas[fits], shares), rtol=0.06)
    np.testing.assert_allclose(np.quantile(widths / heights, shares), np.quantile(aspects[fits], shares), rtol=0.02)
    np.testing.assert_allclose(pixels.mean((0, 1, 2))[:2], [89.5, 119.5], atol=3)


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"subsampling": 0}, {"subsampling": 1}])
def test_decoding_only_the_crop_of_a_jpeg_changes_nothing(ringfuse, settings):
    contents = encoded(photo(125, 167), "JPEG", **settings)
    write("jpeg/train/a/1.jpg", contents)
    write("png/train/a/1.png", encoded(Image.open(io.BytesIO(contents))))
    jpeg, png = (ringfuse.read(data, "--augment imagenet --image-size 48", epochs=200) for data in ("jpeg", "png"))
    np.testing.assert_array_equal(jpeg.training.pixels, png.training.pixels)


def test_randomness_follows_seed_epoch_and_index_alone(ringfuse):
    write_folders("folders/train", IMAGES, LABELS)
    write_idx("idx", "train", IMAGES, LABELS)

    def epochs(data, flags="", **settings):
        read = ringfuse.read(data, f"--augment imagenet,crop --crop-padding 1 {flags}", epochs=2, **settings)
        return [sorted(image.tobytes() for image in epoch) for epoch in np.split(read.training.pixels, 2)]

    first, second = expected = epochs("folders")
    assert not set(first) & set(second)
    assert epochs("idx") == expected
    assert epochs("folders", "--workers 5 --batch-size 7") == expected
    assert epochs("folders", "--workers 2 --batch-size 4", ranks=3) == expected
    assert not set(epochs("folders", "--seed 99")[0]) & set(first)


@pytest.mark.parametrize(
    "flags, mean, deviation",
    [
        ("--normalize imagenet", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("--mean 0.5 --std 0.1,0.2,0.4", 0.5, [0.1, 0.2, 0.4]),
        ("--normalize data", (IMAGES / 255).mean((0, 1, 2)), (IMAGES / 255).std((0, 1, 2))),
    ],
)
def test_normalisation(ringfuse, flags, mean, deviation):
    write_idx(".", "train", IMAGES, LABELS)
    write_idx(".", "t10k", IMAGES // 2, LABELS)
    np.testing.assert_allclose(ringfuse.read(flags=flags).training.inputs, (IMAGES / 255 - mean) / deviation, atol=1e-6)
    evaluated = ringfuse.read(flags=flags, job="eval").held_out
    np.testing.assert_allclose(evaluated.inputs, (IMAGES // 2 / 255 - mean) / deviation, atol=1e-6)


@pytest.mark.parametrize(
    "flags, pieces",
    [
        ("--mean 1,2", ["2 values", "3 channels"]),
        ("--std 0", ["--std", "above 0"]),
        ("--mean 1 --normalize data", ["replace --normalize"]),
        ("--crop-padding 2", ["--augment crop"]),
        ("--augment mixup", ["mixup", "flip"]),
        ("--image-size 60000", ["1048576 values"]),
        ("--model gpt2 --augment flip", ["--augment", "reads tokens"]),
    ],
)
def test_bad_flags(ringfuse, flags, pieces):
    write_idx(".", "train", IMAGES, LABELS)
    ringfuse.refuses(*pieces, flags=flags)

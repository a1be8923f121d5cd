"""The pixels of transformers' image processors, beside Pillow, which they resize with."""

import io
import json

import numpy as np
import pytest
from files import encoded, photo, write
from PIL import Image

PLAIN = {"do_normalize": False}


def expected_pixels(image, resized, crop, resample):
    """`resized` is the length of the shortest edge, or a height and a width."""
    width, height = (
        (resized * side // min(image.size) for side in image.size) if np.isscalar(resized) else resized[::-1]
    )
    top, left = (height - crop[0]) // 2, (width - crop[1]) // 2
    # In two calls, since Pillow 13 swaps its passes for some shapes.
    pixels = np.asarray(image.convert("RGB").resize((width, image.height), resample).resize((width, height), resample))
    return pixels[top : top + crop[0], left : left + crop[1]]


def read_with(ringfuse, settings, files, flags=""):
    write("model/preprocessor_config.json", json.dumps(settings))
    for number, contents in enumerate(files):
        write(f"data/val/a/{number:02}.png", contents)
    write("data/train/a/0.png", files[0])
    return ringfuse.read("data", f"--init model {flags}").held_out


@pytest.mark.parametrize(
    "kind, settings, flags, resized, crop, resample",
    [
        ("ConvNextFeatureExtractor", {"size": 30}, "--augment imagenet", 34, (30, 30), Image.BICUBIC),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 384}}, "", (384, 384), (384, 384), Image.BICUBIC),
        (
            "ConvNextImageProcessorFast",
            {"crop_pct": 0.7, "resample": 2},
            "--image-size 25",
            35,
            (25, 25),
            Image.BILINEAR,
        ),
        ("ViTImageProcessor", {"size": {"height": 20, "width": 33}}, "", (20, 33), (20, 33), Image.BILINEAR),
        ("DeiTImageProcessor", {}, "--image-size 21x35", (24, 40), (21, 35), Image.BICUBIC),
        ("CLIPImageProcessor", {"size": 32, "crop_size": [31, 20]}, "", 32, (31, 20), Image.BICUBIC),
    ],
)
def test_pixels_are_pillows(ringfuse, kind, settings, flags, resized, crop, resample):
    random = np.random.default_rng(0)
    sizes = [crop, (1, 90), (3, 2), *random.integers(5, 200, (9, 2))]
    # Black beside white makes the bicubic filter overshoot.
    files = [encoded(255 * random.integers(0, 2, (*size, 3), np.uint8)) for size in sizes]
    files += [encoded(photo(700, 333), "JPEG"), encoded(photo(41, 50).convert("L"), "JPEG")]
    found = read_with(ringfuse, PLAIN | {"image_processor_type": kind} | settings, files, flags).pixels
    for pixels, contents in zip(found, files, strict=True):
        np.testing.assert_array_equal(
            pixels, expected_pixels(Image.open(io.BytesIO(contents)), resized, crop, resample)
        )


@pytest.mark.parametrize("converts", [False, True])
def test_transparency_and_scale(ringfuse, converts):
    values = np.random.default_rng(0).integers(200, 256, (6, 6, 4), np.uint8)
    settings = {"image_processor_type": "ViTImageProcessor", "size": 6, "do_convert_rgb": converts}
    settings |= {"rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": [1, 2, 3]}
    alpha = values[..., 3:] / 255 if converts else np.ones((6, 6, 1))
    expected = (np.rint(values[..., :3] * alpha + 255 * (1 - alpha)) / 127.5 - 1) / [1, 2, 3]
    np.testing.assert_allclose(read_with(ringfuse, settings, [encoded(values)]).inputs[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "key, value",
    [
        ("image_processor_type", "DetrImageProcessor"),
        ("resample", 1),
        ("size", {"shortest_edge": 20, "longest_edge": 30}),
        ("crop_size", 300),
        ("do_center_crop", False),
        ("do_resize", False),
        ("do_flip_channel_order", True),
        ("image_mean", [0.5, 0.5]),
        ("image_std", 0),
    ],
)
def test_a_setting_is_refused_by_name(ringfuse, key, value):
    write("model/preprocessor_config.json", json.dumps({"image_processor_type": "BitImageProcessor", key: value}))
    ringfuse.refuses("preprocessor_config.json", key, flags="--init model")

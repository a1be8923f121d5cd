import math

import pytest
import torch
from torch.nn import functional

AXES = [1, 2, 3]


def channels_last(op):
    return lambda x, **options: op(x.movedim(-1, 1).contiguous(), **options).movedim(1, -1)


def shape_of(case, lengths):
    return [case.random.choice([0, 1, 2, 2, 3]), *lengths, case.random.choice([1, 3, 8, 24])]


def draw_lengths(case, axes):
    return [case.random.randint(1, 21 // axes) for _ in range(axes)]


def draw_window(case, axes, dilations):
    choice = case.random.choice
    size = [choice([1, 2, 2, 3, 4]) for _ in range(axes)]
    options = {"kernel_size": size, "padding": [case.random.randint(0, each // 2) for each in size]}
    options["ceil_mode"] = choice([False, True])
    if choice([False, True, True]):
        options["stride"] = [choice([1, 2, 3]) for _ in size]
    dilation = [choice(dilations) for _ in size]
    lengths = [step * (each - 1) + more for step, each, more in zip(dilation, size, draw_lengths(case, axes))]
    return options, dilation, lengths


def check_pool(case, name, x, dtype, **options):
    numbered = f"{name}{len(x.shape) - 2}d"
    op = case.random.choice([name, numbered])
    case.check(case.apply(op, channels_last(getattr(functional, numbered)), x, **options), dtype)


@pytest.mark.parametrize("axes", AXES)
def test_max_pool(cases, axes):
    for case in cases(20):
        options, dilation, lengths = draw_window(case, axes, [1, 1, 2, 3])
        dtype = case.floating_type()
        with_ties = torch.randint(-8, 8, shape_of(case, lengths), generator=case.generator) / 4
        check_pool(case, "max_pool", case.given(with_ties, dtype), dtype, dilation=dilation, **options)


@pytest.mark.parametrize("size", [[255], [256], [7, 7, 7]])
def test_max_pool_with_more_taps_than_a_byte_counts(cases, size):
    (case,) = cases(1)
    check_pool(case, "max_pool", case.input([2, *(each + 1 for each in size), 8]), "fp32", kernel_size=size, stride=1)


@pytest.mark.parametrize("axes", AXES)
def test_avg_pool(cases, axes):
    for case in cases(20):
        options, _, lengths = draw_window(case, axes, [1])
        dtype = case.floating_type()
        x = case.input(shape_of(case, lengths), dtype)
        check_pool(case, "avg_pool", x, dtype, count_include_pad=case.random.choice([False, True]), **options)


@pytest.mark.parametrize("axes", AXES)
def test_adaptive_avg_pool(cases, axes):
    for case in cases(10):
        dtype = case.floating_type()
        size = case.random.choice([1, 2, draw_lengths(case, axes), draw_lengths(case, axes)])
        check_pool(
            case,
            "adaptive_avg_pool",
            case.input(shape_of(case, draw_lengths(case, axes)), dtype),
            dtype,
            output_size=size,
        )


def nearest(x, **options):
    """Takes the pixels that PyTorch takes in fp32, since its fp64 settles ties in another way."""
    pixels = torch.arange(math.prod(x.shape[1:-1]), dtype=torch.float32).view(1, 1, *x.shape[1:-1])
    return x.flatten(1, -2)[:, functional.interpolate(pixels, **options)[0, 0].long()]


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "area"])
def test_interpolate(cases, axes, mode):
    for case in cases(10):
        choice, dtype, lengths = case.random.choice, case.floating_type(), draw_lengths(case, axes)
        factors = [choice([2, 3] + ([0.5, 0.3, 1.5, 1.7] if length > 3 else [1])) for length in lengths]
        options = choice([{"size": draw_lengths(case, axes)}, {"scale_factor": factors}]) | {"mode": mode}
        if mode == "linear":
            options |= {"mode": ["linear", "bilinear", "trilinear"][axes - 1], "align_corners": choice([False, True])}
        reference = nearest if mode.startswith("nearest") else channels_last(functional.interpolate)
        case.check(case.apply("interpolate", reference, case.input(shape_of(case, lengths), dtype), **options), dtype)


def test_one_scale_factor_and_the_linear_mode_serve_all_axes(cases):
    (case,) = cases(1)
    reference = channels_last(lambda x, **_: functional.interpolate(x, scale_factor=2, mode="trilinear"))
    case.check(
        case.apply("interpolate", reference, case.input([1, 2, 3, 4, 2]), scale_factor=[2], mode="linear"), "fp32"
    )


@pytest.mark.parametrize(
    ("op", "options", "pieces"),
    [
        ("max_pool3d", {"kernel_size": 2}, ["max_pool3d", "[1, 4, 6, 2]", "depth"]),
        ("max_pool2d", {}, ["kernel_size is []"]),
        ("avg_pool2d", {"kernel_size": 5}, ["avg_pool2d", "spans 5", "4x6"]),
        ("avg_pool2d", {"kernel_size": 2, "padding": 2}, ["padding is 2"]),
        ("adaptive_avg_pool2d", {"output_size": [2, 0]}, ["adaptive_avg_pool2d", "axis 2", "length of 0"]),
        ("interpolate", {}, ["either size or scale_factor"]),
        ("interpolate", {"size": 8, "scale_factor": [2]}, ["either size or scale_factor"]),
        ("interpolate", {"scale_factor": [2, 2, 2]}, ["scale_factor", "[1, 4, 6, 2]"]),
        ("interpolate", {"scale_factor": [0.2]}, ["axis 1", "length of 0"]),
        ("interpolate", {"size": 8, "align_corners": True}, ["align_corners"]),
        ("interpolate", {"size": 8, "mode": "trilinear"}, ["[1, 4, 6, 2]", "depth"]),
    ],
)
def test_errors(cases, op, options, pieces):
    (case,) = cases(1)
    case.refused(case.apply(op, None, case.input([1, 4, 6, 2]), **options), *pieces)

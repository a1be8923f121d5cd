import pytest
import torch
from torch.nn import functional


def channels_last(name):
    def reference(x, weight, bias, relu=False, **options):
        op = getattr(functional, f"{name}{x.dim() - 2}d")
        y = op(x.movedim(-1, 1).contiguous(), weight.movedim(-1, 1).contiguous(), bias, **options).movedim(1, -1)
        return y.relu() if relu else y

    return reference


def draw(case, axes):
    """Options for each axis, the kernel's size, and the number of positions that it spans."""
    choice = case.random.choice
    size = [choice([1, 2, 3, 3, 4]) for _ in range(axes)]
    choices = {"stride": [1, 1, 2, 3], "padding": [0, 0, 1, 1, 3], "dilation": [1, 1, 1, 2, 3]}
    options = {name: [choice(values) for _ in size] for name, values in choices.items()}
    return options, size, [dilation * (each - 1) + 1 for dilation, each in zip(options["dilation"], size)]


def check(case, name, lengths, size, options):
    choice, dtype = case.random.choice, case.floating_type()
    groups = choice([1, 1, 1, 2, 5])
    channels, filters = (groups * choice([1, 2, 3, 8, 16, 17] if groups < 5 else [1, 1, 2]) for _ in range(2))
    first, last = (filters, channels) if name == "conv" else (channels, filters)
    x = case.input([choice([0, 1, 2, 2, 3]), *lengths, channels], dtype, role=choice([None, None, "constant"]))
    weight = case.input([first, *size, last // groups], dtype, role=choice([None, None, None, "constant"]))
    bias = case.input([filters], dtype) if choice([True, False]) else None
    op = choice([name, f"{name}{len(size)}d"])
    case.check(case.apply(op, channels_last(name), x, weight, bias, groups=groups, **options), dtype)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_conv(cases, axes):
    for case in cases(25):
        options, size, spans = draw(case, axes)
        room = [case.random.randrange(24 // axes**2 + 2) for _ in size]
        lengths = [max(span - 2 * pad, 1) + more for span, pad, more in zip(spans, options["padding"], room)]
        check(case, "conv", lengths, size, options)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_conv_transpose(cases, axes):
    for case in cases(25):
        options, size, spans = draw(case, axes)
        lengths = [case.random.randint(1, 12 // axes) for _ in size]
        whole = [(length - 1) * stride + span for length, stride, span in zip(lengths, options["stride"], spans)]
        options["padding"] = [min(pad, (length - 1) // 2) for pad, length in zip(options["padding"], whole)]
        options["output_padding"] = [
            case.random.randrange(max(*each)) for each in zip(options["stride"], options["dilation"])
        ]
        check(case, "conv_transpose", lengths, size, options)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_the_layers_of_a_unet(cases, axes):
    for case in cases(6):
        lengths = [case.random.randint(1, 12 // axes) for _ in range(axes)]
        check(case, "conv", lengths, [3] * axes, {"padding": 1})
    for case in cases(6):
        check(case, "conv_transpose", [case.random.randint(1, 5) for _ in range(axes)], [2] * axes, {"stride": 2})


@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_a_stride_of_1_with_channels_that_fill_vectors(cases, name):
    for index, case in enumerate(cases(18)):
        choice, dtype, axes = case.random.choice, case.floating_type(), 1 + index % 3
        size = [choice([1, 2, 3, 3]) for _ in range(axes)]
        lengths = [each + case.random.randrange(18 // axes**2 + 1) for each in size]
        lengths = [37, 60] if index == 1 else lengths  # Several bands, of which the last is shorter.
        channels, filters = choice([16, 32]), choice([16, 48])
        first, last = (filters, channels) if name == "conv" else (channels, filters)
        x, weight = case.input([choice([1, 3]), *lengths, channels], dtype), case.input([first, *size, last], dtype)
        bias = case.input([filters], dtype) if choice([True, False]) else None
        padding = [case.random.randrange(each) for each in size]
        case.check(case.apply(name, channels_last(name), x, weight, bias, padding=padding), dtype)


def test_a_fused_relu(cases):
    for case in cases(3):
        # Whole numbers, so that rounding decides no sign.
        x, weight, bias = (
            case.given(torch.randint(-2, 3, shape, generator=case.generator))
            for shape in ([2, 3, 4, 5, 4], [6, 2, 2, 2, 2], [6])
        )
        case.check(case.apply("conv3d", channels_last("conv"), x, weight, bias, groups=2, relu=True), "fp32")
    for case in cases(1):
        shapes = ([2, 4, 5, 16], [16, 2, 2, 16], [16])
        inputs = (case.given(torch.randint(-2, 3, shape, generator=case.generator)) for shape in shapes)
        case.check(case.apply("conv2d", channels_last("conv"), *inputs, relu=True), "fp32")


@pytest.mark.parametrize(("name", "weight"), [("conv", [4, 3, 4]), ("conv_transpose", [4, 2, 4])])
def test_autocast(cases, name, weight):
    for case in cases(2):
        inputs = case.input([2, 9, 4]), case.input(weight), case.input([4])
        case.check(case.apply(name, channels_last(name), *inputs, stride=2), "bf16", 4, autocast="bf16")


@pytest.mark.parametrize(
    ("op", "x", "weight", "options", "pieces"),
    [
        ("conv3d", [1, 4, 4, 2], [8, 3, 3, 2], {}, ["conv3d", "[1, 4, 4, 2]", "[8, 3, 3, 2]", "depth"]),
        ("conv1d", [1, 9, 4], [6, 3, 4], {"groups": 2}, ["conv1d", "[1, 9, 4]", "[6, 3, 4]", "2 groups"]),
        ("conv1d", [1, 9, 4], [6, 3, 4], {"groups": 0}, ["0 groups"]),
        ("conv2d", [1, 4, 9, 2], [8, 3, 3, 2], {"dilation": 2}, ["conv2d", "spans 5", "4x9"]),
        ("conv2d", [1, 4, 4, 2], [8, 3, 3, 2], {"stride": [1, 1, 1]}, ["stride is [1, 1, 1]", "2 spatial axes"]),
        ("conv2d", [1, 4, 4, 2], [8, 3, 3, 2], {"stride": 0}, ["stride", "from 1"]),
        ("conv_transpose2d", [1, 4, 4, 2], [8, 2, 2, 2], {}, ["conv_transpose2d", "[1, 4, 4, 2]", "[8, 2, 2, 2]"]),
        ("conv_transpose1d", [1, 4, 2], [2, 2, 3], {"stride": 2, "output_padding": 2}, ["output_padding"]),
        ("conv_transpose1d", [1, 1, 2], [2, 2, 3], {"padding": 1}, ["padding of 1 leaves nothing"]),
    ],
)
def test_errors(cases, op, x, weight, options, pieces):
    (case,) = cases(1)
    case.refused(case.apply(op, None, case.input(x), case.input(weight), None, **options), *pieces)

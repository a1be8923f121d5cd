import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from cases import FLOATING
from views import broadcasting_to, check_refusal, random_shape, view_input

SAME_TYPE = "neg abs sign floor ceil round sqrt sin cos erf tanh sigmoid relu silu".split()
FP32 = "square rsqrt reciprocal exp expm1 log log1p".split()
POSITIVE = "sqrt rsqrt reciprocal log log1p".split()
COMPARISONS = "eq ne lt le gt ge logical_and logical_or".split()
SPECIAL = [0.0, 1.0, -1.0, 0.5, 2.5, -3.0, math.inf, -math.inf, math.nan]


def function(name):
    return getattr(torch, name, None) or getattr(F, name)


def with_number(reference):
    """An absent input stands for the argument `number`."""

    def call(*inputs, number):
        dtype = torch.float64 if isinstance(number, float) else torch.int64
        return reference(*(torch.tensor(number, dtype=dtype) if x is None else x for x in inputs))

    return call


def common(first, second):
    return first if first == second else "fp32" if {first, second} & set(FLOATING) else "int32"


def pair(case, types, low=-2, high=2, number=None):
    """Two inputs that broadcast. One of them may be absent, for `number`."""
    shape = random_shape(case)
    inputs = [view_input(case, broadcasting_to(case, shape), dtype, low, high) for dtype in types]
    if number is not None and case.random.random() < 0.3:
        absent = case.random.randrange(2)
        inputs[absent], types = None, [types[1 - absent]] * 2
    return inputs, common(*types)


def floating_types(case):
    first = case.floating_type()
    return [first, first if case.random.random() < 0.7 else case.floating_type()]


@pytest.mark.parametrize("name", SAME_TYPE + FP32)
def test_functions(cases, name):
    for case in cases(5):
        dtype = case.floating_type()
        x = view_input(case, random_shape(case), dtype, 0.1 if name in POSITIVE else -4, 4)
        case.check(case.apply(name, function(name), x), "fp32" if name in FP32 else dtype, gradient_roundings=4)


def test_functions_with_settings(cases):
    choices = [
        ("gelu", {"approximate": "none"}),
        ("gelu", {"approximate": "tanh"}),
        ("leaky_relu", {"negative_slope": 0.25}),
        ("elu", {"alpha": 1.5}),
        ("softplus", {"beta": 8}),
        ("clamp", {"min": -1.001, "max": 0.501}),
        ("clamp", {"min": None, "max": 0.501}),
        ("clamp", {"min": 1.001, "max": -1.001}),
    ]
    for case, (name, settings) in zip(cases(24), choices * 3):
        dtype = case.floating_type()
        y = case.apply(name, function(name), view_input(case, random_shape(case), dtype, -5, 5), **settings)
        case.check(y, "fp32" if name == "softplus" else dtype, gradient_roundings=4)


@pytest.mark.parametrize("name", [*SAME_TYPE, *FP32, "isnan", "isfinite", "logical_not"])
def test_special_values(cases, name):
    (case,) = cases(1)
    y = case.apply(name, function(name), case.given(torch.tensor(SPECIAL), role="constant"))
    case.check(y, "uint8" if y.expected.dtype == torch.bool else "fp32")


@pytest.mark.parametrize(
    ("name", "low", "high", "signed"),
    [
        ("log", -37, 38, False),
        ("log1p", -30, 30, False),
        ("expm1", -30, 1.5, True),
        ("erf", -30, 1, True),
        ("sin", -15, 38, True),
        ("cos", -15, 38, True),
    ],
)
def test_relative_error_over_all_magnitudes(cases, name, low, high, signed):
    """Divides by PyTorch's result, so that small values count as much as large ones."""
    (case,) = cases(1)
    values = 10 ** (low + (high - low) * torch.rand(2000, generator=case.generator))
    x = case.given(torch.cat([values, -values]) if signed else values, role="constant")
    y = case.apply(name, function(name), x)
    case.check(case.apply("divide", torch.divide, y, case.given(y.expected, role="constant")), "fp32", roundings=1)


@pytest.mark.parametrize("name", "add subtract multiply divide pow maximum minimum remainder".split())
def test_arithmetic(cases, name):
    for case in cases(15):
        number = case.random.choice([2, 3, 0.5, 1.25])
        inputs, dtype = pair(
            case, floating_types(case), 0.5 if name in ("divide", "pow", "remainder") else -2, 2, number
        )
        y = case.apply(name, with_number(function(name)), *inputs, number=number)
        case.check(y, "fp32" if name == "pow" else dtype, gradient_roundings=16 if dtype == "fp32" else 6)


@pytest.mark.parametrize("name", ["pow", "maximum", "minimum", "divide", *COMPARISONS])
def test_all_pairs_of_special_values(cases, name):
    (case,) = cases(1)
    x, y = (case.given(torch.tensor(SPECIAL).reshape(shape), role="constant") for shape in ([-1, 1], [-1]))
    case.check(case.apply(name, function(name), x, y), "uint8" if name in COMPARISONS else "fp32")


@pytest.mark.parametrize("name", ["maximum", "minimum", "remainder"])
def test_ties_and_signs(cases, name):
    (case,) = cases(1)
    x, y = (case.given(torch.tensor([-3.0, -2, 2, 3, 7]).reshape(shape)) for shape in ([-1, 1], [-1]))
    case.check(case.apply(name, function(name), x, y), "fp32")


@pytest.mark.parametrize("name", COMPARISONS)
def test_comparisons(cases, name):
    for case in cases(4):
        inputs, _ = pair(case, case.random.choices(["int32", "uint8", "bf16", "fp32"], k=2), 0, 3, 1)
        case.check(case.apply(name, with_number(function(name)), *inputs, number=1), "uint8")


@pytest.mark.parametrize("name", "add subtract multiply maximum minimum remainder".split())
def test_integer_arithmetic_does_not_wrap(cases, name):
    for case in cases(5):
        inputs, dtype = pair(case, case.random.choices(["int32", "uint8"], k=2), 1, 256, 200)
        y = case.apply(name, with_number(function(name)), *inputs, number=200)
        case.check(y, dtype if name in ("maximum", "minimum") else "int32")


def test_integers_beyond_fp32_are_exact(cases):
    (case,) = cases(1)
    x = case.input([40], "int32", 2**30, 2**30 + 8)
    shifted = case.apply("subtract", with_number(torch.subtract), x, None, number=2**30)
    odd = case.apply("remainder", with_number(torch.remainder), x, None, number=-2)
    is_third = case.apply("eq", with_number(torch.eq), x, None, number=2**30 + 3)
    case.check(case.apply("where", torch.where, is_third, odd, shifted), "int32")


def test_integers_meet_floats(cases):
    for case in cases(8):
        dtype = case.random.choice(["int32", "uint8"])
        mask = view_input(case, random_shape(case), dtype, 0, 2)
        other = case.input(mask.shape, case.floating_type()) if case.random.random() < 0.5 else None
        case.check(case.apply("multiply", with_number(torch.multiply), mask, other, number=0.5), "fp32")


def test_conversion(cases):
    for case in cases(20):
        source, target = case.random.sample([*FLOATING, "int32", "uint8"], 2)
        x = view_input(case, random_shape(case), source, 0, 200)
        case.check(
            case.apply("to", lambda x, dtype: x.double() if dtype in FLOATING else x.long(), x, dtype=target), target
        )


def test_conversion_stops_at_the_limits(cases):
    for case, target, low, high in zip(cases(2), ["uint8", "int32"], [0, -(2**31)], [255, 2**31]):
        x = case.given(torch.tensor([*SPECIAL, 300, -1e20]))
        case.check(
            case.apply("to", lambda x, dtype, a=low, b=high: x.nan_to_num().clamp(a, b).long(), x, dtype=target), target
        )


def test_where(cases):
    for case in cases(20):
        (x, y), dtype = pair(case, floating_types(case), number=1.5)
        mask = view_input(case, broadcasting_to(case, (x or y).shape), case.random.choice(["uint8", "int32"]), 0, 3)
        result = case.apply("where", with_number(lambda m, x, y: torch.where(m != 0, x, y)), mask, x, y, number=1.5)
        case.check(result, dtype, gradient_roundings=16 if dtype == "fp32" else 6)


def test_masked_fill(cases):
    for case in cases(12):
        dtype = case.random.choice([*FLOATING, "int32"])
        x = view_input(case, random_shape(case), dtype)
        mask = view_input(case, broadcasting_to(case, x.shape), "uint8", 0, 2)
        value = "-100" if dtype == "int32" else "-inf"
        case.check(
            case.apply("masked_fill", lambda x, m, value: x.masked_fill(m != 0, float(value)), x, mask, value=value),
            dtype,
        )


def test_nan_to_num(cases):
    for case, dtype in zip(cases(3), FLOATING):
        largest = torch.finfo(FLOATING[dtype]).max
        x = case.given(torch.tensor(SPECIAL), dtype)
        y = case.apply(
            "nan_to_num", lambda x, top=largest, **_: x.nan_to_num(3, top, -7), x, nan=3, posinf=None, neginf=-7
        )
        case.check(y, dtype, roundings=0, gradient_roundings=1)


def test_large_inputs_on_several_threads(cases):
    for case, shapes in zip(cases(3), [([300, 200], [200]), ([200, 300], [200, 1]), ([50001], [])]):
        x, y = (case.input(shape) for shape in shapes)
        if len(shapes[0]) == 2:
            x = case.apply("transpose", torch.transpose, case.input(shapes[0][::-1]), dim0=0, dim1=1)
        case.check(case.apply("multiply", torch.multiply, x, y), "fp32", gradient_roundings=64)


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "pieces"),
    [
        ("add", [([2, 3],), ([4, 2],)], {}, ["[2, 3] and [4, 2]"]),
        ("pow", [([2, 3],), ([4, 2],)], {}, ["[2, 3] and [4, 2]"]),
        ("gt", [([2, 3],), ([4, 2],)], {}, ["[2, 3] and [4, 2]"]),
        ("add", [None, None], {"number": 1}, ["numbers"]),
        ("where", [([2],), ([2],), ([2],)], {}, ["fp32", "comparison"]),
        ("where", [([2], "uint8", 0), ([2], "fp16"), None], {"number": -1e9}, ["too large for fp16"]),
        ("masked_fill", [([3],), ([2, 3], "uint8", 0)], {"value": 0}, ["[2, 3]", "[3]"]),
    ],
)
def test_errors(cases, name, inputs, arguments, pieces):
    check_refusal(cases, name, inputs, arguments, pieces)

import math

import pytest
import torch
from cases import FLOATING
from views import check_refusal, random_shape, view_input

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def some_dims(case, x):
    """None of them stands for all."""
    dims = case.random.sample(range(len(x.shape)), case.random.randint(0, len(x.shape)))
    return {"dim": [dim - case.random.choice([0, len(x.shape)]) for dim in dims], "keepdim": case.random.random() < 0.5}


def reduction(name):
    return lambda x, dim, **options: getattr(torch, name)(x, dim or list(range(x.dim())) or 0, **options)


def reduced(case, name, x, dim, **options):
    return case.apply(name, reduction(name), x, dim=dim, keepdim=False, **options)


@pytest.mark.parametrize("name", ["sum", "mean", "logsumexp", "amax", "amin", "var", "std"])
def test_reductions(cases, name):
    for case in cases(20):
        dtype = case.floating_type()
        x = view_input(case, random_shape(case, empty=name in ("sum", "logsumexp")), dtype, 1, 5, expand=name != "std")
        options = some_dims(case, x) | ({"correction": 0} if name in ("var", "std") else {})
        y = case.apply(name, reduction(name), x, **options)
        case.check(y, dtype if name in ("amax", "amin") else "fp32", gradient_roundings=64 if dtype == "fp32" else 4)


@pytest.mark.parametrize("name", ["sum", "amax", "amin"])
def test_integers(cases, name):
    for case in cases(8):
        dtype = case.random.choice(["int32", "uint8"])
        x = view_input(case, random_shape(case, empty=False), dtype, 0, 256)
        case.check(case.apply(name, reduction(name), x, **some_dims(case, x)), "int32" if name == "sum" else dtype)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_first_extreme_value(cases, name):
    for case in cases(15):
        x = view_input(
            case, random_shape(case, 1, empty=False), case.random.choice([*FLOATING, "int32", "uint8"]), 0, 9
        )
        dim = case.random.choice([None, *range(len(x.shape))])
        case.check(case.apply(name, getattr(torch, name), x, dim=dim, keepdim=case.random.random() < 0.5), "int32")


@pytest.mark.parametrize("name", ["sum", "amax", "amin", "logsumexp", "argmax", "argmin", "softmax", "log_softmax"])
def test_nan_and_infinities(cases, name):
    for case, dim in zip(cases(2), [0, 1]):
        values = torch.rand([5, 150], generator=case.generator)
        values[0, 70] = values[0, 149] = math.nan
        values[1, 3], values[2, :100], values[3] = math.inf, -math.inf, -math.inf
        x = case.given(values if dim else values.T, role="constant")
        options = {"dim": dim} if "soft" in name else {"dim": dim if "arg" in name else [dim], "keepdim": False}
        case.check(case.apply(name, getattr(torch, name), x, **options), "int32" if "arg" in name else "fp32")


@pytest.mark.parametrize(("shape", "dim"), [([70001], 0), ([2, 30000, 3], 1), ([140, 2100], 0), ([3, 140000], 1)])
def test_long_axes(cases, shape, dim):
    for case, name in zip(cases(2), ["var", "argmax"]):
        x = case.input(shape, "fp32", 1000, 1010, role="constant")
        if name == "var":
            case.check(reduced(case, name, x, [dim], correction=1), "fp32")
        else:
            case.check(case.apply(name, torch.argmax, x, dim=dim, keepdim=False), "int32")


@pytest.mark.parametrize("width", [1, 8])
def test_a_sum_of_millions_stays_accurate(cases, width):
    """Equal terms are the worst case: a single running total would be off by 3%."""
    (case,) = cases(1)
    x = case.given(torch.full([width], 0.1), role="constant")
    x = case.apply("expand", lambda x, shape: x.expand(shape), x, shape=[4_000_000 // width, width])
    case.check(reduced(case, "sum", x, [0]), "fp32", roundings=4)


def test_the_mean_of_no_values_is_zero(cases):
    (case,) = cases(1)
    case.check(case.apply("mean", lambda x, **a: x.sum(**a), case.input([0, 3]), dim=[0], keepdim=False), "fp32")


def test_std_of_equal_values_has_no_gradient(cases):
    (case,) = cases(1)
    case.check(reduced(case, "std", case.given(torch.tensor([[2.0, 2, 2], [1, 2, 4]])), [1], correction=1), "fp32")


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(cases, name):
    for case in cases(15):
        dtype = case.floating_type()
        x = view_input(case, random_shape(case, 1), dtype, 95, 100, expand=False)
        y = case.apply(name, getattr(torch, name), x, dim=case.random.choice([-1, *range(len(x.shape))]))
        case.check(y, dtype if name == "softmax" else "fp32", gradient_roundings=8)


@pytest.mark.parametrize(
    ("name", "shape", "dim", "pieces"),
    [
        ("sum", [2, 3], [2], ["dimension 2", "[2, 3]"]),
        ("mean", [2, 3], [1, -1], ["twice"]),
        ("amax", [0, 3], [0], ["[0, 3]", "empty"]),
        ("argmin", [0, 3], None, ["[0, 3]", "empty"]),
        ("softmax", [2, 3], -3, ["dimension -3", "[2, 3]"]),
    ],
)
def test_errors(cases, name, shape, dim, pieces):
    check_refusal(cases, name, [(shape,)], {"dim": dim, "keepdim": False}, pieces)

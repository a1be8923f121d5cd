import pytest
import torch
from cases import FLOATING
from views import random_shape, view_input

TYPES = [*FLOATING, "int32", "uint8"]


def test_full(cases):
    for case, dtype in zip(cases(5), TYPES):
        arguments = {"shape": random_shape(case), "value": 7, "dtype": dtype}
        case.check(
            case.apply("full", lambda _, shape, value, dtype: torch.full(shape, value), case.input([]), **arguments),
            dtype,
            0,
        )


@pytest.mark.parametrize("name", ["zeros_like", "ones_like"])
def test_like(cases, name):
    for case, dtype in zip(cases(5), TYPES):
        case.check(case.apply(name, getattr(torch, name), view_input(case, random_shape(case), dtype, 0, 9)), dtype, 0)


@pytest.mark.parametrize("bounds", [(0, 700, 1), (-3, 8, 4), (9, -2, -3), (4, 4, 1), (5, 0, 1)])
def test_arange(cases, bounds):
    (case,) = cases(1)
    arguments = dict(zip(["start", "end", "step"], bounds))
    case.check(
        case.apply("arange", lambda *_, **__: torch.tensor(range(*bounds)), case.input([]), **arguments), "int32"
    )

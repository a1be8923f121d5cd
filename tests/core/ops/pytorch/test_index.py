import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from cases import FLOATING
from views import check_refusal, random_shape, view_input


def table_and_dim(case, types):
    dtype = case.random.choice(types)
    x = view_input(case, random_shape(case, 1, empty=False), dtype, 0, 100)
    return x, dtype, case.random.randrange(-len(x.shape), len(x.shape))


def indices_for(case, x, dim):
    shape = [size if case.random.random() < 0.8 else size // 2 for size in x.shape]
    shape[dim] = case.random.choice([0, 1, 3, 7, 7])
    return view_input(case, shape, case.random.choice(["int32", "int32", "uint8"]), 0, min(x.shape[dim], 256))


def gather(x, index, dim):
    return torch.gather(x, dim, index)


def index_select(x, index, dim):
    return torch.index_select(x, dim, index)


def scatter_add(x, index, source, dim):
    return torch.scatter_add(x.double(), dim, index, source.double()[tuple(map(slice, index.shape))])


def test_gather(cases):
    for case in cases(25):
        x, dtype, dim = table_and_dim(case, [*FLOATING, "int32", "uint8"])
        case.check(case.apply("gather", gather, x, indices_for(case, x, dim), dim=dim), dtype, 0, 4)


def test_index_select(cases):
    for case in cases(25):
        x, dtype, dim = table_and_dim(case, [*FLOATING, "int32", "uint8"])
        index = view_input(case, [case.random.choice([0, 1, 6])], "int32", 0, x.shape[dim])
        case.check(case.apply("index_select", index_select, x, index, dim=dim), dtype, 0, 4)


def test_scatter_add(cases):
    for case in cases(25):
        x, dtype, dim = table_and_dim(case, [*FLOATING, "int32"])
        index = indices_for(case, x, dim)
        source = view_input(case, [size + case.random.choice([0, 0, 1]) for size in index.shape], dtype, 0, 100)
        case.check(case.apply("scatter_add", scatter_add, x, index, source, dim=dim), "fp32", 2, 4)


def test_messages_along_many_edges(cases):
    """As a graph network sends them. That takes several threads on the CPU, and several tables on a GPU."""
    (case,) = cases(1)
    nodes, senders = case.input([50, 24]), case.input([2200], "int32", 0, 50)
    receivers = case.apply(
        "expand", lambda x, shape: x.expand(shape), case.input([2200, 1], "int32", 0, 50), shape=[-1, 24]
    )
    messages = case.apply("index_select", index_select, nodes, senders, dim=0)
    case.check(case.apply("scatter_add", scatter_add, nodes, receivers, messages, dim=0), "fp32")


@pytest.mark.parametrize("dtype", [*FLOATING, "uint8"])
def test_an_index_out_of_range_shows(cases, dtype):
    def reference(x, index, dim):
        is_valid = (index >= 0) & (index < 3)
        return torch.where(is_valid[:, None], x[index.clamp(0, 2)], 255 if dtype == "uint8" else math.nan)

    for case, width in zip(cases(2), [3, 16]):
        index = case.given(torch.tensor([2, -1, 3, 0, 2**31 - 1, -(2**31)]), "int32")
        case.check(case.apply("index_select", reference, case.input([3, width], dtype, 0, 9), index, dim=0), dtype)


def test_scattering_out_of_range_shows(cases):
    (case,) = cases(1)
    x, source = (case.given(torch.ones(2, 2), role="constant") for _ in range(2))
    index = case.given(torch.tensor([[1, 1], [2, 1]]), "int32")
    expected = torch.tensor([[1, 3], [math.nan, 2]])
    case.check(case.apply("scatter_add", lambda *_, dim: expected, x, index, source, dim=1), "fp32")


def test_one_hot(cases):
    def reference(labels, classes):
        return torch.where(
            ((labels >= 0) & (labels < classes))[..., None], F.one_hot(labels % classes, classes), math.nan
        )

    for case in cases(5):
        case.check(
            case.apply("one_hot", reference, view_input(case, random_shape(case), "int32", -1, 6), classes=5), "fp32"
        )


@pytest.mark.parametrize("name", ["tril", "triu"])
def test_triangles(cases, name):
    for case in cases(8):
        dtype = case.random.choice([*FLOATING, "int32", "uint8"])
        x = view_input(case, random_shape(case, 2), dtype, 0, 100)
        case.check(case.apply(name, getattr(torch, name), x, diagonal=case.random.randint(-9, 9)), dtype, 0, 4)


@pytest.mark.parametrize(
    ("name", "inputs", "pieces"),
    [
        ("gather", [([2, 3],), ([3, 3], "int32")], ["[3, 3]", "[2, 3]"]),
        ("gather", [([2, 3],), ([2], "int32")], ["[2]", "[2, 3]"]),
        ("gather", [([2, 3],), ([2, 3],)], ["fp32", "int32"]),
        ("index_select", [([2, 3],), ([1, 2], "int32")], ["[2, 3]", "[1, 2]"]),
        ("scatter_add", [([2, 3],), ([2, 4], "int32"), ([2, 3],)], ["[2, 4]", "[2, 3]"]),
    ],
)
def test_errors(cases, name, inputs, pieces):
    check_refusal(cases, name, inputs, {"dim": 1}, pieces)

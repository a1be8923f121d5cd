import math

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from cases import FLOATING
from views import check_refusal, random_shape, sliced, view_input

MODES = ["constant", "reflect", "replicate", "circular"]


def any_input(case, least_rank=1, shape=None, empty=True):
    dtype = case.random.choice([*FLOATING, "int32", "uint8"])
    x = view_input(case, shape or random_shape(case, least_rank, empty), dtype, 0, 100)
    return x, dtype


def any_dim(case, x, added=0):
    return case.random.randrange(-len(x.shape) - added, len(x.shape) + added)


def check_exact(case, result, dtype):
    case.check(result, dtype, roundings=0, gradient_roundings=4)


def random_view(case, x):
    random, dim = case.random, any_dim(case, x)
    size = x.shape[dim]
    name = random.choice("slice narrow select transpose unsqueeze squeeze reshape reshape chunk split".split())
    if name == "slice":
        start, end = random.randint(-size - 1, size // 2), random.choice([-1, size, size + 5])
        return case.apply(name, sliced, x, dim=dim, start=start, end=end, step=random.randint(1, 3))
    if name == "narrow":
        return case.apply(name, torch.narrow, x, dim=dim, start=size // 3, length=size // 2)
    if name == "select" and size > 0 and len(x.shape) > 1:
        return case.apply(name, torch.select, x, dim=dim, index=random.randrange(-size, size))
    if name == "transpose":
        return case.apply(name, torch.transpose, x, dim0=dim, dim1=any_dim(case, x))
    if name == "squeeze" and len(x.shape) > 1:
        return case.apply(name, torch.squeeze, x, dim=dim)
    if name == "reshape" and math.prod(x.shape) > 0:
        cut = random.randint(0, len(x.shape) - 1)
        factor = math.gcd(math.prod(x.shape[cut : cut + 2]), random.choice([2, 4, 15]))
        return case.apply(name, torch.reshape, x, shape=[*x.shape[:cut], factor, -1, *x.shape[cut + 2 :]])
    if name == "chunk":
        return case.apply(name, lambda x, part, **a: x.chunk(**a)[part], x, chunks=3, dim=dim, part=int(size > 1))
    if name == "split":
        sizes = [size // 3, size - size // 3]
        return case.apply(name, lambda x, sizes, dim, part: x.split(sizes, dim)[part], x, sizes=sizes, dim=dim, part=1)
    return case.apply("unsqueeze", torch.unsqueeze, x, dim=any_dim(case, x, 1))


def test_chains_of_views(cases):
    for case in cases(100):
        x, dtype = any_input(case)
        for _ in range(3):
            x = random_view(case, x)
        check_exact(case, x, dtype)


@pytest.mark.parametrize("shape", [[70, 130], [3, 64, 128], [9, 2, 200]])
def test_tiled_transposition(cases, shape):
    for case, dtype in zip(cases(3), ["fp32", "bf16", "uint8"]):
        check_exact(
            case, case.apply("transpose", torch.transpose, case.input(shape, dtype, 0, 100), dim0=0, dim1=-1), dtype
        )


@pytest.mark.parametrize(
    "slices",
    [
        [(0, 4, 6, 1), (0, 0, 4, 1)],
        [(1, 0, 6, 2), (1, 1, 6, 2)],
        [(0, 0, 3, 1), (0, 2, 5, 1)],
        [(0, 0, 3, 1), (1, 3, 6, 1)],
        [(0, 0, 5, 1), (0, 1, 6, 1), (1, 2, 3, 1), (0, 0, 6, 1)],
    ],
    ids=["tiling", "interleaved", "overlapping", "across", "more than the whole"],
)
def test_gradients_of_several_slices(cases, slices):
    for case, role, with_whole in zip(cases(4), ["parameter", "activation"] * 2, [False, False, True, True]):
        x = case.input([6, 6], role=role)
        parts = [case.apply("slice", sliced, x, **dict(zip(["dim", "start", "end", "step"], each))) for each in slices]
        flat = [case.apply("reshape", torch.reshape, each, shape=[-1]) for each in parts + [x] * with_whole]
        case.random.shuffle(flat)
        check_exact(case, case.apply("cat", lambda *parts, dim: torch.cat(parts, dim), *flat, dim=0), "fp32")


def test_cat_and_stack(cases):
    for case in cases(30):
        name = case.random.choice(["cat", "stack"])
        first, dtype = any_input(case)
        dim, parts = any_dim(case, first, name == "stack"), [first]
        for _ in range(case.random.randint(0, 3)):
            shape = first.shape
            if name == "cat":
                shape[dim] = case.random.choice([0, 1, 8])
            parts.append(view_input(case, shape, dtype, 0, 100))
        if case.random.random() < 0.2:
            parts, dtype = [*parts, case.input(first.shape)], "fp32"
        check_exact(
            case, case.apply(name, lambda *parts, dim, op=name: getattr(torch, op)(parts, dim), *parts, dim=dim), dtype
        )


def test_flip_and_roll(cases):
    for case in cases(20):
        x, dtype = any_input(case)
        x = case.apply("flip", torch.flip, x, dims=case.random.sample(range(len(x.shape)), min(2, len(x.shape))))
        check_exact(
            case, case.apply("roll", torch.roll, x, shifts=case.random.randint(-9, 9), dims=any_dim(case, x)), dtype
        )


def padded(x, padding, mode, value):
    if MODES[mode] == "constant":
        return F.pad(x, padding, value=value)
    # PyTorch's other modes pad only the last dimensions of some ranks, so take one dimension at a time.
    for pair in range(len(padding) // 2):
        rows = x.transpose(-1 - pair, -1)
        longer = F.pad(rows.reshape(1, -1, rows.shape[-1]), padding[2 * pair : 2 * pair + 2], MODES[mode])
        x = longer.reshape(*rows.shape[:-1], -1).transpose(-1 - pair, -1)
    return x


@pytest.mark.parametrize("mode", MODES)
def test_pad(cases, mode):
    for case in cases(12):
        x, dtype = any_input(case, empty=mode == "constant")
        padding = []
        for size in x.shape[::-1][: case.random.randint(1, 3)]:
            most = min(3, {"reflect": size - 1, "circular": size}.get(mode, 3))
            padding += [case.random.randint(-(size // 2) if mode == "constant" else 0, most) for _ in range(2)]
        check_exact(case, case.apply("pad", padded, x, padding=padding, mode=MODES.index(mode), value=7), dtype)


def test_detach(cases):
    for case in cases(4):
        x = view_input(case, [3, 4])
        case.check(case.apply("multiply", torch.multiply, x, case.apply("detach", torch.detach, x)), "fp32")


def test_an_empty_batch_can_be_flattened(cases):
    (case,) = cases(1)
    case.check(case.apply("reshape", lambda x, shape: x.flatten(1), case.input([0, 3, 4]), shape=[0, -1]), "fp32")


@pytest.mark.parametrize(
    ("name", "shapes", "arguments", "pieces"),
    [
        ("reshape", [[2, 3]], {"shape": [4, -1]}, ["[2, 3] to [4, -1]"]),
        ("reshape", [[2, 3]], {"shape": [-1, -1]}, ["[2, 3] to [-1, -1]"]),
        ("expand", [[2, 3]], {"shape": [4, 3]}, ["[2, 3] to [4, 3]"]),
        ("permute", [[2, 3]], {"order": [1, -1]}, ["[1, -1]", "[2, 3]"]),
        ("transpose", [[2, 3]], {"dim0": 0, "dim1": 2}, ["dimension 2", "[2, 3]"]),
        ("select", [[2, 3]], {"dim": 1, "index": -4}, ["index -4", "[2, 3]"]),
        ("narrow", [[2, 3]], {"dim": 1, "start": 2, "length": 2}, ["[2, 3]"]),
        ("slice", [[2, 3]], {"dim": 1, "start": 0, "end": 2, "step": -1}, ["flip"]),
        ("split", [[2, 3]], {"dim": 1, "sizes": [1, 1], "part": 0}, ["[1, 1]", "[2, 3]"]),
        ("cat", [[2, 3], [3, 4]], {"dim": 0}, ["[2, 3] and [3, 4]"]),
        ("stack", [[2, 3], [3, 3]], {"dim": 0}, ["[2, 3] and [3, 3]"]),
        ("pad", [[2, 3]], {"padding": [3, 0], "mode": 1, "value": 0}, ["[3, 0]", "[2, 3]", "reflect"]),
        ("pad", [[2, 3]], {"padding": [1], "mode": 0, "value": 0}, ["[1]", "[2, 3]"]),
    ],
)
def test_errors(cases, name, shapes, arguments, pieces):
    check_refusal(cases, name, [(shape,) for shape in shapes], arguments, pieces)

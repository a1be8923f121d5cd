import pytest
import torch
import torch.nn.functional as F
from views import view_input

ACTIVATIONS = {"none": lambda x: x, "relu": F.relu, "silu": F.silu}


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def rms_norm(x, weight, eps):
    return F.rms_norm(x, weight.shape, weight, eps)


def group_norm(x, weight, bias, groups, eps, activation):
    # PyTorch's backward needs a weight wherever there is a bias.
    weight = torch.ones(x.shape[-1], dtype=x.dtype) if weight is None else weight
    normal = torch.group_norm(x.movedim(-1, 1).contiguous(), groups, weight, bias, eps)
    return ACTIVATIONS[activation](normal.movedim(1, -1))


@pytest.mark.parametrize("norm", [layer_norm, rms_norm])
@pytest.mark.parametrize("adds", [False, True])
def test_row_norms(cases, norm, adds):
    def add_and_norm(x, branch, *parameters, eps):
        return (x + branch) / 2 + norm(x + branch, *parameters, eps)

    for case in cases(12):
        random, dtype = case.random, case.floating_type()
        shape = [*random.choice([[], [0], [3], [2, 5], [130]]), random.choice([7, 16, 40, 136])]
        terms = [view_input(case, shape, dtype, -1, 2, expand=False) for _ in range(1 + adds)]
        parameters = [case.input(shape[-1:])]
        if norm is layer_norm:
            parameters.append(case.input(shape[-1:]) if random.random() < 0.7 else None)
        name, reference = (f"add_{norm.__name__}", add_and_norm) if adds else (norm.__name__, norm)
        result = case.apply(name, reference, *terms, *parameters, eps=random.choice([1e-12, 1e-5, 0.5]))
        case.check(result, dtype, roundings=3)


def test_rms_norm_of_an_fp32_stream_under_autocast(cases):
    for case in cases(4):
        half = case.random.choice(["fp16", "bf16"])
        case.check(
            case.apply("rms_norm", rms_norm, case.input([9, 24]), case.input([24]), eps=1e-6), half, autocast=half
        )


def test_group_norm(cases):
    for case in cases(40):
        random, dtype = case.random, case.floating_type()
        groups, size = random.choice([(1, 5), (3, 4), (4, 4), (8, 4), (2, 36), (5, 104)])
        shape = [random.choice([0, 1, 1, 2, 3, 9]), *random.choice([[], [7], [4, 5], [2, 3, 4]]), groups * size]
        x = view_input(case, shape, dtype, -1, 3, expand=False)
        weight, bias = (case.input(shape[-1:]) if random.random() < 0.8 else None for _ in range(2))
        options = {"groups": groups, "eps": random.choice([1e-5, 0.5]), "activation": random.choice(list(ACTIVATIONS))}
        case.check(case.apply("group_norm", group_norm, x, weight, bias, **options), dtype, roundings=3)


@pytest.mark.parametrize("shape", [[1, 20, 21, 22, 8], [2, 70, 90, 6], [5, 40, 40, 16]])
def test_group_norm_in_bands_with_a_large_mean(cases, shape):
    (case,) = cases(1)
    x = case.input(shape, low=1000, high=1004)
    result = case.apply(
        "group_norm",
        group_norm,
        x,
        case.input(shape[-1:]),
        case.input(shape[-1:]),
        groups=2,
        eps=1e-5,
        activation="silu",
    )
    # Rounding the mean to fp32 shifts all normalised values by up to 28 roundings. Some gradients add that up.
    case.check(result, "fp32", roundings=32, gradient_roundings=128)


def test_bad_arguments_of_norms(cases):
    options = {"eps": 1e-5, "activation": "none"}
    a, b, c, d, e = cases(5)
    a.refused(
        a.apply("group_norm", None, a.input([2, 3, 10]), None, None, groups=4, **options), "4 groups", "[2, 3, 10]"
    )
    b.refused(
        b.apply("group_norm", None, b.input([2, 8]), b.input([4]), None, groups=4, **options),
        "group_norm",
        "[2, 8]",
        "[4]",
    )
    c.refused(c.apply("rms_norm", None, c.input([2, 8]), c.input([2]), eps=1e-5), "rms_norm", "[2, 8]", "[2]")
    d.refused(
        d.apply("add_rms_norm", None, d.input([2, 8]), d.input([8]), d.input([8]), eps=1e-5),
        "add_rms_norm",
        "[2, 8]",
        "[8]",
    )
    e.refused(e.apply("rms_norm", None, e.input([2, 8]), e.input([8]), eps=-1), "eps is -1")

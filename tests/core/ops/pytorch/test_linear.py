import pytest
import torch
import torch.nn.functional as F
from views import broadcasting_to, random_shape, view_input


def test_matmul(cases):
    for case in cases(120):
        random, dtype = case.random, case.floating_type()
        m, k, n = (random.choices([0, 1, 3, 8, 17, 32], [1, 5, 5, 8, 5, 5])[0] for _ in range(3))
        batch = random.choice([[], [1], [4], [4], [2, 3], [2, 3], [2, 1, 2], [0, 2]])
        a = [k] if random.random() < 0.1 else [*broadcasting_to(case, batch), m, k]
        b = [k] if random.random() < 0.1 else [*broadcasting_to(case, batch), k, n]
        # Positive values cannot cancel, so the error of a short result is relative to that result.
        operands = (view_input(case, shape, dtype, 0, 1) for shape in (a, b))
        case.check(case.apply("matmul", torch.matmul, *operands), dtype, gradient_roundings=8)


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "fp16"])
def test_matmul_of_matrices_that_exceed_the_cache(cases, dtype):
    for case in cases(2):
        a, b = view_input(case, [2, 9, 1100], dtype), view_input(case, [2, 1100, 40], dtype)
        case.check(case.apply("matmul", torch.matmul, a, b), dtype, roundings=4)


def test_matmul_converts_its_operands(cases):
    mixed, cast = cases(2)
    mixed.check(mixed.apply("matmul", torch.matmul, mixed.input([2, 3, 8], "bf16"), mixed.input([2, 8, 5])), "fp32")
    product = cast.apply("matmul", torch.matmul, view_input(cast, [2, 3, 8]), view_input(cast, [8, 5]))
    cast.check(product, "bf16", roundings=4, autocast="bf16")


@pytest.mark.parametrize(("a", "b"), [([2, 3], [4, 2]), ([3], [4]), ([], [1]), ([2, 3, 4], [5, 4, 3])])
def test_matmul_names_both_shapes(cases, a, b):
    (case,) = cases(1)
    case.refused(case.apply("matmul", None, case.input(a), case.input(b)), "matmul", str(a), str(b))


def merged_linear(x, *parameters):
    return torch.cat([F.linear(x, *layer) for layer in zip(parameters[::2], parameters[1::2])], -1)


def test_merged_linear(cases):
    for case in cases(20):
        random, dtype = case.random, case.floating_type()
        inputs = random.choice([5, 16])
        x = view_input(case, [*random.choice([[], [0], [7], [2, 9]]), inputs], dtype)
        parameters = []
        for outputs in random.choices([3, 8, 24], k=random.randint(1, 4)):
            role = random.choice([None, None, "constant"])
            parameters.append(case.input([outputs, inputs], dtype, role=role))
            parameters.append(case.input([outputs], dtype) if random.random() < 0.5 else None)
        case.check(case.apply("merged_linear", merged_linear, x, *parameters), dtype)


def test_swiglu(cases):
    for case in cases(30):
        dtype, shape = case.floating_type(), random_shape(case, least_rank=1)
        if case.random.random() < 0.5:
            # The gradient of an expanded input is a sum, whose large terms may cancel.
            gate, up = (view_input(case, shape, dtype, -6, 6, expand=False) for _ in range(2))
            result = case.apply("swiglu", lambda gate, up: F.silu(gate) * up, gate, up)
        else:
            x, width = view_input(case, [*shape[:-1], 2 * shape[-1]], dtype, -6, 6, expand=False), shape[-1]
            result = case.apply("swiglu", lambda x, width=width: F.silu(x[..., :width]) * x[..., width:], x)
        case.check(result, dtype, gradient_roundings=4)


def test_bad_shapes_of_merged_linear_and_swiglu(cases):
    a, b, c = cases(3)
    layers = [a.input([3, 4]), None, a.input([3, 5]), None]
    a.refused(a.apply("merged_linear", None, a.input([2, 4]), *layers), "merged_linear", "[2, 4]", "[3, 5]")
    b.refused(b.apply("swiglu", None, b.input([2, 5])), "swiglu", "[2, 5]")
    c.refused(c.apply("swiglu", None, c.input([2, 5]), c.input([5])), "swiglu", "[2, 5]", "[5]")

import math

import pytest
import torch
import torch.nn.functional as F
from views import broadcasting_to, sliced, view_input

SDPA = "scaled_dot_product_attention"


def attention(query, key, value, mask, is_causal=False, **options):
    if mask is not None and not mask.is_floating_point():
        mask = torch.where(mask != 0, 0.0, -math.inf).double()
    if mask is not None and is_causal:  # PyTorch takes only one of them.
        causal = torch.full([query.shape[-2], key.shape[-2]], -math.inf).triu(1)
        mask, is_causal = mask + causal, False
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, **options)


def draw_mask(case, scores):
    """It hides so many keys that some queries have none."""
    shape = broadcasting_to(case, scores)
    is_hidden = torch.rand(shape, generator=case.generator) < 0.4
    if case.random.random() < 0.5:
        return case.given(~is_hidden, "uint8")
    return case.given(torch.randn(shape, generator=case.generator).masked_fill(is_hidden, -math.inf))


def test_self_attention(cases):
    for case in cases(24):
        random, dtype = case.random, case.floating_type()
        batch, length, size = (
            random.choice([0, 1, 2, 2]),
            random.choice([1, 7, 33, 50, 65]),
            random.choice([5, 8, 32, 64]),
        )
        heads, key_heads = random.choice([([], []), ([2], [2]), ([4], [2]), ([3], [1])])
        inputs = [
            view_input(case, [batch, *each, length, size], dtype, -1, 1, expand=False)
            for each in (heads, key_heads, key_heads)
        ]
        options = {
            "is_causal": random.random() < 0.5,
            "scale": random.choice([None, 0.3]),
            "enable_gqa": heads != key_heads,
        }
        case.check(case.apply(SDPA, attention, *inputs, None, **options), dtype, roundings=4)


def test_attention_with_masks_and_other_sizes(cases):
    for case in cases(60):
        random, dtype = case.random, case.floating_type()
        queries, keys, size, value_size = (random.choice([1, 3, 8, 20]) for _ in range(4))
        batch = random.choice([[], [2], [2], [0], [2, 2]])
        heads, key_heads = random.choice([(2, 2), (4, 2), (3, 1)])
        key_batch = broadcasting_to(case, batch)
        shapes = (
            [*batch, heads, queries, size],
            [*key_batch, key_heads, keys, size],
            [*key_batch, key_heads, keys, value_size],
        )
        inputs = [view_input(case, shape, dtype, -1, 1, expand=False) for shape in shapes]
        mask = draw_mask(case, [*batch, heads, queries, keys]) if random.random() < 0.8 else None
        options = {
            "is_causal": random.random() < 0.3,
            "scale": random.choice([None, 0.3, -0.5]),
            "enable_gqa": heads == 4,
        }
        case.check(case.apply(SDPA, attention, *inputs, mask, **options), dtype, roundings=4)


def test_masked_attention_under_autocast(cases):
    (case,) = cases(1)
    inputs = [case.input([2, 2, 9, 8], low=-1, high=1) for _ in range(3)]
    case.check(
        case.apply(SDPA, attention, *inputs, draw_mask(case, [2, 2, 9, 9])), "bf16", roundings=4, autocast="bf16"
    )


def test_dropout_is_the_same_in_both_paths_and_for_a_part_of_the_batch(cases):
    (case,) = cases(1)
    inputs = [case.input([3, 2, 9, 8], role="constant") for _ in range(3)]

    def last_two(x):
        return case.apply("slice", sliced, x, dim=0, start=1, end=3, step=1)

    def dropped(*inputs, **options):
        return case.apply(SDPA, lambda query, *_, **__: query, *inputs, rate=0.5, **options)

    fused = last_two(dropped(*inputs, None))
    composed = dropped(*map(last_two, inputs), case.given(torch.ones(9), "uint8"), first_sample=1)
    case.check(case.apply("subtract", torch.subtract, fused, composed), "fp32", roundings=32)


def test_dropout_scales_the_weights_that_it_keeps(cases):
    (case,) = cases(1)
    query, key, value = (
        case.given(each, role="constant") for each in (torch.zeros(4, 2), torch.zeros(16, 2), torch.eye(16))
    )
    weights = case.apply(SDPA, lambda *_, **__: torch.zeros(4, 16), query, key, value, None, rate=0.5)
    # Each weight is 0 or 2 / 16, so it is 1 / 16 away from what it would be without dropout.
    gaps = case.apply("subtract", torch.subtract, weights, case.given(torch.full([4, 16], 1 / 16), role="constant"))
    case.check(case.apply("abs", torch.abs, gaps), "fp32")


@pytest.mark.parametrize(
    ("key", "value", "mask", "enable_gqa", "pieces"),
    [
        ([2, 4, 5, 7], [2, 4, 5, 8], None, False, ["[2, 4, 3, 8]", "[2, 4, 5, 7]"]),
        ([2, 4, 5, 8], [2, 4, 6, 8], None, False, ["[2, 4, 5, 8]", "[2, 4, 6, 8]"]),
        ([2, 2, 5, 8], [2, 2, 5, 8], None, False, ["set enable_gqa"]),
        ([2, 3, 5, 8], [2, 3, 5, 8], None, True, ["must divide"]),
        ([3, 4, 5, 8], [3, 4, 5, 8], None, False, ["do not broadcast"]),
        ([2, 4, 5, 8], [2, 4, 5, 8], [2, 5], False, ["[2, 5]", "[2, 4, 3, 5]"]),
    ],
)
def test_bad_shapes_of_attention(cases, key, value, mask, enable_gqa, pieces):
    (case,) = cases(1)
    inputs = [shape and case.input(shape) for shape in ([2, 4, 3, 8], key, value, mask)]
    case.refused(case.apply(SDPA, None, *inputs, enable_gqa=enable_gqa), SDPA, *pieces)


def rotary_embedding(x, frequencies, first, length, scale, heads):
    """As in transformers' Llama."""
    angles = torch.arange(first, first + length).double().outer(frequencies).repeat(1, 2).unsqueeze(1)
    size = angles.shape[-1]
    heads = x.shape[-1] // size if heads is None else heads
    rotated = x[..., : heads * size].unflatten(-1, (heads, size))
    left, right = rotated.chunk(2, -1)
    rotated = scale * (rotated * angles.cos() + torch.cat([-right, left], -1) * angles.sin())
    return torch.cat([rotated.flatten(-2), x[..., heads * size :]], -1)


def test_rotary_embedding(cases):
    for case in cases(24):
        random, dtype = case.random, case.floating_type()
        pairs, length, heads = random.choice([1, 3, 8, 16]), random.choice([1, 5, 40]), random.choice([1, 3])
        rest = random.choice([0, 0, 5, 16])
        x = view_input(case, [*random.choice([[], [0], [2], [2, 3]]), length, 2 * pairs * heads + rest], dtype)
        frequencies = case.given(0.9 * 1e4 ** (-torch.arange(pairs) / pairs), role="constant")
        options = {"first": random.choice([0, 7, 100_000]), "length": length, "scale": random.choice([1, 1.25])}
        result = case.apply(
            "rotary_embedding", rotary_embedding, x, frequencies, heads=heads if rest else None, **options
        )
        case.check(result, dtype)


@pytest.mark.parametrize(("shape", "heads"), [([2, 4, 8], None), ([2, 5, 12], None), ([2, 5, 16], 3)])
def test_bad_shapes_of_rotary_embedding(cases, shape, heads):
    (case,) = cases(1)
    result = case.apply(
        "rotary_embedding", None, case.input(shape), case.input([4]), first=0, length=5, scale=1, heads=heads
    )
    case.refused(result, "rotary_embedding", str(shape), "[5, 4]")

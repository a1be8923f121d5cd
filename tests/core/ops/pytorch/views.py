"""Draws inputs that are strided views, and shapes for them."""

import torch


def sliced(x, dim, start, end, step):
    return x[(slice(None),) * (dim % x.dim()) + (slice(start, end, step),)]


def view_input(case, shape, dtype="fp32", low=-2, high=2, role=None, expand=True):
    """Like `case.input`, but three times in four the input is a view: sliced with steps, permuted or expanded."""
    random, dims = case.random, range(len(shape))
    if not shape or random.random() < 0.25:
        return case.input(shape, dtype, low, high, role)
    # The gradient of an expanded input is a sum. Short ones keep its error within the callers' bounds.
    expanded = random.choice(dims) if expand and random.random() < 0.25 else None
    sizes = [1 if dim == expanded and size <= 8 else size for dim, size in enumerate(shape)]
    cuts = {dim: (random.choice([0, 1, 8]), random.choice([1, 1, 2])) for dim in random.sample(dims, 1)}
    cuts = cuts if random.random() < 0.6 else {}
    stored = [size * cuts[dim][1] + cuts[dim][0] if dim in cuts else size for dim, size in enumerate(sizes)]
    order = random.sample(dims, len(shape)) if random.random() < 0.6 else list(dims)

    x = case.input([stored[order.index(dim)] for dim in dims], dtype, low, high, role)
    x = case.apply("permute", lambda x, order: torch.permute(x, order), x, order=[order[dim] for dim in dims])
    for dim, (start, step) in cuts.items():
        x = case.apply("slice", sliced, x, dim=dim, start=start, end=stored[dim], step=step)
    if sizes != list(shape):
        x = case.apply("expand", lambda x, shape: x.expand(shape), x, shape=list(shape))
    assert x.shape == list(shape)
    return x


def random_shape(case, least_rank=0, empty=True):
    """Mostly small. Some have a size that fills vectors or passes a tile, and some have no elements."""
    random = case.random
    shape = [random.choice([1, 2, 3, 5, 8]) for _ in range(random.randint(least_rank, 4))]
    if shape and random.random() < 0.5:
        shape[random.randrange(len(shape))] = random.choice([16, 37, 64] if len(shape) > 2 else [40, 130, 520, 1100])
    if shape and empty and random.random() < 0.05:
        shape[random.randrange(len(shape))] = 0
    return shape


def broadcasting_to(case, shape):
    """A shape that broadcasts to `shape`."""
    random = case.random
    if random.random() < 0.4:
        return list(shape)
    return [size if random.random() < 0.6 else 1 for size in shape[random.randint(0, len(shape) // 2) :]]


def check_refusal(cases, name, inputs, arguments, pieces):
    """Each of `inputs` has the arguments of `case.input`. The error must name the op, and have all the pieces."""
    (case,) = cases(1)
    case.refused(case.apply(name, None, *(each and case.input(*each) for each in inputs), **arguments), name, *pieces)

"""`DistributedOptimizer`. The optimizer keeps its class, so a saved model knows nothing of ringfuse."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
from keras.optimizers import LossScaleOptimizer, Optimizer

import ringfuse.torch as hvd
from ringfuse.errors import UnsupportedError
from ringfuse.keras._gradient_reducer import GradientReducer, Options
from ringfuse.torch._buckets import Groups
from ringfuse.torch._compression import Compressor
from ringfuse.torch._process_sets import size_of
from ringfuse.torch._recording import updating
from ringfuse.torch._reduction import resolve_op

_REDUCER = "_ringfuse_reducer"


def without_loss_scale(optimizer: Optimizer) -> Optimizer:
    return optimizer.inner_optimizer if isinstance(optimizer, LossScaleOptimizer) else optimizer


def reducer_of(optimizer: Optimizer) -> GradientReducer | None:
    inner = without_loss_scale(optimizer)
    if any(map(reducer_of, getattr(inner, "optimizers", ()))):
        raise ValueError("a MultiOptimizer holds a DistributedOptimizer. Wrap the MultiOptimizer, and not its members")
    return getattr(inner, _REDUCER, None)


def optimizers_of(model: keras.Model) -> list[Optimizer]:
    """The compiled optimizer, and those that a custom `train_step` keeps in attributes, as a GAN's does."""
    found: dict[int, Optimizer] = {}
    for _, value in sorted(vars(model).items()):
        members = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else [value]
        found.update((id(member), member) for member in members if isinstance(member, Optimizer))
    return list(found.values())


def reducers_of(model: keras.Model) -> list[GradientReducer]:
    return [reducer for reducer in map(reducer_of, optimizers_of(model)) if reducer is not None]


def process_set_of(model: keras.Model) -> hvd.ProcessSet:
    """The ranks that train this model together."""
    sets = {reducer.options.process_set for reducer in reducers_of(model)}
    return max(sets, key=lambda each: (size_of(each), each.ranks), default=hvd.global_process_set)


def _reduce_first(apply: Callable[..., None]) -> Any:
    def reducing_apply(optimizer: Optimizer, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        reducer = reducer_of(optimizer)
        variables = None if trainable_variables is None else list(trainable_variables)
        if reducer is None or reducer.is_applying or not len(grads) or (variables is None and not optimizer.built):
            return apply(optimizer, grads, variables)  # Keras reports the mistakes among these.
        reduced = reducer.reduce(grads, optimizer._trainable_variables if variables is None else variables)
        if reduced is None:
            return None
        if isinstance(optimizer, LossScaleOptimizer):
            reduced = reducer.spread_overflow(reduced)
        reducer.is_applying = True
        try:
            with updating(optimizer):
                return apply(optimizer, reduced, variables)
        finally:
            reducer.is_applying = False

    return functools.wraps(apply)(reducing_apply)


def reduce_before_loss_scaling() -> None:
    """Has a LossScaleOptimizer look for overflows in the reduced gradients, so that all ranks skip the same steps.

    This changes the class, since `compile` makes such an optimizer by itself.
    """
    plain_stateless_apply = LossScaleOptimizer.stateless_apply

    @functools.wraps(plain_stateless_apply)
    def stateless_apply(optimizer: LossScaleOptimizer, *arguments: Any, **options: Any) -> Any:
        if reducer_of(optimizer) is not None:
            raise UnsupportedError("with stateless_apply, each rank would look for overflows alone. Use apply")
        return plain_stateless_apply(optimizer, *arguments, **options)

    LossScaleOptimizer.apply = _reduce_first(LossScaleOptimizer.apply)
    LossScaleOptimizer.stateless_apply = stateless_apply


def _validate_groups(groups: Any) -> Groups:
    if groups is None or (isinstance(groups, int) and groups >= 0):
        return groups or None
    is_nested = isinstance(groups, (list, tuple)) and all(isinstance(group, (list, tuple)) for group in groups)
    if not is_nested or not all(isinstance(member, keras.Variable) for group in groups for member in group):
        raise ValueError(f"groups is {groups!r}. Give a number of groups, or a list of lists of variables")
    members = [id(member) for group in groups for member in group]
    if len(set(members)) < len(members):
        raise ValueError("a variable is in groups twice. Put it in one group")
    return [[member.value for member in group] for group in groups]


def _validate(options: Options) -> Options:
    if options.op not in (hvd.Average, hvd.Sum, hvd.Adasum):
        raise ValueError("gradients are averaged or summed. Give op=hvd.Average or op=hvd.Sum")
    factor, passes = options.gradient_predivide_factor, options.backward_passes_per_step
    if factor != 1 and (options.op != hvd.Average or not factor > 0):
        raise ValueError("gradient_predivide_factor needs op=hvd.Average, and must be positive")
    if not isinstance(passes, int) or passes < 1:
        raise ValueError(f"backward_passes_per_step is {passes!r}. Give a whole number, 1 or more")
    if not hasattr(options.compression, "compress"):
        raise ValueError(f"compression is {options.compression!r}. Give hvd.Compression.none, .fp16 or .bf16")
    return options


def DistributedOptimizer(
    optimizer: Optimizer,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = hvd.Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = hvd.Average,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[keras.Variable]] | None = None,
    *,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    process_set: hvd.ProcessSet = hvd.global_process_set,
    scale_local_gradients: bool = True,
) -> Optimizer:
    """Makes an optimizer reduce gradients over the ranks before it clips and applies them, and returns it.

    `name`, `device_dense`, `device_sparse` and `sparse_as_dense` concern TensorFlow's graphs, and have no effect.

    Args:
        compression: The type on the wire.
        gradient_predivide_factor: An average is divided by this before the sum, and by the rest after it.
        op: How the ranks' gradients are combined.
        num_groups: An older name for a number of `groups`.
        groups: A number of buckets, or lists of variables that share a bucket.
        backward_passes_per_step: Each rank adds up this many batches' gradients before they are reduced and applied.
        average_aggregated_gradients: Divides that sum by `backward_passes_per_step`.
        process_set: The ranks that train together.
        scale_local_gradients: Divides the gradients of variables given to `register_local_var` by the number of ranks.
    """
    if not isinstance(optimizer, Optimizer):
        raise ValueError(
            f"the optimizer is a {type(optimizer).__module__}.{type(optimizer).__name__}. Give a Keras optimizer, such "
            "as keras.optimizers.Adam(); PyTorch's optimizers go to ringfuse.torch"
        )
    if num_groups:
        warnings.warn("`num_groups` is deprecated. Give `groups`", DeprecationWarning, stacklevel=2)
    options = Options(
        op=resolve_op(op),
        compression=compression,
        gradient_predivide_factor=gradient_predivide_factor,
        backward_passes_per_step=backward_passes_per_step,
        average_aggregated_gradients=average_aggregated_gradients,
        groups=_validate_groups(num_groups if groups is None else groups),
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
    )
    reducer, inner = GradientReducer(_validate(options)), without_loss_scale(optimizer)
    if reducer_of(inner) is None:
        inner.apply = functools.partial(_reduce_first(type(inner).apply), inner)
    setattr(inner, _REDUCER, reducer)
    optimizer.register_local_var = inner.register_local_var = reducer.register_local_var
    return optimizer


def PartialDistributedOptimizer(
    optimizer: Optimizer,
    *arguments: Any,
    local_layers: keras.Layer | Iterable[keras.Layer] | None = None,
    **options: Any,
) -> Optimizer:
    """A `DistributedOptimizer` with which each rank trains its own copy of `local_layers`."""
    layers = [local_layers] if isinstance(local_layers, keras.Layer) else list(local_layers or ())
    for layer in layers:
        if not isinstance(layer, keras.Layer):
            raise ValueError(f"local_layers holds a {type(layer).__name__}. Give Keras layers")
        if not layer.built:
            raise ValueError(f"the local layer {layer.name!r} has no weights yet. Build the model first")
    DistributedOptimizer(optimizer, *arguments, **options)
    for layer in layers:
        for variable in layer.weights:
            optimizer.register_local_var(variable)
    return optimizer

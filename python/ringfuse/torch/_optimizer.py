"""`DistributedOptimizer`."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ringfuse.errors import UnsupportedError
from ringfuse.torch import _settings
from ringfuse.torch._adasum import AdasumUpdate
from ringfuse.torch._backward import uncompiled
from ringfuse.torch._blocking import allreduce
from ringfuse.torch._buckets import Groups, ParameterEntry
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._grad_scaler import register_unscale_hooks
from ringfuse.torch._model_check import check_same_model, check_unsharded
from ringfuse.torch._optimizer_gradients import OptimizerGradients, default_names
from ringfuse.torch._optimizer_state import drop_zero_gradients, parameters_of
from ringfuse.torch._process_sets import ProcessSet, global_process_set, size_of
from ringfuse.torch._reduction import Adasum, Average, Reduction, Sum, resolve_op

_OP_NAMES = {Average: "Average", Sum: "Sum", Adasum: "Adasum"}


class _DistributedOptimizer(torch.optim.Optimizer):
    """The mixin that `DistributedOptimizer` puts in front of the optimizer's own class."""

    # The op decides which of these two is set. Neither is on a rank that is alone in the process set, or outside it.
    _gradients: OptimizerGradients | None
    _adasum: AdasumUpdate | None
    _parameter_names: dict[Tensor, str]
    _passes: int
    _was_synchronized: bool
    _skips_synchronize: bool
    op: int
    process_set: ProcessSet

    def __init__(self, *_arguments: Any, **_options: Any) -> None:
        raise UnsupportedError(
            "_DistributedOptimizer cannot be created or extended, since ringfuse has none of Horovod's private "
            "methods. Pass a plain optimizer to hvd.DistributedOptimizer"
        )

    @property
    def backward_passes_per_step(self) -> int:
        return self._passes

    @backward_passes_per_step.setter
    def backward_passes_per_step(self, passes: int) -> None:
        self.set_backward_passes_per_step(passes)

    def set_backward_passes_per_step(self, passes: int) -> None:
        self._passes = _validate_passes(passes)
        if self._gradients is not None:
            self._gradients.reducer.passes = passes

    def synchronize(self) -> None:
        """Reduces the gradients now. The last of a step's backward passes has done so already. Adasum reduces none."""
        if self._gradients is not None:
            self._gradients.synchronize()
        self._was_synchronized = True

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Within this, `step` does not reduce gradients again, nor those that were written by hand."""
        self._skips_synchronize = True
        try:
            yield
        finally:
            self._skips_synchronize = False

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within this, backward passes only add to this rank's gradients, as within DDP's `no_sync`.

        They do not count towards `backward_passes_per_step`. A later pass or `step` reduces what they have added.
        """
        with contextlib.nullcontext() if self._gradients is None else uncompiled(self._gradients.enter_no_sync)():
            yield

    def zero_grad(self, *arguments: Any, **options: Any) -> None:
        self._was_synchronized = False
        if self._gradients is not None:
            self._gradients.discard()
        super().zero_grad(*arguments, **options)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if self._gradients is not None:
            self._gradients.find_parameters()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy or a pickle is a plain optimizer, since the other ranks know nothing of its parameters."""
        base: Any = type(self).__bases__[1]
        state = {key: value for key, value in base.__getstate__(self).items() if key not in ("_gradients", "_adasum")}
        return object.__new__, (base,), state

    def _before_unscale(self) -> None:
        if self._gradients is not None and not self._skips_synchronize:
            self._gradients.ensure_reduced()

    def _after_unscale(self, found: dict[torch.device, Tensor], device: torch.device) -> None:
        if self._adasum is not None:
            self._adasum.share_overflow(found, device)

    def _prepare_step(self) -> None:
        drop_zero_gradients(self)
        if self._was_synchronized and not self._skips_synchronize:
            warnings.warn(
                "optimizer.step() called without optimizer.skip_synchronize() after optimizer.synchronize(), which "
                "can cost a second exchange. Leave synchronize() out, or step within skip_synchronize()",
                stacklevel=4,
            )
        self._was_synchronized = False
        if self._gradients is not None:
            self._gradients.prepare_step(self._skips_synchronize)

    def _after_closure(self, loss: Any) -> Any:
        self._prepare_step()
        if self._gradients is not None and isinstance(self, torch.optim.LBFGS):  # Its line search reads the loss.
            loss = torch.as_tensor(loss).detach()
            return allreduce(loss, name="L-BFGS loss", op=self.op, process_set=self.process_set)
        return loss

    def _step_with_adasum(self, run: Callable[..., Any], arguments: list[Any], options: dict[str, Any]) -> Any:
        assert self._adasum is not None
        drop_zero_gradients(self)
        with _post_hooks_deferred(self, arguments, options), self._adasum.step():
            return run(*arguments, **options)

    def _record_step(self) -> None:
        if self._gradients is not None:
            self._gradients.record_step()


@contextlib.contextmanager
def _post_hooks_deferred(optimizer: Any, arguments: list[Any], options: dict[str, Any]) -> Iterator[None]:
    """A step's hooks, such as one that averages the weights over time, must not see a rank's own weights."""
    registered = getattr(optimizer, "_optimizer_step_post_hooks", {})  # A wrapper of an optimizer may have none.
    hooks = dict(registered)
    registered.clear()
    try:
        yield
    finally:
        registered.update(hooks)
    for hook in hooks.values():
        hook(optimizer, (optimizer, *arguments), options)


def _wrap_step(base: Any, own_step: Any) -> Any:
    """`own_step` is a `step` that was set on the optimizer object, as an LR scheduler does."""
    prepare, record = uncompiled(_DistributedOptimizer._prepare_step), uncompiled(_DistributedOptimizer._record_step)
    after_closure = uncompiled(_DistributedOptimizer._after_closure)
    step_with_adasum = uncompiled(_DistributedOptimizer._step_with_adasum)

    def step(self: _DistributedOptimizer, closure: Any = None, *arguments: Any, **options: Any) -> Any:
        run = own_step or functools.partial(base.step, self)
        given = [closure, *arguments] if closure is not None or arguments else []
        if self._adasum is not None:
            return step_with_adasum(self, run, given, options)
        if callable(closure):
            loss = run(lambda: after_closure(self, closure()), *arguments, **options)
        else:
            prepare(self)
            loss = run(*given, **options)
        record(self)
        return loss

    # A scheduler recognises its `step` by these attributes. Without `hooked`, PyTorch would run the step hooks twice.
    vars(step).update(getattr(own_step, "__dict__", {}), hooked=True)
    return step


def _make_distributed(optimizer: torch.optim.Optimizer) -> None:
    """Changes the object itself, so that older references to it reduce gradients too."""
    base = type(optimizer)
    members = {
        "step": _wrap_step(base, vars(optimizer).pop("step", None)),
        **{name: uncompiled(getattr(_DistributedOptimizer, name)) for name in ("synchronize", "zero_grad")},
    }
    optimizer.__class__ = type(base.__name__, (_DistributedOptimizer, base), members)


def _validate_passes(passes: int) -> int:
    if passes < 1:
        raise ValueError(f"backward_passes_per_step is {passes}. Give 1 or more")
    return passes


def _names_of(optimizer: torch.optim.Optimizer, named: Iterable[tuple[str, Tensor]] | None) -> dict[Tensor, str]:
    if named is None:
        return default_names(optimizer)
    pairs = list(named)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("named_parameters must be (name, parameter) pairs. Pass model.named_parameters()")
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"named_parameters has {repeated[0]!r} twice. Give each model's names a prefix")
    names = {parameter: name for name, parameter in pairs}
    for number, group in enumerate(optimizer.param_groups):
        for index, parameter in enumerate(group["params"]):
            if parameter not in names:
                raise ValueError(
                    f"named_parameters lacks parameter {index} of the optimizer's group {number}, of shape "
                    f"{list(parameter.shape)}. Name them all, or leave named_parameters out"
                )
    return names


def _validate_groups(groups: Groups) -> Groups:
    if groups is None or (isinstance(groups, int) and groups >= 0):
        return groups or None
    if not isinstance(groups, (list, tuple)) or not all(isinstance(group, Iterable) for group in groups):
        raise ValueError(f"groups is {groups!r}. Give a number of groups, or a list of lists of parameters")
    lists = [list(group) for group in groups]
    members = [parameter for group in lists for parameter in group]
    if not all(isinstance(parameter, Tensor) for parameter in members):
        raise ValueError("groups holds something that is not a tensor. Give lists of parameters")
    if len(set(map(id, members))) < len(members):
        raise ValueError("a parameter is in groups twice. Put it in one group")
    return lists


def DistributedOptimizer(
    optimizer: torch.optim.Optimizer,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: Compressor = Compression.none,
    backward_passes_per_step: int = 1,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: Groups = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Makes an optimizer reduce its gradients over the ranks during backward, and returns it.

    All members of `process_set` call this, and get a MismatchError if their parameters or settings differ.

    Args:
        named_parameters: Names for messages and the timeline, in the model's order.
        compression: The type on the wire.
        backward_passes_per_step: Gradients are accumulated over this many passes before they are reduced.
        op: `Average` or `Sum` of the gradients, or `Adasum` of the steps that the ranks take on their own gradients.
        gradient_predivide_factor: An average is divided by this before the sum, and by the rest after it.
        num_groups: An older name for a number of `groups`.
        groups: A number of buckets, or lists of parameters that share a bucket.
        sparse_as_dense: Sparse gradients are sent as dense ones.
    """
    op = resolve_op(op)
    if op not in _OP_NAMES:
        raise ValueError("an optimizer has no use for a min, a max or a product. Give op=hvd.Average, Sum or Adasum")
    if gradient_predivide_factor != 1 and (op != Average or not gradient_predivide_factor > 0):
        raise ValueError("gradient_predivide_factor needs op=hvd.Average, and must be positive")
    if num_groups:
        warnings.warn("`num_groups` is deprecated. Give `groups`", DeprecationWarning, stacklevel=2)
    groups = _validate_groups(num_groups if groups is None else groups)
    passes = _validate_passes(backward_passes_per_step)
    names = _names_of(optimizer, named_parameters)

    gradients, adasum = None, None
    if size_of(process_set) > 1 and process_set.included():
        stepped = set(map(id, parameters_of(optimizer)))
        entries = [ParameterEntry(name, parameter) for parameter, name in names.items() if id(parameter) in stepped]
        check_unsharded(entries)
        settings = {
            "op": _OP_NAMES[op],
            "compression": getattr(compression, "__name__", type(compression).__name__),
            "gradient_predivide_factor": str(float(gradient_predivide_factor)),
            "sparse_as_dense": str(bool(sparse_as_dense)),
            "RINGFUSE_CHECK_REPLICAS": str(_settings.replica_check_interval()),
            "HOROVOD_FUSION_THRESHOLD": str(_settings.fusion_bytes()),
        }
        entries = check_same_model(entries, settings, process_set)
        reduction = Reduction(op, 1 / gradient_predivide_factor, gradient_predivide_factor, process_set, compression)
        gradients = OptimizerGradients(optimizer, names, entries, reduction, passes, groups, sparse_as_dense)
        if op == Adasum:
            adasum = AdasumUpdate(gradients, groups)
        register_unscale_hooks(
            _DistributedOptimizer, _DistributedOptimizer._before_unscale, _DistributedOptimizer._after_unscale
        )

    if not isinstance(optimizer, _DistributedOptimizer):
        _make_distributed(optimizer)
    vars(optimizer).update(
        _gradients=gradients if adasum is None else None,
        _adasum=adasum,
        _parameter_names=names,
        _passes=passes,
        _was_synchronized=False,
        _skips_synchronize=False,
        op=op,
        gradient_predivide_factor=gradient_predivide_factor,
        sparse_as_dense=sparse_as_dense,
        process_set=process_set,
    )
    return optimizer

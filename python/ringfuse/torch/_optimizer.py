"""`DistributedOptimizer`."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ringfuse.torch import _settings
from ringfuse.torch._backward import uncompiled
from ringfuse.torch._blocking import allreduce
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._gradient_plan import Groups, Slot, agree_on_plan
from ringfuse.torch._optimizer_gradients import OptimizerGradients, default_names, require_replicas
from ringfuse.torch._optimizer_state import drop_zero_gradients, parameters_of
from ringfuse.torch._process_sets import ProcessSet, global_process_set, size_of
from ringfuse.torch._reduction import Average, Reduction, Sum, chosen_op

_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)  # New in PyTorch 2.3.


class _Distributed(torch.optim.Optimizer):
    """Comes before the program's optimizer among the bases of a class that is made for it."""

    _gradients: OptimizerGradients | None  # None where there is nobody to exchange with.
    _parameter_names: dict[Tensor, str]
    _passes: int
    _was_synchronized: bool
    _skips_synchronize: bool
    op: int
    process_set: ProcessSet

    @property
    def backward_passes_per_step(self) -> int:
        return self._passes

    @backward_passes_per_step.setter
    def backward_passes_per_step(self, passes: int) -> None:
        self.set_backward_passes_per_step(passes)

    def set_backward_passes_per_step(self, passes: int) -> None:
        self._passes = _checked_passes(passes)
        if self._gradients is not None:
            self._gradients.exchange.passes = passes

    def synchronize(self) -> None:
        """Reduces the gradients now. The last of a step's backward passes has done so already."""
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
        """A copy is of the program's own class, since it has other parameters and no ranks."""
        base: Any = type(self).__bases__[1]
        state = {key: value for key, value in base.__getstate__(self).items() if key != "_gradients"}
        return object.__new__, (base,), state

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
        if self._gradients is not None and isinstance(self, torch.optim.LBFGS):  # It decides by the loss too.
            loss = torch.as_tensor(loss).detach()
            return allreduce(loss, name="L-BFGS loss", op=self.op, process_set=self.process_set)
        return loss

    def _note_step(self) -> None:
        if self._gradients is not None:
            self._gradients.note_step()


def _param_groups_for(base: type) -> property:
    """A GradScaler looks for overflow before it calls `step`, and offers no hook. All ranks must judge alike.

    That takes a round even on a rank that has run no backward pass, or whose gradients were assigned.
    """
    inherited = getattr(base, "param_groups", None)

    def get(optimizer: Any) -> Any:
        is_scaler = not _is_compiling() and sys._getframe(1).f_globals.get("__name__", "").endswith("grad_scaler")
        if is_scaler and optimizer._gradients is not None and not optimizer._skips_synchronize:
            optimizer._gradients.settle()
        if isinstance(inherited, property):
            return inherited.__get__(optimizer)
        if "param_groups" not in vars(optimizer):
            raise AttributeError("param_groups")  # A wrapper's `__getattr__` has it.
        return vars(optimizer)["param_groups"]

    def put(optimizer: Any, groups: Any) -> None:
        vars(optimizer)["param_groups"] = groups

    return property(get, inherited.fset if isinstance(inherited, property) else put)


def _step_for(base: Any, own_step: Any) -> Any:
    """`own_step` is what a scheduler, for one, has put on the optimizer itself."""
    prepare, note = uncompiled(_Distributed._prepare_step), uncompiled(_Distributed._note_step)
    after_closure = uncompiled(_Distributed._after_closure)

    def step(self: _Distributed, closure: Any = None, *arguments: Any, **options: Any) -> Any:
        run = own_step or functools.partial(base.step, self)
        if callable(closure):
            loss = run(lambda: after_closure(self, closure()), *arguments, **options)
        else:
            prepare(self)
            loss = run(*([closure, *arguments] if closure is not None or arguments else []), **options)
        note(self)
        return loss

    # A scheduler knows its own `step` by these. Without `hooked`, PyTorch would run the step's hooks around this too.
    vars(step).update(getattr(own_step, "__dict__", {}), hooked=True)
    return step


def _make_distributed(optimizer: torch.optim.Optimizer) -> None:
    """Changes the object itself, so that nothing that holds it can train alone."""
    base = type(optimizer)
    members = {
        "param_groups": _param_groups_for(base),
        "step": _step_for(base, vars(optimizer).pop("step", None)),
        **{name: uncompiled(getattr(_Distributed, name)) for name in ("synchronize", "zero_grad")},
    }
    optimizer.__class__ = type(base.__name__, (_Distributed, base), members)


def _checked_passes(passes: int) -> int:
    if passes < 1:
        raise ValueError(f"backward_passes_per_step is {passes}. Give 1 or more")
    return passes


def _names_of(optimizer: torch.optim.Optimizer, named: Iterable[tuple[str, Tensor]] | None) -> dict[Tensor, str]:
    if named is None:
        return default_names(optimizer)
    pairs = list(named)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("named_parameters are no pairs of a name and a parameter. Pass model.named_parameters()")
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"named_parameters has {repeated[0]!r} twice. Give each model's names a prefix")
    names = {parameter: name for name, parameter in pairs}
    for number, group in enumerate(optimizer.param_groups):
        for place, parameter in enumerate(group["params"]):
            if parameter not in names:
                raise ValueError(
                    f"named_parameters lacks parameter {place} of the optimizer's group {number}, of shape "
                    f"{list(parameter.shape)}. Name them all, or leave named_parameters out"
                )
    return names


def _checked_groups(groups: Groups) -> Groups:
    if groups is None or (isinstance(groups, int) and groups >= 0):
        return groups or None
    if not isinstance(groups, (list, tuple)) or not all(isinstance(group, Iterable) for group in groups):
        raise ValueError(f"groups is {groups!r}. Give a number of groups, or a list of lists of parameters")
    lists = [list(group) for group in groups]
    members = [parameter for group in lists for parameter in group]
    if not all(isinstance(parameter, Tensor) for parameter in members):
        raise ValueError("groups holds something that is no tensor. Give lists of parameters")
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

    All members of `process_set` call this, and are refused if their parameters or settings differ.

    Args:
        named_parameters: Names for messages and the timeline, in the model's order.
        compression: The type on the wire.
        backward_passes_per_step: Gradients are accumulated over this many passes before they travel.
        op: `Average` or `Sum`.
        gradient_predivide_factor: An average is divided by this before the sum, and by the rest after it.
        num_groups: An older name for a number of `groups`.
        groups: A number of buckets, or lists of parameters that travel together.
        sparse_as_dense: Sparse gradients travel as dense ones.
    """
    if chosen_op(op) not in (Average, Sum):
        raise ValueError("gradients are averaged or summed. Give op=hvd.Average or op=hvd.Sum")
    if gradient_predivide_factor != 1 and (op != Average or not gradient_predivide_factor > 0):
        raise ValueError("gradient_predivide_factor needs op=hvd.Average, and must be positive")
    if num_groups:
        warnings.warn("`num_groups` is deprecated. Give `groups`", DeprecationWarning, stacklevel=2)
    groups = _checked_groups(num_groups if groups is None else groups)
    passes = _checked_passes(backward_passes_per_step)
    names = _names_of(optimizer, named_parameters)

    gradients = None
    if size_of(process_set) > 1 and process_set.included():
        stepped = set(map(id, parameters_of(optimizer)))
        slots = [Slot(name, parameter) for parameter, name in names.items() if id(parameter) in stepped]
        require_replicas(slots)
        settings = {
            "op": "Sum" if op == Sum else "Average",
            "compression": getattr(compression, "__name__", type(compression).__name__),
            "gradient_predivide_factor": str(float(gradient_predivide_factor)),
            "sparse_as_dense": str(bool(sparse_as_dense)),
            "RINGFUSE_CHECK_REPLICAS": str(_settings.replica_check_interval()),
            "HOROVOD_FUSION_THRESHOLD": str(_settings.fusion_bytes()),
        }
        slots = agree_on_plan(slots, settings, process_set)
        how = Reduction(op, 1 / gradient_predivide_factor, gradient_predivide_factor, process_set, compression)
        gradients = OptimizerGradients(optimizer, names, slots, how, passes, groups, sparse_as_dense)

    if not isinstance(optimizer, _Distributed):
        _make_distributed(optimizer)
    vars(optimizer).update(
        _gradients=gradients,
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

"""`DistributedOptimizer`."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ringfuse.torch import _settings
from ringfuse.torch._blocking import allreduce
from ringfuse.torch._compression import Compression, Compressor
from ringfuse.torch._gradient_exchange import GradientExchange
from ringfuse.torch._gradient_plan import Groups, Slot, agree_on_plan
from ringfuse.torch._job import job
from ringfuse.torch._process_sets import ProcessSet, global_process_set, id_of, size_of
from ringfuse.torch._reduction import Average, Reduction, Sum, chosen_op


class _Distributed(torch.optim.Optimizer):
    """Comes before the program's optimizer among the bases of a class that is made for it."""

    _exchange: GradientExchange | None  # None where there is nobody to exchange with.
    _wrapped: Any
    _parameter_names: dict[Tensor, str]
    _passes: int
    _was_synchronized: bool
    _skips_synchronize: bool
    op: int
    process_set: ProcessSet

    @property
    def param_groups(self) -> Any:
        # A GradScaler looks for overflow before it calls `step`, and offers no hook. If the step had fewer backward
        # passes than were announced, ranks would judge different gradients, and only some would take the step.
        if sys._getframe(1).f_globals.get("__name__", "").endswith("grad_scaler") and not self._skips_synchronize:
            self._settle()
        return self.__dict__["param_groups"]

    @param_groups.setter
    def param_groups(self, groups: Any) -> None:
        self.__dict__["param_groups"] = groups

    @property
    def backward_passes_per_step(self) -> int:
        return self._passes

    @backward_passes_per_step.setter
    def backward_passes_per_step(self, passes: int) -> None:
        self.set_backward_passes_per_step(passes)

    def set_backward_passes_per_step(self, passes: int) -> None:
        self._passes = _checked_passes(passes)
        if self._exchange is not None:
            self._exchange.passes = passes

    def synchronize(self) -> None:
        """Reduces the gradients now. The last of a step's backward passes has done so already."""
        if self._was_synchronized and self._exchange is not None:
            self._exchange.reduce()  # A step was left out, and the gradients may have been written by hand since.
        else:
            self._settle()
        self._was_synchronized = True

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Within this, `step` takes the gradients as they are."""
        self._skips_synchronize = True
        try:
            yield
        finally:
            self._skips_synchronize = False

    def step(self, closure: Callable[[], Any] | None = None, **options: Any) -> Any:
        if closure is not None:
            loss = super().step(lambda: self._evaluate(closure), **options)
        else:
            self._prepare_step()
            loss = super().step(**options)
        self._restart()
        # A scheduler that was made before wrapping looks here, by either name, and warns if no step was taken.
        self._wrapped._opt_called = True
        self._wrapped._step_count = getattr(self._wrapped, "_step_count", 0) + 1
        return loss

    # The base's step runs PyTorch's hooks. Without this mark, PyTorch would wrap this one in them too.
    step.hooked = True  # type: ignore[attr-defined]

    def zero_grad(self, *arguments: Any, **options: Any) -> None:
        self._restart()
        super().zero_grad(*arguments, **options)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        number, added = len(self.param_groups) - 1, self.param_groups[-1]["params"]
        for place, parameter in enumerate(added):
            self._parameter_names.setdefault(parameter, _default_name(number, place))
        if self._exchange is not None:
            self._exchange.add(Slot(self._parameter_names[parameter], parameter) for parameter in added)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        groups = self.param_groups
        super().load_state_dict(state_dict)
        # The wrapped optimizer has the same groups, and a scheduler may have been made for that one.
        for group, loaded in zip(groups, self.param_groups):
            group.update(loaded)
        self.param_groups = groups

    def _prepare_step(self) -> None:
        if self._skips_synchronize:
            return
        if not self._was_synchronized:
            self._settle()
            return
        warnings.warn(
            "optimizer.step() called without optimizer.skip_synchronize() after optimizer.synchronize(), so the "
            "gradients are reduced twice. Leave synchronize() out, or step within skip_synchronize()",
            stacklevel=3,
        )
        if self._exchange is not None:
            self._exchange.reduce()

    def _evaluate(self, closure: Callable[[], Any]) -> Any:
        loss = closure()
        if not self._skips_synchronize:
            self._settle()
        if self._exchange is not None and isinstance(self, torch.optim.LBFGS):  # It decides by the loss too.
            return allreduce(
                torch.as_tensor(loss).detach(), name="L-BFGS loss", op=self.op, process_set=self.process_set
            )
        return loss

    def _settle(self) -> None:
        if self._exchange is not None:
            self._exchange.settle()

    def _restart(self) -> None:
        self._was_synchronized = False
        if self._exchange is not None:
            self._exchange.restart()


def _default_name(group: int, place: int) -> str:
    return f"allreduce.noname.{group}.{place}"


def _checked_passes(passes: int) -> int:
    if passes < 1:
        raise ValueError(f"backward_passes_per_step is {passes}. Give 1 or more")
    return passes


def _names_of(optimizer: torch.optim.Optimizer, named: Iterable[tuple[str, Tensor]] | None) -> dict[Tensor, str]:
    places = {
        parameter: (number, place)
        for number, group in enumerate(optimizer.param_groups)
        for place, parameter in enumerate(group["params"])
    }
    if named is None:
        return {parameter: _default_name(*place) for parameter, place in places.items()}
    pairs = list(named)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("named_parameters are no pairs of a name and a parameter. Pass model.named_parameters()")
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"named_parameters has {repeated[0]!r} twice. Give each model's names a prefix")
    names = {parameter: name for name, parameter in pairs}
    for parameter, (number, place) in places.items():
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
    """Returns an optimizer of the same class and state, whose gradients are reduced over the ranks during backward.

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
    if isinstance(optimizer, _Distributed):
        raise ValueError("the optimizer is distributed already. Wrap it once")
    if chosen_op(op) not in (Average, Sum):
        raise ValueError("gradients are averaged or summed. Give op=hvd.Average or op=hvd.Sum")
    if gradient_predivide_factor != 1 and (op != Average or not gradient_predivide_factor > 0):
        raise ValueError("gradient_predivide_factor needs op=hvd.Average, and must be positive")
    if num_groups:
        warnings.warn("`num_groups` is deprecated. Give `groups`", DeprecationWarning, stacklevel=2)
    groups = _checked_groups(num_groups if groups is None else groups)
    passes = _checked_passes(backward_passes_per_step)
    names = _names_of(optimizer, named_parameters)

    exchange = None
    if size_of(process_set) > 1 and process_set.included():
        stepped = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        slots = [Slot(name, parameter) for parameter, name in names.items() if id(parameter) in stepped]
        settings = {
            "op": "Sum" if op == Sum else "Average",
            "compression": getattr(compression, "__name__", type(compression).__name__),
            "gradient_predivide_factor": str(float(gradient_predivide_factor)),
            "sparse_as_dense": str(bool(sparse_as_dense)),
            "HOROVOD_FUSION_THRESHOLD": str(_settings.fusion_bytes()),
        }
        slots = agree_on_plan(slots, settings, process_set)
        how = Reduction(op, 1 / gradient_predivide_factor, gradient_predivide_factor, process_set, compression)
        name = job().next_optimizer(id_of(process_set))
        exchange = GradientExchange(name, slots, how, passes, groups, sparse_as_dense)

    kind: Any = type(type(optimizer).__name__, (_Distributed, type(optimizer)), {})
    distributed = object.__new__(kind)
    # A scheduler puts a `step` of its own on the instance, which would step the wrapped optimizer instead.
    vars(distributed).update({key: value for key, value in vars(optimizer).items() if key != "step"})
    vars(distributed).update(
        _exchange=exchange,
        _wrapped=optimizer,
        _parameter_names=names,
        _passes=passes,
        _was_synchronized=False,
        _skips_synchronize=False,
        op=op,
        gradient_predivide_factor=gradient_predivide_factor,
        sparse_as_dense=sparse_as_dense,
        process_set=process_set,
    )
    return distributed

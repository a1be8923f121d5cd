"""Detects when a program accesses gradients that are not reduced yet, so that they can be reduced first.

PyTorch has no hook for that. So while a gradient waits between backward passes, its class is a subclass whose
`__torch_function__` sees every operation, from `clip_grad_norm_` to `.data`. A gradient that is None or sparse is
replaced by the reduction, so there it is the parameter that gets a subclass, with a `grad` property. Other parameters
keep their class, since `torch.compile` would compile the model again.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch._guards import TracingContext

from ringfuse.torch._backward import is_in_backward, uncompiled

_tracing_context = getattr(TracingContext, "try_get", TracingContext.get)  # The first is new in PyTorch 2.2.
_gradient_of = Tensor.grad.__get__


class _HookedGradient(Tensor):
    on_access: Callable[[], None]


def _torch_function(_kind: type, function: Any, kinds: Any, arguments: Any = (), options: Any = None) -> Any:
    for kind in kinds:
        if issubclass(kind, _HookedGradient):
            kind.on_access()
    with torch._C.DisableTorchFunctionSubclass():
        return function(*arguments, **(options or {}))


def _hooked_parameter_class(base: Any, on_access: Callable[[], None]) -> type:
    def gradient(parameter: Tensor) -> Any:
        on_access()
        return base.grad.__get__(parameter)

    def as_base_class(method: str) -> Callable[..., Any]:
        def call(parameter: Tensor, argument: object) -> Any:
            hooked, parameter.__class__ = type(parameter), base
            try:
                return getattr(parameter, method)(argument)
            finally:
                parameter.__class__ = hooked

        return call

    members: dict[str, Any] = {method: as_base_class(method) for method in ("__deepcopy__", "__reduce_ex__")}
    members["grad"] = property(gradient, base.grad.__set__, base.grad.__delete__)
    if base is Tensor:  # Or the results of operations would be of the subclass too.
        members["__torch_function__"] = torch._C._disabled_torch_function_impl
    return type(base.__name__, (base,), members)


class GradientAccessHook:
    def __init__(self, method: Callable[[], None]) -> None:
        """`method` is called before a hooked gradient is accessed, and must call `remove`. It is held weakly."""
        reference = weakref.WeakMethod(method)

        def on_access() -> None:
            # Hooks see gradients as they accumulate, and the compiler looks only at their shapes.
            if (bound := reference()) is not None and not is_in_backward() and _tracing_context() is None:
                bound()

        self._on_access = uncompiled(on_access)
        members = {"on_access": self._on_access, "__torch_function__": classmethod(uncompiled(_torch_function))}
        self._gradient_class = type("Tensor", (_HookedGradient,), members)
        self._parameter_classes: dict[type, type] = {}
        self._gradients: list[tuple[Tensor, int]] = []  # By parameter, so that a cleared gradient is freed.
        self._parameters: list[tuple[Tensor, type]] = []

    def install(self, parameters: Iterable[Tensor]) -> None:
        self.remove()
        for parameter in parameters:
            gradient, base = parameter.grad, type(parameter)
            if type(gradient) is Tensor and not gradient.is_sparse:
                self._gradients.append((parameter, gradient._version))
                gradient.__class__ = self._gradient_class
            elif parameter.requires_grad:
                if base not in self._parameter_classes:
                    self._parameter_classes[base] = _hooked_parameter_class(base, self._on_access)
                self._parameters.append((parameter, base))
                parameter.__class__ = self._parameter_classes[base]

    def were_cleared(self) -> bool:
        """Whether all hooked gradients have been cleared, as by the model's `zero_grad`."""
        kinds = (type(_gradient_of(parameter)) for parameter, _ in self._gradients)
        return bool(self._gradients) and self._gradient_class not in kinds

    def remove(self) -> bool:
        """Returns whether a gradient was changed without the hook, through another tensor that shares its memory."""
        has_changed = False
        for parameter, base in self._parameters:
            parameter.__class__ = base
        for parameter, version in self._gradients:
            gradient: Any = parameter.grad
            if isinstance(gradient, _HookedGradient):
                gradient.__class__ = Tensor
                has_changed |= gradient._version != version
        self._gradients, self._parameters = [], []
        return has_changed

"""Turns what the hooks see into the engine's steps and phases.

A step ends with the update of the optimizer that stepped first. A program without an optimizer takes one with each
backward pass. Step 2 finds the models, and counts the FLOPs. A compiled job has them counted after the measured steps,
since the counter would change what is compiled.

Of short steps, most are only counted. Their hooks return at once, or are taken off.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ringfuse._library import check, library
from ringfuse.torch._backward import is_in_backward
from ringfuse.torch._buffers import stream_of
from ringfuse.torch._context import Context
from ringfuse.torch._recording.description import Description, has_compiled
from ringfuse.torch._recording.models import ModelFinder, live_objects
from ringfuse.torch._recording.samples import SampleCounter

INPUT, FORWARD, BACKWARD, COMMUNICATION, OPTIMIZER, _, OTHER = range(7)
_COUNTED, _TIMED, _LAST_WARMUP, _SPARE_WARMUP, _SPARE_AT_END = range(5)

# After this many updates by one other optimizer alone, the first one is taken to have been replaced.
_UPDATES_UNTIL_REPLACED = 20


class Steps:
    def __init__(self, context: Context, before_forward: Callable[..., None], after_forward: Callable[..., None]):
        self.context = context
        self.thread = threading.get_ident()
        self.samples = SampleCounter()
        self.is_timed = True
        self.waits_for_futures = False  # Whether this backward pass will end in a wait for DDP's buckets.
        self._is_in_study = bool(library.ringfuse_is_in_study(context.engine))
        self._description = Description()
        self._steps = 0
        self._kind = ctypes.c_int(_TIMED)
        self._kind_pointer = ctypes.addressof(self._kind)

        self._module_hooks = (before_forward, after_forward)
        self._finder: ModelFinder | None = None
        self._models: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self._model_hooks: list[Any] = []

        self._optimizer: Callable[[], Any] = lambda: None
        self._other_updates: dict[int, int] = {}
        self._has_optimizer: bool | None = None
        self._updating: Any = None

        # Each pair is for this step, and for the last one that was timed.
        self._passes = self._passes_per_step = 0
        self._calls_loader = self._has_loader = False
        self._calls_model = self._has_model = False

    def enter(self, phase: int) -> None:
        check(library.ringfuse_enter_phase(self.context.engine, phase))

    def before_loading(self) -> None:
        self._calls_loader = True
        self.enter(INPUT)

    def after_loading(self) -> None:
        if not self._has_model:
            self.enter(FORWARD)

    def before_forward(self, module: nn.Module, inputs: Any) -> None:
        is_model = not is_in_backward() if self._finder is None else self._finder.enter(module)
        if is_model and self.is_timed:
            self._calls_model = True
            self.enter(FORWARD)
        if is_model and torch.is_grad_enabled():
            self.samples.add_inputs(module, inputs)

    def after_forward(self) -> None:
        if self._finder is not None:
            self._finder.leave()

    def before_backward(self) -> None:
        self.thread, self.waits_for_futures = threading.get_ident(), False
        self.enter(BACKWARD)

    def after_backward(self) -> None:
        self._passes += 1
        if self._has_optimizer is None:
            self._has_optimizer = "ringfuse.keras" in sys.modules or bool(live_objects(torch.optim.Optimizer))
        if not self._has_optimizer:
            self._end_step(None)
        elif self._updating is not None:  # In a closure.
            self.enter(OPTIMIZER)
        else:
            self.enter(self._phase_before_forward() if self._passes < self._passes_per_step else OTHER)

    def before_update(self, optimizer: Any) -> None:
        if self._updating is None:
            self._updating, self._has_optimizer = optimizer, True
            self.enter(OPTIMIZER)

    def after_update(self, optimizer: Any) -> None:
        if self.is_timed and optimizer is not self._updating:  # It runs within another.
            return
        self._updating = None
        if optimizer is not (first := self._optimizer()):
            updates = self._other_updates[id(optimizer)] = self._other_updates.get(id(optimizer), 0) + 1
            if first is not None and updates <= _UPDATES_UNTIL_REPLACED:
                return self.enter(BACKWARD if is_in_backward() else self._phase_before_forward())
            self._optimizer = weakref.ref(optimizer)
        self._other_updates.clear()
        return self._end_step(optimizer)

    def _phase_before_forward(self) -> int:
        """Without a DataLoader, what precedes the model's call is taken for reading the batch."""
        return OTHER if self._has_loader else INPUT if self._has_model else FORWARD

    def _end_step(self, optimizer: Any) -> None:
        samples, kind = self.samples.end_step(), self._kind.value
        if self.is_timed:
            self._end_timed_step(optimizer, samples)
        gpu, phase = self._description.gpu, self._phase_before_forward()
        check(library.ringfuse_end_step(self.context.engine, samples, phase, gpu, stream_of(gpu), self._kind_pointer))
        if self._kind.value != kind:
            # Without an optimizer, only the hook on backward ends a step.
            self.is_timed = self._kind.value != _COUNTED or optimizer is None
            # A change of hooks would have a compiled model compiled again.
            self._hook_models(self.is_timed or self.samples.needs_model_inputs or has_compiled())
        if self._kind.value >= _SPARE_WARMUP:
            self._start_spare_step(self._kind.value == _SPARE_AT_END)

    def _end_timed_step(self, optimizer: Any, samples: int) -> None:
        self._steps += 1
        self._passes_per_step, self._has_loader, self._has_model = self._passes, self._calls_loader, self._calls_model
        self._passes, self._calls_loader, self._calls_model = 0, False, False
        if self._steps <= 2:
            self._find_models(optimizer)
        # A program may end at any step, so the description is kept fresh, at a cost that falls.
        if self._is_in_study and (self._kind.value > _TIMED or self._steps & (self._steps - 1) == 0):
            self._description.stop_counting(samples)
            if self._kind.value != _SPARE_AT_END:
                self._description.read_resources()
            self._description.send(self.context.engine)

    def _find_models(self, optimizer: Any) -> None:
        if self._finder is None:
            self._finder = ModelFinder(*self._module_hooks)
            return
        finder, self._finder = self._finder, None
        finder.stop()
        self._models.update(finder.models)
        self._hook_models(True)
        groups = getattr(optimizer, "param_groups", ())
        self._description.set_model(finder.models, (each for group in groups for each in group["params"]))

    def _hook_models(self, is_wanted: bool) -> None:
        while self._model_hooks and not is_wanted:
            self._model_hooks.pop().remove()
        if is_wanted and not self._model_hooks:
            hook = self._module_hooks[0]
            self._model_hooks = [
                model.register_forward_pre_hook(hook, prepend=True, with_kwargs=True) for model in self._models
            ]

    def _start_spare_step(self, is_last: bool) -> None:
        if is_last:
            self._description.read_resources()
            sys.stdout.flush()  # The engine ends the job with this step.
        if (is_last or not has_compiled()) and not self._description.has_flops and not is_in_backward():
            self._description.start_counting()

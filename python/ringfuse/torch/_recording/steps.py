"""Turns what the hooks see into the engine's steps and phases.

A program without an optimizer takes a step with each backward pass. Step 2 finds the models, and the FLOPs are counted
from there on, within the warm-up. A compiled job has them counted after the measured steps, since the counter would
change what is compiled. Of short steps, most are only counted: their hooks return at once, or are taken off.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from typing import Any

import torch
from torch import nn

from ringfuse._library import check, library
from ringfuse.torch._backward import is_in_backward
from ringfuse.torch._buffers import stream_of
from ringfuse.torch._context import Context
from ringfuse.torch._recording.description import Description, has_compiled
from ringfuse.torch._recording.models import ModelWatcher
from ringfuse.torch._recording.optimizers import Updates, live_optimizers, restore_step_hooks
from ringfuse.torch._recording.samples import SampleCounter

INPUT, FORWARD, BACKWARD, COMMUNICATION, OPTIMIZER, _, OTHER = range(7)
_COUNTED, _TIMED, _LAST_WARMUP, _SPARE_WARMUP, _SPARE_AT_END = range(5)
_STEPS_FOR_FLOPS = 3


class Steps:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.is_in_study = bool(library.ringfuse_is_in_study(context.engine))
        self.thread = threading.get_ident()
        self.samples = SampleCounter()
        self.models = ModelWatcher(self._before_model, self._after_model)
        self.is_timed = True
        self.is_plain = False  # Whether this step is only counted, and nothing is compiled.
        self.waits_for_futures = False  # Whether this backward pass will end in a wait for DDP's buckets.
        self._description = Description()
        self._updates = Updates()
        self._has_optimizer: bool | None = None
        self._timed_steps = 0
        self._kind = ctypes.c_int(_TIMED)
        self._kind_pointer = ctypes.addressof(self._kind)

        # Each pair is for this step, and for the last one that was timed.
        self._passes = self._passes_per_step = 0
        self._calls_loader = self._has_loader = False
        self._calls_model = self._has_model = False

    def enter(self, phase: int) -> None:
        if self.is_timed:
            check(library.ringfuse_enter_phase(self.context.engine, phase))

    def before_loading(self) -> None:
        self._calls_loader = True
        self.enter(INPUT)

    def after_loading(self) -> None:
        if not self._has_model:
            self.enter(FORWARD)

    def before_backward(self) -> None:
        self.thread, self.waits_for_futures = threading.get_ident(), False
        self.enter(BACKWARD)

    def after_backward(self) -> None:
        self._passes += 1
        if self._has_optimizer is None:
            optimizers = live_optimizers()
            self._has_optimizer = "ringfuse.keras" in sys.modules or bool(optimizers)
            for optimizer in optimizers if torch.__version__ < (2, 2) else ():
                restore_step_hooks(optimizer)
        if not self._has_optimizer:
            self._end_step(None)
        elif self._updates.running is not None:  # In a closure.
            self.enter(OPTIMIZER)
        else:
            self.enter(self._phase_before_forward() if self._passes < self._passes_per_step else OTHER)

    def before_update(self, optimizer: Any) -> None:
        if self._updates.enter(optimizer) and self.is_timed:
            self._has_optimizer = True
            self.enter(OPTIMIZER)

    def after_update(self, optimizer: Any) -> None:
        if not self._updates.leave(optimizer):
            return
        if self._updates.ends_step(optimizer):
            self._end_step(optimizer)
        else:
            self.enter(BACKWARD if is_in_backward() else self._phase_before_forward())

    def _before_model(self, model: nn.Module, inputs: Any) -> bool:
        """A call without gradients is validation, or a teacher's. Its samples and FLOPs are not those of training."""
        if threading.get_ident() != self.thread or not self.context.is_open:
            return False
        trains = torch.is_grad_enabled()
        self._calls_model = self._calls_model or self.is_timed
        self.enter(FORWARD if trains else OTHER)
        self._description.pause_counting(not trains)
        if self._kind.value == _SPARE_AT_END:
            self._description.restart_counter()
        if trains and (self._has_model or self._kind.value != _SPARE_AT_END):
            self.samples.add_inputs(model, inputs)
        return True

    def _after_model(self) -> None:
        self._description.pause_counting(False)

    def _phase_before_forward(self) -> int:
        """Without a DataLoader, what precedes the model's call is taken for reading the batch."""
        return OTHER if self._has_loader else INPUT if self._has_model else FORWARD

    def _end_step(self, optimizer: Any) -> None:
        samples, kind = self.samples.end_step(), self._kind.value
        if self.is_timed:
            self._end_timed_step(optimizer, samples)
        gpu, phase = self._description.gpu, self._phase_before_forward()
        check(library.ringfuse_end_step(self.context.engine, samples, phase, gpu, stream_of(gpu), self._kind_pointer))
        if self._kind.value != kind and self._timed_steps > 1:
            # Without an optimizer, only the hook on backward ends a step.
            self.is_timed = self._kind.value != _COUNTED or optimizer is None
            self.is_plain = not self.is_timed and not has_compiled()
            self.models.watch(not self.is_plain or self.samples.needs_model_inputs)
        if self._kind.value >= _SPARE_WARMUP:
            self._start_spare_step(self._kind.value == _SPARE_AT_END)

    def _end_timed_step(self, optimizer: Any, samples: int) -> None:
        self._timed_steps += 1
        self._passes_per_step, self._has_loader, self._has_model = self._passes, self._calls_loader, self._calls_model
        self._passes, self._calls_loader, self._calls_model = 0, False, False
        if self._timed_steps == 1:
            self.models.search()
        elif self._timed_steps == 2:
            groups = getattr(optimizer, "param_groups", ())
            self._description.set_model(self.models.trained, (each for group in groups for each in group["params"]))
            self.models.watch(True)
        # A program may end at any step, so the description is kept fresh, at a cost that falls.
        if self.is_in_study and (self._kind.value > _TIMED or self._timed_steps & (self._timed_steps - 1) == 0):
            self._description.stop_counting(samples)
            if self._kind.value != _SPARE_AT_END:
                self._description.read_resources()
            self._description.send(self.context.engine)

    def _start_spare_step(self, is_last: bool) -> None:
        counted = len(self._description.flops_per_sample)
        if is_last:
            self._description.read_resources()
            if not self._has_model:  # It is called only within compiled code, which this step runs eagerly.
                self.models.search()
            sys.stdout.flush()  # The engine ends the job with this step.
        if not is_in_backward() and (counted == 0 if is_last else counted < _STEPS_FOR_FLOPS and not has_compiled()):
            self._description.start_counting()

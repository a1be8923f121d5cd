"""Turns what the hooks see into the engine's steps and phases.

A step ends with the update of the optimizer that stepped first. A program without an optimizer takes one with each
backward pass. Step 2 finds the models, and counts the FLOPs. A compiled job has them counted after the measured steps,
since the counter would change what is compiled.
"""

from __future__ import annotations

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
from ringfuse.torch._recording.models import ModelFinder, live_objects, rows_of

INPUT, FORWARD, BACKWARD, COMMUNICATION, OPTIMIZER, _, OTHER = range(7)

# After this many updates by one other optimizer alone, the first one is taken to have been replaced.
_UPDATES_UNTIL_REPLACED = 20


class Steps:
    def __init__(self, context: Context, before_forward: Callable[..., None], after_forward: Callable[..., None]):
        self.context = context
        self.thread = threading.get_ident()
        self.waits_for_futures = False  # Whether this backward pass will end in a wait for DDP's buckets.
        self._module_hooks = (before_forward, after_forward)
        self._is_in_study = bool(library.ringfuse_is_in_study(context.engine))
        self._description = Description()
        self._steps = 0
        self._warmup_left = 0
        self._finder: ModelFinder | None = None
        self._has_model = False
        self._model_rows: dict[int, list[int]] = {}  # Of each model's calls in this step.
        self._optimizer: Callable[[], Any] = lambda: None
        self._other_updates: dict[int, int] = {}
        self._has_optimizer: bool | None = None
        self._updating: Any = None
        self._passes = self._passes_per_step = 0
        self._loads_in_step = self._uses_loader = False
        self._dataset = 0
        self._unused_samples = self._loaded_samples = 0

    def enter(self, phase: int) -> None:
        check(library.ringfuse_enter_phase(self.context.engine, phase))

    def start_loading(self) -> None:
        self._loads_in_step = True
        self.enter(INPUT)

    def add_batch(self, dataset: object, samples: int) -> None:
        """A batch counts once a backward pass follows it, which leaves validation out."""
        self._unused_samples = samples + (self._unused_samples if self._dataset == id(dataset) else 0)
        self._dataset = id(dataset)
        if not self._has_model and threading.get_ident() == self.thread:
            self.enter(FORWARD)

    def before_forward(self, module: nn.Module, arguments: Any, options: Any) -> None:
        if self._finder is not None:
            if not self._finder.enter(module):
                return
            self._has_model = True
        elif is_in_backward():
            return
        self.enter(FORWARD)
        if torch.is_grad_enabled() and (rows := rows_of(arguments) or rows_of(options)):
            self._model_rows.setdefault(id(module), []).append(rows)

    def after_forward(self) -> None:
        if self._finder is not None:
            self._finder.leave()

    def before_backward(self) -> None:
        self.thread, self.waits_for_futures = threading.get_ident(), False
        self._loaded_samples += self._unused_samples
        self._unused_samples = 0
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
        if optimizer is not self._updating:
            return
        self._updating = None
        updates = self._other_updates[id(optimizer)] = self._other_updates.get(id(optimizer), 0) + 1
        if self._optimizer() is None or updates > _UPDATES_UNTIL_REPLACED:
            self._optimizer = weakref.ref(optimizer)
        if optimizer is self._optimizer():
            self._other_updates.clear()
            self._end_step(optimizer)
        else:
            self.enter(BACKWARD if is_in_backward() else self._phase_before_forward())

    def _phase_before_forward(self) -> int:
        """Without a DataLoader, what precedes the model's call is taken for reading the batch."""
        return OTHER if self._uses_loader else INPUT if self._has_model else FORWARD

    def _end_step(self, optimizer: Any) -> None:
        if self._passes == 0:  # The gradients came from torch.autograd.grad.
            self._loaded_samples, self._unused_samples = self._unused_samples, 0
        # A GAN's critic sees each batch several times, so the model with the fewest calls counts.
        samples = self._loaded_samples or sum(min(self._model_rows.values(), key=len, default=()))
        self._steps += 1
        self._uses_loader, self._passes_per_step = self._loads_in_step, self._passes
        self._loads_in_step, self._passes, self._loaded_samples, self._model_rows = False, 0, 0, {}
        if self._steps <= 2:
            self._find_models(optimizer)
        # A program may end at any step, so the description is kept fresh, at a cost that falls.
        if self._is_in_study and (self._warmup_left or self._steps & (self._steps - 1) == 0):
            self._describe(samples)
        engine, gpu = self.context.engine, self._description.gpu
        check(library.ringfuse_end_step(engine, samples, self._phase_before_forward(), gpu, stream_of(gpu)))
        self._warmup_left = library.ringfuse_warmup_steps_left(engine)
        if self._warmup_left:
            self._start_unmeasured_step()

    def _find_models(self, optimizer: Any) -> None:
        if self._finder is None:
            self._finder = ModelFinder(*self._module_hooks)
            return
        finder, self._finder = self._finder, None
        finder.stop()
        for model in finder.models:
            model.register_forward_pre_hook(self._module_hooks[0], with_kwargs=True)
        groups = getattr(optimizer, "param_groups", ())
        self._description.set_model(finder.models, (each for group in groups for each in group["params"]))

    def _describe(self, samples: int) -> None:
        self._description.stop_counting(samples)
        if self._warmup_left >= 0:
            self._description.read_resources()
        self._description.send(self.context.engine)

    def _start_unmeasured_step(self) -> None:
        if self._warmup_left < 0:
            self._description.read_resources()
            sys.stdout.flush()  # The engine ends the job with this step.
        may_count = self._warmup_left < 0 or (self._warmup_left > 1 and not has_compiled())
        if may_count and not self._description.has_flops and not is_in_backward():
            self._description.start_counting()

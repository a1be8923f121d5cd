"""What a study's report says of a PyTorch job."""

from __future__ import annotations

import contextlib
import ctypes
import platform
import statistics
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _get_current_dispatch_mode

from ringfuse._library import Job, check, library
from ringfuse.torch._recording.flops import FlopCounter
from ringfuse.torch._recording.models import name_of


def has_compiled() -> bool:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return dynamo is not None and dynamo.counters["stats"]["unique_graphs"] > 0


class Description:
    def __init__(self) -> None:
        self.gpu = -1
        self.flops_per_sample: list[float] = []  # Of each step that was counted.
        packages = [f"PyTorch {torch.__version__}", f"Python {platform.python_version()}"]
        if torch.version.cuda:
            packages.append(f"CUDA {torch.version.cuda}")
        self._job = Job(size=ctypes.sizeof(Job), libraries=", ".join(packages).encode())
        self._counting: tuple[FlopCounter, contextlib.ExitStack] | None = None

    def set_model(self, models: list[nn.Module], stepped: Iterable[Tensor]) -> None:
        """`stepped` are the optimizer's parameters, which stand in if no model was found."""
        parameters = {id(each): each for model in models for each in model.parameters()}.values() or list(stepped)
        self._job.model = " + ".join(dict.fromkeys(map(name_of, models[:4]))).encode(errors="replace")
        # FSDP's first version keeps a flat shard, where the second keeps a DTensor of the whole shape.
        self._job.parameters = sum(getattr(each, "_unpadded_unsharded_size", each.shape).numel() for each in parameters)
        self.gpu = next((each.device.index for each in parameters if each.is_cuda), -1)

    def start_counting(self) -> None:
        """Compiled code hides its operators, so it is run eagerly."""
        counter, modes = FlopCounter(), contextlib.ExitStack()
        if has_compiled() and hasattr(torch.compiler, "set_stance"):
            modes.enter_context(torch.compiler.set_stance("force_eager"))
        modes.enter_context(counter)
        self._counting = (counter, modes)

    def restart_counter(self) -> None:
        """Leaving compiled code switches off a counter that was started within it."""
        if self._counting is not None and _get_current_dispatch_mode() is self._counting[0]:
            self._counting[0].__exit__(None, None, None)
            self._counting[0].__enter__()

    def pause_counting(self, is_paused: bool) -> None:
        if self._counting is not None:
            self._counting[0].is_paused = is_paused

    def stop_counting(self, samples: int) -> None:
        if self._counting is None:
            return
        (counter, modes), self._counting = self._counting, None
        modes.close()
        self.flops_per_sample.append(counter.total / max(samples, 1))
        self._job.flops_per_sample = statistics.median_low(self.flops_per_sample)
        self._job.precision = counter.precision.encode()

    def read_resources(self) -> None:
        self._job.threads = torch.get_num_threads()
        self._job.peak_gpu_bytes = torch.cuda.max_memory_reserved(self.gpu) if self.gpu >= 0 else 0

    def send(self, engine: Any) -> None:
        check(library.ringfuse_describe_job(engine, ctypes.byref(self._job)))

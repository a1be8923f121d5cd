"""Three places where DDP needs more of a back end than one in Python can give. Other back ends see no change."""

from __future__ import annotations

import importlib
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ringfuse.torch._distributed.process_group import ProcessGroupRingfuse
from ringfuse.torch._distributed.work import Work

_DEFAULT_HOOKS = "torch.distributed.algorithms.ddp_comm_hooks.default_hooks"
_SINGLE_CALL_HOOKS = ("allreduce_hook", "fp16_compress_hook", "bf16_compress_hook")


def adapt_ddp() -> None:
    set_handle = dist.Reducer._set_forward_pass_work_handle
    register_hook = dist._register_comm_hook
    register_builtin_hook = DistributedDataParallel._register_builtin_comm_hook

    def set_lasting_handle(reducer: Any, work: Any, *arguments: Any) -> None:
        """`join` hands a Work to C++, which keeps only its own half, for many steps. So it gets one in C++ alone."""
        if isinstance(work, Work):
            work = torch._C._distributed_c10d._create_work_from_future(work.get_future())
        set_handle(reducer, work, *arguments)

    def register_ordered_hook(reducer: Any, state: object, hook: Any) -> None:
        """A hook such as PowerSGD calls collectives from its callbacks, which on a thread would race with backward."""
        if getattr(hook, "__module__", "") != _DEFAULT_HOOKS or hook.__name__ not in _SINGLE_CALL_HOOKS:
            Work.completes_futures_at_once = True
        register_hook(reducer, state, hook)

    def register_python_twin(model: Any, kind: Any) -> None:
        """The fp16 hook in C++ cannot read a future that Python has completed."""
        if isinstance(model.process_group, ProcessGroupRingfuse) and kind == dist.BuiltinCommHookType.FP16_COMPRESS:
            model.register_comm_hook(model.process_group, importlib.import_module(_DEFAULT_HOOKS).fp16_compress_hook)
        else:
            register_builtin_hook(model, kind)

    dist.Reducer._set_forward_pass_work_handle = set_lasting_handle
    dist._register_comm_hook = register_ordered_hook
    DistributedDataParallel._register_builtin_comm_hook = register_python_twin

"""The step of `DistributedOptimizer(op=Adasum)`.

Each rank takes its optimizer's step on its own gradients. A delta is what that step has added to a parameter. The ranks
combine their deltas by Adasum, tensor by tensor, and all add the result to the weights from before the step. So the
weights stay the same on all ranks, while the gradients and the optimizer's state do not.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ringfuse.torch import _settings, _submit
from ringfuse.torch._adasum_by_sums import adasum_by_sums
from ringfuse.torch._buckets import Groups, ParameterEntry, plan_buckets
from ringfuse.torch._compression import FP16Compressor
from ringfuse.torch._handles import merge_handles, synchronize
from ringfuse.torch._optimizer_gradients import OptimizerGradients
from ringfuse.torch._process_sets import size_of
from ringfuse.torch._reduction import Reduction, Sum

_FP16_EXPONENT = 15  # The largest power of two that fp16 holds.
_MAX_EXPONENT = 100  # A factor and its inverse must be normal numbers in fp32.


class AdasumUpdate:
    def __init__(self, gradients: OptimizerGradients, groups: Groups) -> None:
        """`gradients` keeps track of the parameters. Its reducer has no hooks, and so never starts a round."""
        self._gradients = gradients
        self._name = gradients.reducer.name
        self._reduction = gradients.reducer.reduction._replace(travels_alone=True)
        self._groups = groups
        self._bucket_bytes = _settings.fusion_bytes()

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """The rank takes its own step within this. If that or the exchange fails, the weights are as before."""
        entries, training = self._exchange_status()
        self._gradients.reducer.replica_check.before_step(entries)
        starts = [entry.parameter.detach().clone() for entry in entries]
        try:
            yield
            self._combine(entries, starts, training)
        except BaseException:
            for entry, start in zip(entries, starts):
                entry.parameter.detach().copy_(start)
            raise
        self._gradients.record_step()

    def share_overflow(self, found: dict[torch.device, Tensor], device: torch.device) -> None:
        """Makes all ranks skip a step if one has an overflow. `found` holds a GradScaler's flag for each device."""
        flags = list(found.values()) or [found.setdefault(device, torch.zeros((), dtype=torch.float32, device=device))]
        if self._count([any(flag.item() for flag in flags)], "overflow")[0]:
            flags[0].fill_(1)

    def _exchange_status(self) -> tuple[list[ParameterEntry], list[int] | None]:
        """The parameters that any rank's step may change. If some ranks have joined, also those that have not."""
        entries, members = self._gradients.entries(), self._reduction.process_set
        is_trained = [entry.parameter.requires_grad or entry.parameter.grad is not None for entry in entries]
        ranks, *counts = self._count([True, *is_trained], "status")
        trained = [entry for entry, count in zip(entries, counts) if count]
        if ranks == size_of(members):
            return trained, None
        flags = self._count([index == members.rank() for index in range(size_of(members))], "ranks")
        return trained, [rank for rank, flag in zip(members.ranks or (), flags) if flag]

    def _combine(self, entries: list[ParameterEntry], starts: list[Tensor], training: list[int] | None) -> None:
        """The deltas use the parameters' memory, so a step needs only one copy of the weights."""
        deltas = {entry: entry.parameter.detach().sub_(start) for entry, start in zip(entries, starts)}
        factors = self._scale_for_fp16(list(deltas.values()))
        handles = []
        try:
            for bucket in plan_buckets(entries, self._groups, self._bucket_bytes):
                name = f"{self._name}.deltas from {bucket.entries[0].name} to {bucket.entries[-1].name}"
                tensors = [deltas[entry] for entry in bucket.entries]
                if training is None:
                    handles.append(_submit.all_reduce_group(tensors, name, self._reduction, True))
                else:
                    adasum_by_sums(tensors, name, training, self._reduction.process_set)
        finally:  # The weights cannot be restored while the engine is at work on them.
            synchronize(merge_handles(handles))
        for delta, start, factor in zip(deltas.values(), starts, factors):
            torch.add(start, delta, alpha=1 / factor, out=delta)

    def _scale_for_fp16(self, deltas: Sequence[Tensor]) -> list[float]:
        """Deltas are often too small for fp16. Multiplies each by a power of two, and returns those factors.

        A factor that all ranks share passes through Adasum. No result is longer than the sum of the ranks' norms.
        """
        if self._reduction.compression is not FP16Compressor or not deltas:
            return [1] * len(deltas)
        norms = [
            torch.linalg.vector_norm(each, dtype=torch.promote_types(each.dtype, torch.float32)) for each in deltas
        ]
        own = torch.stack([norm.to(deltas[0].device, torch.float64) for norm in norms]).cpu()
        bounds = self._sum(own, "norms").tolist()
        factors = [
            2.0 ** min(_FP16_EXPONENT - math.frexp(bound)[1], _MAX_EXPONENT) if delta.dtype != torch.float16 else 1
            for delta, bound in zip(deltas, bounds)
        ]
        for delta, factor in zip(deltas, factors):
            delta.mul_(factor)
        return factors

    def _count(self, flags: list[bool], subject: str) -> list[int]:
        """On how many ranks each flag is set."""
        return list(self._sum(torch.tensor(flags, dtype=torch.int32, device="cpu"), subject).tolist())

    def _sum(self, numbers: Tensor, subject: str) -> Tensor:
        reduction = Reduction(Sum, process_set=self._reduction.process_set)
        return synchronize(_submit.all_reduce(numbers, f"{self._name}.{subject}", reduction, True))

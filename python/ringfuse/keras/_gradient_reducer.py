"""Turns this rank's gradients into those of all ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import keras
import torch
from torch import Tensor

import ringfuse.torch as hvd
from ringfuse.keras._batch import current_batch
from ringfuse.keras._replica_check import VariableCheck
from ringfuse.torch import _settings
from ringfuse.torch._backward import uncompiled
from ringfuse.torch._buckets import Groups, ParameterEntry, plan_buckets
from ringfuse.torch._compression import Compressor
from ringfuse.torch._handles import merge_handles
from ringfuse.torch._model_check import check_same_model
from ringfuse.torch._process_sets import size_of

Gradients = list[Optional[Tensor]]


class Options(NamedTuple):
    op: int
    compression: Compressor
    gradient_predivide_factor: float
    backward_passes_per_step: int
    average_aggregated_gradients: bool
    groups: Groups
    process_set: hvd.ProcessSet
    scale_local_gradients: bool

    def describe(self) -> dict[str, str]:
        """All on which the ranks must agree."""
        return {
            "op": {hvd.Average: "Average", hvd.Sum: "Sum", hvd.Adasum: "Adasum"}[self.op],
            "compression": getattr(self.compression, "__name__", type(self.compression).__name__),
            "gradient_predivide_factor": str(float(self.gradient_predivide_factor)),
            "backward_passes_per_step": str(self.backward_passes_per_step),
            "average_aggregated_gradients": str(bool(self.average_aggregated_gradients)),
            "RINGFUSE_CHECK_REPLICAS": str(_settings.replica_check_interval()),
        }


def numbered(tensors: Sequence[Tensor]) -> list[ParameterEntry]:
    """Ranks match variables by position, since Keras's names depend on which other layers a process has made."""
    return [ParameterEntry(f"variable {index}", tensor) for index, tensor in enumerate(tensors)]


def _as_dense(gradient: Any, variable: keras.Variable) -> Tensor:
    tensor = gradient if isinstance(gradient, Tensor) else keras.ops.convert_to_tensor(gradient)
    return tensor.detach().to_dense().to(variable.value.dtype).contiguous()


def _scaled(gradients: Gradients, factor: float) -> Gradients:
    return gradients if factor == 1 else [None if gradient is None else gradient * factor for gradient in gradients]


class GradientReducer:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.local_variables: dict[int, keras.Variable] = {}  # By id.
        self.is_applying = False  # Whether the optimizer is working on gradients that are reduced already.
        self._passes = 0
        self._sums: dict[int, Tensor] = {}  # Each variable's gradient over the passes so far, by id.
        self._buckets: dict[tuple[int, ...], list[list[int]]] = {}  # By the ids of the variables.
        self._replica_check = VariableCheck("keras", options.process_set)

    def begin_fit(self) -> None:
        """Starts the checks anew. They are collectives, and one rank may have loaded a model since the last `fit`."""
        if self.is_alone():
            return
        self._buckets, self._replica_check = {}, VariableCheck("keras", self.options.process_set)
        settings = self.options.describe() | {"the backward passes since the last step": str(self._passes)}
        check_same_model([], settings, self.options.process_set)

    def is_alone(self) -> bool:
        return size_of(self.options.process_set) == 1 or not self.options.process_set.included()

    def register_local_var(self, variable: keras.Variable) -> None:
        """Has each rank train its own copy of the variable, on its own gradient."""
        if not isinstance(variable, keras.Variable):
            raise ValueError(f"a {type(variable).__name__} is not a keras.Variable. Give one of the model's weights")
        self.local_variables[id(variable)] = variable

    @uncompiled
    def reduce(self, given: Sequence[Any], variables: Sequence[keras.Variable]) -> Gradients | None:
        """Returns the gradients to apply, or None if the step needs more backward passes. `given` is not changed."""
        if len(given) != len(variables):
            raise ValueError(f"there are {len(given)} gradients for {len(variables)} variables. Give one for each")
        gradients = [None if each is None else _as_dense(each, variable) for each, variable in zip(given, variables)]
        batch = current_batch()
        if batch.process_set is self.options.process_set:
            gradients = _scaled(gradients, batch.weight)
        totals = self._accumulate(gradients, variables)
        return totals if totals is None or self.is_alone() else self._reduce_shared(totals, variables)

    @uncompiled
    def spread_overflow(self, gradients: Gradients) -> Gradients:
        """An overflow reaches all ranks through the sums, unless it is in the gradient of a local variable."""
        if not self.local_variables or self.is_alone():
            return gradients
        overflows = torch.tensor(sum(not each.isfinite().all() for each in gradients if each is not None), device="cpu")
        hvd.allreduce_(overflows, name="keras.overflow", op=hvd.Sum, process_set=self.options.process_set)
        return _scaled(gradients, torch.nan if overflows else 1)

    def _accumulate(self, gradients: Gradients, variables: Sequence[keras.Variable]) -> Gradients | None:
        passes = self.options.backward_passes_per_step
        if passes == 1:
            return gradients
        for gradient, key in zip(gradients, map(id, variables)):
            if gradient is not None:
                self._sums[key] = self._sums[key].add_(gradient) if key in self._sums else gradient.clone()
        self._passes = (self._passes + 1) % passes
        if self._passes:
            return None
        totals = [self._sums.pop(id(variable), None) for variable in variables]
        return _scaled(totals, 1 / passes if self.options.average_aggregated_gradients else 1)

    def _reduce_shared(self, gradients: Gradients, variables: Sequence[keras.Variable]) -> Gradients:
        places = [place for place, variable in enumerate(variables) if id(variable) not in self.local_variables]
        reduced = iter(self._all_reduce([gradients[i] for i in places], [variables[i] for i in places]))
        factor = 1 / size_of(self.options.process_set) if self.options.scale_local_gradients else 1
        return [
            _scaled([gradient], factor)[0] if id(variable) in self.local_variables else next(reduced)
            for gradient, variable in zip(gradients, variables)
        ]

    def _all_reduce(self, gradients: Gradients, variables: list[keras.Variable]) -> Gradients:
        """A missing gradient counts as zero. One that no rank has stays None, as it would in one process."""
        if not variables:
            return []
        buckets = self._buckets_for(variables)
        self._replica_check.before_step([ParameterEntry(variable.path, variable.value) for variable in variables])
        sent = [torch.zeros_like(v.value) if each is None else each for each, v in zip(gradients, variables)]
        handles = [self._launch([sent[place] for place in bucket], number) for number, bucket in enumerate(buckets)]
        own = torch.tensor([each is not None for each in gradients], dtype=torch.int32, device="cpu")
        usage = hvd.allreduce_async_(
            own, name="keras.gradients in use", op=hvd.Sum, process_set=self.options.process_set
        )
        *results, users = hvd.synchronize(merge_handles([*handles, usage]))
        reduced = {place: each for bucket, result in zip(buckets, results) for place, each in zip(bucket, result)}
        return [reduced[place] if count else None for place, count in enumerate(users.tolist())]

    def _launch(self, gradients: list[Tensor], number: int) -> int:
        return hvd.grouped_allreduce_async(
            gradients,
            name=f"keras.gradient bucket {number}",
            op=self.options.op,
            prescale_factor=1 / self.options.gradient_predivide_factor,
            postscale_factor=self.options.gradient_predivide_factor,
            process_set=self.options.process_set,
            compression=self.options.compression,
        )

    def _buckets_for(self, variables: list[keras.Variable]) -> list[list[int]]:
        """The positions of each bucket's variables. The ranks compare their models when they first plan them."""
        key = tuple(map(id, variables))
        if key not in self._buckets:
            entries = numbered([variable.value for variable in variables])
            place_of = {entry: place for place, entry in enumerate(entries)}
            plan = plan_buckets(entries, self.options.groups, _settings.fusion_bytes())
            buckets = [[place_of[entry] for entry in bucket.entries] for bucket in plan]
            check_same_model(entries, self.options.describe(), self.options.process_set)
            check_same_model([], {"groups or HOROVOD_FUSION_THRESHOLD": str(buckets)}, self.options.process_set)
            self._buckets[key] = buckets
        return self._buckets[key]

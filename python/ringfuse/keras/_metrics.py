"""Gives all ranks the same logs."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import torch

import ringfuse.torch as hvd

Logs = dict[str, Any]


def _as_numbers(logs: Logs) -> dict[str, Any]:
    """The entries that are numbers, or arrays of numbers."""
    found = {}
    for name, value in logs.items():
        if isinstance(value, (torch.Tensor, keras.Variable)):
            value = keras.ops.convert_to_tensor(value).detach().cpu().double().numpy()
        if isinstance(value, (int, float, np.number, np.ndarray)) and np.asarray(value).dtype.kind in "iuf":
            found[name] = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
    return found


def average_logs(logs: Logs, process_set: hvd.ProcessSet) -> None:
    """Averages each number over the ranks that have it. One on which they agree keeps its exact value."""
    by_rank = hvd.allgather_object(_as_numbers(logs), "keras.logs", process_set)
    for name in dict.fromkeys(name for numbers in by_rank for name in numbers):
        values = [numbers[name] for numbers in by_rank if name in numbers]
        if all(np.array_equal(value, values[0]) for value in values):
            logs[name] = values[0]
        elif len(set(map(np.shape, values))) == 1:
            mean = np.mean(values, axis=0, dtype=np.float64)
            logs[name] = mean if mean.ndim else float(mean)


class MetricState:
    """A copy of the sums that a model's metrics keep. The mean of the ranks' precisions is not the job's precision."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        variables = {id(variable): variable for metric in model.metrics for variable in metric.variables}
        self._variables = list(variables.values())
        self._values = [variable.value.detach().clone() for variable in self._variables]

    def correct_logs(self, logs: Logs, prefix: str, process_set: hvd.ProcessSet) -> None:
        """Replaces the metrics' results on this rank's samples with those on all ranks' samples."""
        own, overall, logged = self._results(self._values), self._results(self._sums(process_set)), _as_numbers(logs)
        for name, value in own.items():
            # A custom step may log something else under a metric's name.
            if prefix + name in logged and np.array_equal(logged[prefix + name], value, equal_nan=True):
                logs[prefix + name] = overall[name]

    def _sums(self, process_set: hvd.ProcessSet) -> list[torch.Tensor]:
        values = list(self._values)
        places = [place for place, variable in enumerate(self._variables) if variable.aggregation == "sum"]
        if places:
            terms = [values[place].cpu().double() for place in places]
            sums = hvd.grouped_allreduce(terms, name="keras.metrics", op=hvd.Sum, process_set=process_set)
            for place, total in zip(places, sums):
                values[place] = total.to(values[place])
        return values

    def _results(self, values: list[torch.Tensor]) -> Logs:
        with keras.StatelessScope(state_mapping=list(zip(self._variables, values))):
            return _as_numbers(self._model.get_metrics_result())

"""Keeps the ranks together in `fit`. An optimizer alone sees neither the batches nor the metrics."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras.callbacks import Callback, CallbackList

import ringfuse.torch as hvd
from ringfuse.keras._batch import Batch, training_on
from ringfuse.keras._batch_normalization import average_moving_statistics
from ringfuse.keras._metrics import Logs, MetricState, average_logs
from ringfuse.keras._optimizer import process_set_of, reducers_of
from ringfuse.keras._progress import Point, Progress, check_same_length, compare_progress
from ringfuse.keras._seeds import separate_seeds

_CALLBACKS_POSITION = 5  # Among the arguments of fit.


def _size_of(batch: Any) -> int:
    """As Keras counts it for the loss that it reports."""
    shapes = (part.shape for part in keras.tree.flatten(batch) if hasattr(part, "shape"))
    return next((int(shape[0]) for shape in shapes if len(shape)), 1)


class _Synchronizer(Callback):
    """Runs before the program's callbacks, so that they see the job's metrics."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.set_model(model)
        self._process_set = process_set_of(model)
        self._is_average = all(reducer.options.op == hvd.Average for reducer in reducers_of(model))
        self._plain_train_function: Any = None
        self._epoch = 0
        self._step_logs: Logs = {}
        self._has_met_to_stop = False
        self._training: MetricState | None = None
        self._validation: MetricState | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        params = self.params or {}
        check_same_length(params.get("epochs"), params.get("steps"), self._process_set)
        separate_seeds(self.model, self._process_set)
        for reducer in reducers_of(self.model):
            reducer.begin_fit()

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch, self._has_met_to_stop = epoch, False
        self._training = self._validation = None

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if self.model.train_function != self._train:  # A callback may have compiled the model again.
            self._plain_train_function, self.model.train_function = self.model.train_function, self._train

    def on_test_begin(self, logs: Logs | None = None) -> None:
        self._end_batches()

    def on_test_end(self, logs: Logs | None = None) -> None:
        self._validation = MetricState(self.model)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._end_batches().correct_logs(logs, "", self._process_set)
        do_all_validate = all(hvd.allgather_object(self._validation is not None, "keras.validates", self._process_set))
        if do_all_validate and self._validation is not None:
            self._validation.correct_logs(logs, "val_", self._process_set)
        average_logs(logs, self._process_set)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.meet(Point.END_OF_FIT)

    def meet(self, point: Point, batch_size: int = 0) -> Progress:
        progress = compare_progress(point, self._epoch, batch_size, bool(self.model.stop_training), self._process_set)
        if progress.should_stop:
            self.model.stop_training = True
        return progress

    def restore_train_function(self) -> None:
        if self.model.train_function == self._train:
            self.model.train_function = self._plain_train_function

    def _train(self, batches: Sequence[Any]) -> Logs:
        for batch in batches:
            size = _size_of(batch)
            progress = self.meet(Point.BATCH, size)
            if progress.should_stop:
                self._has_met_to_stop = True
                break
            weight = size / progress.mean_batch_size if self._is_average and progress.mean_batch_size else 1
            with training_on(Batch(self._process_set, weight)):
                self._step_logs = self._plain_train_function([batch])
        return self._step_logs

    def _end_batches(self) -> MetricState:
        """Keras has no hook between an epoch's last batch and its validation, so the next hook calls this."""
        if self._training is None:
            if not self._has_met_to_stop:
                self.meet(Point.END_OF_BATCHES)
            local_ids = {key for reducer in reducers_of(self.model) for key in reducer.local_variables}
            average_moving_statistics(self.model, local_ids, self._process_set)
            self._training = MetricState(self.model)
        return self._training


class _StopTogether(Callback):
    """Runs after the program's callbacks, any of which may have stopped the training on some ranks."""

    def __init__(self, synchronizer: _Synchronizer) -> None:
        super().__init__()
        self._synchronizer = synchronizer

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._synchronizer.meet(Point.END_OF_EPOCH)


def _surround(callbacks: Any, synchronizer: _Synchronizer) -> Any:
    if not isinstance(callbacks, CallbackList):
        return [synchronizer, *(keras.tree.flatten(callbacks) if callbacks else ()), _StopTogether(synchronizer)]
    longer = copy.copy(callbacks)
    longer.callbacks = _surround(callbacks.callbacks, synchronizer)
    return longer


def synchronize_fit() -> None:
    """Has `fit` add two callbacks for a model with a DistributedOptimizer. Other models train as before."""
    plain_fit = keras.Model.fit

    @functools.wraps(plain_fit)
    def fit(model: keras.Model, *arguments: Any, **options: Any) -> Any:
        if all(reducer.is_alone() for reducer in reducers_of(model)):
            return plain_fit(model, *arguments, **options)
        synchronizer, positional = _Synchronizer(model), list(arguments)
        if len(positional) > _CALLBACKS_POSITION:
            positional[_CALLBACKS_POSITION] = _surround(positional[_CALLBACKS_POSITION], synchronizer)
        else:
            options["callbacks"] = _surround(options.get("callbacks"), synchronizer)
        try:
            return plain_fit(model, *positional, **options)
        finally:
            synchronizer.restore_train_function()

    keras.Model.fit = fit

"""`hvd.callbacks`, for the `callbacks` of `fit`."""

from __future__ import annotations

import os
from collections.abc import Iterable

import keras

from ringfuse.keras._broadcast import broadcast_model
from ringfuse.keras._learning_rate import LearningRateScheduleCallback, LearningRateWarmupCallback
from ringfuse.keras._metrics import Logs, average_logs
from ringfuse.keras._optimizer import process_set_of

__all__ = [
    "BestModelCheckpoint",
    "BroadcastGlobalVariablesCallback",
    "LearningRateScheduleCallback",
    "LearningRateWarmupCallback",
    "MetricAverageCallback",
]


class BroadcastGlobalVariablesCallback(keras.callbacks.Callback):
    """Gives all ranks the weights and the optimizer state of `root_rank`, before the first batch of each `fit`.

    Each rank keeps its `local_variables`. `device` concerns TensorFlow's graphs, and has no effect.
    """

    def __init__(
        self,
        root_rank: int,
        device: str = "",
        local_variables: keras.Variable | Iterable[keras.Variable] | None = None,
    ) -> None:
        super().__init__()
        self.root_rank = root_rank
        self._local_variables: list[keras.Variable] = []
        for variable in [local_variables] if isinstance(local_variables, keras.Variable) else local_variables or ():
            self.register_local_var(variable)

    def register_local_var(self, var: keras.Variable) -> None:
        if not isinstance(var, keras.Variable):
            raise ValueError(f"a {type(var).__name__} is not a keras.Variable. Give one of the model's weights")
        self._local_variables.append(var)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        broadcast_model(self.model, self.root_rank, self._local_variables)


class MetricAverageCallback(keras.callbacks.Callback):
    """Averages an epoch's logs over the ranks.

    With a DistributedOptimizer the model's own metrics cover all ranks already, so this concerns what earlier callbacks
    have logged. `device` has no effect.
    """

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        process_set = process_set_of(self.model)
        if process_set.included():
            average_logs({} if logs is None else logs, process_set)


class BestModelCheckpoint(keras.callbacks.ModelCheckpoint):
    """Saves the model to `filepath` whenever `monitor` improves. Only the first rank writes."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        mode: str = "auto",
        save_freq: str | int = "epoch",
        *,
        filepath: str | os.PathLike[str] | None = None,
        save_weights_only: bool = False,
        initial_value_threshold: float | None = None,
    ) -> None:
        # Horovod's programs set `filepath` afterwards, but Keras checks its ending here.
        stand_in = ".weights.h5" if save_weights_only else ".keras"
        super().__init__(
            filepath or stand_in, monitor, verbose, True, save_weights_only, mode, save_freq, initial_value_threshold
        )
        self.filepath = filepath

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if not self.filepath:
            raise ValueError("BestModelCheckpoint has no file to save to. Give it filepath='best.keras'")
        self.filepath = os.fspath(self.filepath)
        self._is_writer = process_set_of(self.model).rank() == 0
        super().on_train_begin(logs)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if self._is_writer:
            super().on_train_batch_end(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self._is_writer:
            super().on_epoch_end(epoch, logs)

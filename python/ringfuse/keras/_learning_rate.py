"""The callbacks that set the learning rate."""

from __future__ import annotations

from collections.abc import Callable

import keras

from ringfuse.keras._metrics import Logs
from ringfuse.keras._optimizer import process_set_of, without_loss_scale
from ringfuse.torch._process_sets import size_of


def _velocities_of(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """The moments that have the learning rate multiplied in. Adam's, for one, do not."""
    if isinstance(optimizer, keras.optimizers.SGD) and optimizer.momentum and optimizer.built:
        return list(optimizer.momentums)
    if isinstance(optimizer, keras.optimizers.RMSprop) and optimizer.momentum and optimizer.built:
        return list(optimizer._momentums)
    return []


class LearningRateScheduleCallback(keras.callbacks.Callback):
    """Sets the learning rate to `initial_lr * multiplier(epoch)`, from `start_epoch` until before `end_epoch`.

    Args:
        multiplier: A function of the epoch, or a number, which stands for `multiplier ** (epoch - start_epoch)`.
        staircase: Sets the rate once an epoch. Otherwise it is set for each batch, from a fractional epoch.
        momentum_correction: Rescales the velocity of SGD and RMSprop along with the rate.
        steps_per_epoch: Needed for fractional epochs if `fit` does not know it.
    """

    def __init__(
        self,
        initial_lr: float,
        multiplier: float | Callable[[float], float],
        start_epoch: int = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        if initial_lr is None:
            raise ValueError("initial_lr is None. Give the learning rate that the multiplier applies to")
        self.initial_lr = float(initial_lr)
        self.multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier ** (epoch - start_epoch)
        self.start_epoch, self.end_epoch = start_epoch, end_epoch
        self.staircase = staircase
        self.momentum_correction = momentum_correction
        self.steps_per_epoch = steps_per_epoch
        self.current_epoch = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if not isinstance(getattr(self.model.optimizer, "learning_rate", None), keras.Variable):
            raise ValueError(
                f"{type(self).__name__} cannot set this optimizer's learning rate. Give the optimizer one number as "
                "its learning_rate, and not a schedule"
            )
        if not self.staircase and not self._steps():
            raise ValueError(f"the length of an epoch is unknown. Give steps_per_epoch to fit or {type(self).__name__}")

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.current_epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        epoch = self.current_epoch
        if epoch < self.start_epoch or (self.end_epoch is not None and epoch >= self.end_epoch):
            return
        if not self.staircase:
            self._set_rate(self.initial_lr * self.multiplier(epoch + batch / self._steps()))
        elif batch == 0:
            self._set_rate(self.initial_lr * self.multiplier(epoch))

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None:
            logs["lr"] = self._rate()

    def _steps(self) -> int:
        return self.steps_per_epoch or self.params.get("steps") or 0

    def _rate(self) -> float:
        return float(self.model.optimizer.learning_rate.value)

    def _set_rate(self, rate: float) -> None:
        optimizer, old_rate = without_loss_scale(self.model.optimizer), self._rate()
        optimizer.learning_rate = rate
        if self.momentum_correction and old_rate:
            ratio = self._rate() / old_rate
            for velocity in _velocities_of(optimizer):
                if velocity is not None:
                    velocity.value.detach().mul_(ratio)


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the learning rate batch by batch from `initial_lr / size` to `initial_lr`, in `warmup_epochs` epochs."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: float = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(initial_lr, self._ramp, 0, warmup_epochs, False, momentum_correction, steps_per_epoch)
        self.warmup_epochs = warmup_epochs
        self.verbose = verbose

    def on_train_begin(self, logs: Logs | None = None) -> None:
        super().on_train_begin(logs)
        self._process_set = process_set_of(self.model)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch < self.warmup_epochs <= epoch + 1 and self._process_set.rank() == 0:
            print(f"\nEpoch {epoch + 1}: the warm-up has ended, at a learning rate of {self._rate():g}.")

    def _ramp(self, epoch: float) -> float:
        """It counts the batches about to run, so that the last one of the warm-up has the full rate."""
        done: float = min(1, (epoch + self.model.steps_per_execution / self._steps()) / self.warmup_epochs)
        size = size_of(self._process_set)
        return (1 + (size - 1) * done) / size

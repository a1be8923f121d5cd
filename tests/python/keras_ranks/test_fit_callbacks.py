import keras
import numpy as np
import pytest
import torch
from keras.callbacks import CallbackList, EarlyStopping, LambdaCallback, ReduceLROnPlateau
from keras.optimizers import SGD
from twins import BATCH, assert_same_weights, distributed, fit_alone, fit_on_ranks, flat, plain, samples, shard

import ringfuse.keras as hvd


def test_the_metrics_are_those_of_all_samples(size):
    def metrics():
        return [keras.metrics.AUC(name="auc"), keras.metrics.F1Score(threshold=0.5), "root_mean_squared_error"]

    model, twin, data = distributed(metrics=metrics()), plain(metrics=metrics()), samples(2, extra=size + 1)
    history = fit_on_ranks(model, data, validation_data=shard(samples(1, extra=1)))
    expected = fit_alone(twin, data, validation_data=samples(1, extra=1))
    assert history.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(history[name][0], expected[name][0], rtol=0, atol=1e-6, err_msg=name)


class LargestTarget(keras.Metric):
    def __init__(self):
        super().__init__(name="largest")
        self.largest = self.add_variable((), "zeros", aggregation="none")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.largest.assign(keras.ops.maximum(self.largest, keras.ops.max(y_true)))

    def result(self):
        return self.largest


def test_a_metric_that_is_no_sum_is_averaged(size):
    inputs, targets = samples(1)
    targets[:size, 0] = 2 + np.arange(size)
    assert fit_on_ranks(distributed(metrics=[LargestTarget()]), (inputs, targets))["largest"] == [2 + (size - 1) / 2]


def test_callbacks_that_watch_a_metric_act_as_in_one_process():
    def watchers():
        return [ReduceLROnPlateau(patience=1, min_delta=1), EarlyStopping(patience=2, min_delta=1)]

    model, twin = distributed(), plain()
    history = fit_on_ranks(model, samples(1), watchers(), epochs=9, validation_data=shard(samples(1)))
    expected = fit_alone(twin, samples(1), callbacks=watchers(), epochs=9, validation_data=samples(1))
    assert history["learning_rate"] == expected["learning_rate"] and len(history["loss"]) == 3
    assert_same_weights(model, twin)


def test_validation_on_one_rank_and_a_callbacks_own_logs(rank, size):
    callbacks = [LambdaCallback(on_epoch_end=lambda _, logs: logs.update(own=rank, text="a"))]
    callbacks += [hvd.callbacks.MetricAverageCallback()]
    history = fit_on_ranks(distributed(), None, callbacks, validation_data=samples(1) if rank == 0 else None)
    assert history["own"] == [(size - 1) / 2] and history["text"] == ["a"]
    assert history["val_loss"] == pytest.approx(fit_alone(plain(), validation_data=samples(1))["val_loss"], abs=1e-6)


@pytest.mark.parametrize("hook, steps", [("on_train_batch_end", 1), ("on_epoch_end", 3)])
def test_one_rank_stops_all(rank, hook, steps):
    model, twin = distributed(), plain()
    stop = LambdaCallback(**{hook: lambda *_, **__: setattr(model, "stop_training", True)})
    assert len(fit_on_ranks(model, None, [stop] if rank == 1 else [], epochs=3)["loss"]) == 1
    fit_alone(twin, steps_per_epoch=steps)
    assert_same_weights(model, twin)


def test_callbacks_as_a_positional_callback_list(size):
    model, twin, data = distributed(), plain(), samples(1, extra=size + 1)
    callbacks = CallbackList([hvd.callbacks.BroadcastGlobalVariablesCallback(0)], add_history=True, model=model)
    model.fit(*shard(data), BATCH, 1, 0, callbacks, shuffle=False)
    fit_alone(twin, data)
    assert_same_weights(model, twin)
    assert len(callbacks.callbacks) == 2


def rates_with(callback, epochs):
    model, rates = distributed(), []
    record = LambdaCallback(on_train_batch_end=lambda *_, **__: rates.extend(flat([model.optimizer.learning_rate])))
    history = fit_on_ranks(model, samples(2), [callback, record], epochs=epochs)
    assert history["lr"] == rates[1::2]
    return rates


def test_the_warm_up_is_linear(size):
    expected = [*np.linspace(0.5 / size, 0.5, 5)[1:], 0.5, 0.5]
    assert rates_with(hvd.callbacks.LearningRateWarmupCallback(0.5, warmup_epochs=2), 3) == pytest.approx(expected)


def test_schedules():
    decay = hvd.callbacks.LearningRateScheduleCallback(0.25, 0.5, start_epoch=1, end_epoch=3)
    assert rates_with(decay, 4) == [0.5, 0.5, 0.25, 0.25, 0.125, 0.125, 0.125, 0.125]
    ramp = hvd.callbacks.LearningRateScheduleCallback(0.25, lambda epoch: epoch, staircase=False)
    assert rates_with(ramp, 2) == [0, 0.125, 0.25, 0.375]


def test_momentum_correction_gives_pytorchs_sgd():
    model, twin = distributed(SGD(0.5, momentum=0.9, nesterov=True)), plain()
    schedule = hvd.callbacks.LearningRateScheduleCallback(0.5, 0.5)
    fit_on_ranks(model, samples(1), [schedule], epochs=3)
    optimizer = torch.optim.SGD([weight.value for weight in twin.weights], 0.5, momentum=0.9, nesterov=True)
    inputs, targets = map(torch.tensor, samples(1))
    for rate in (0.5, 0.25, 0.125):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        (twin(inputs) - targets).square().mean().backward()
        optimizer.step()
    assert_same_weights(model, twin)

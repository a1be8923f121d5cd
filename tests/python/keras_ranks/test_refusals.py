import keras
import pytest
import torch
from keras import layers
from keras.optimizers import SGD, LossScaleOptimizer
from twins import distributed, fit_on_ranks, flat, mlp, samples

import ringfuse.keras as hvd
from ringfuse import MismatchError, UnsupportedError


def test_a_missing_broadcast_is_found_before_the_first_update():
    model = distributed()
    before = flat(model.weights)
    with pytest.raises(MismatchError, match="start from different weights.*kernel.*BroadcastGlobalVariablesCallback"):
        model.fit(*samples(), verbose=0)
    assert (flat(model.weights) == before).all()


def test_replicas_that_drift(rank):
    with pytest.raises(MismatchError, match="drifted apart: after step 1"):
        fit_on_ranks(distributed(), callbacks=[keras.callbacks.LearningRateScheduler(lambda _: 0.5 / (rank + 1))])


def test_different_models_and_settings(rank):
    with pytest.raises(MismatchError, match=r"variable 2.*shape \[5, 2\].*shape \[5, 3\]"):
        fit_on_ranks(distributed(make=lambda: mlp(layers.Dense(2 + rank))))
    with pytest.raises(MismatchError, match="backward_passes_per_step: rank 0 has 1, but rank 1 has 2"):
        fit_on_ranks(distributed(backward_passes_per_step=rank + 1))


def test_different_numbers_of_batches(rank, size):
    with pytest.raises(MismatchError, match="rank 1 has 3 batches, but rank 0 has 4.*steps_per_epoch"):
        fit_on_ranks(distributed(), samples(extra=1))
    batches = (samples(1) for _ in range(4 if rank else 3))
    with pytest.raises(MismatchError, match=f"1 of {size} ranks ran out of batches in epoch 1.*steps_per_epoch"):
        distributed().fit(batches, callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)], verbose=0)


@pytest.mark.parametrize("epochs", [1, 2])
def test_different_initial_epochs(rank, epochs):
    with pytest.raises(MismatchError, match="different epochs.*initial_epoch"):
        fit_on_ranks(distributed(), epochs=epochs, initial_epoch=int(rank == 0))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"optimizer": torch.optim.SGD([torch.zeros(1)], 0.1)}, "Give a Keras optimizer"),
        ({"op": hvd.Max}, "averaged or summed"),
        ({"op": hvd.Sum, "gradient_predivide_factor": 2}, "needs op=hvd.Average"),
        ({"backward_passes_per_step": 0}, "1 or more"),
        ({"groups": -1}, "lists of variables"),
        ({"compression": "fp16"}, "hvd.Compression"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        hvd.DistributedOptimizer(**{"optimizer": SGD()} | options)


def test_loss_scaling_that_would_miss_another_ranks_overflow():
    with pytest.raises(UnsupportedError, match="Use apply"):
        hvd.DistributedOptimizer(LossScaleOptimizer(SGD())).stateless_apply([], [], [])


def test_callbacks_that_lack_something():
    scheduled = distributed(SGD(keras.optimizers.schedules.CosineDecay(0.1, 9)))
    with pytest.raises(ValueError, match="not a schedule"):
        fit_on_ranks(scheduled, callbacks=[hvd.callbacks.LearningRateWarmupCallback(0.1)])
    with pytest.raises(ValueError, match="filepath="):
        fit_on_ranks(distributed(), callbacks=[hvd.callbacks.BestModelCheckpoint()])

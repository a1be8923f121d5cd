"""Trains a model on all ranks, and its twin in one process with plain Keras."""

import keras
import numpy as np
from keras import layers

import ringfuse.keras as hvd

BATCH = 4  # On each rank.


def samples(steps=3, extra=0):
    """The same on all ranks."""
    random, count = np.random.default_rng(1), steps * BATCH * hvd.size() + extra
    return random.normal(size=(count, 3)).astype("float32"), random.integers(2, size=(count, 1)).astype("float32")


def shard(data):
    return tuple(part[hvd.rank() :: hvd.size()] for part in data)


def mlp(*middle):
    return keras.Sequential([keras.Input([3]), layers.Dense(5, "tanh"), *middle, layers.Dense(1, "sigmoid")])


def seeded(make, seed):
    keras.utils.set_random_seed(seed)
    return make()


def distributed(optimizer=None, make=mlp, metrics=None, **options):
    """Each rank has other weights, and rank 0 has the twin's."""
    model = seeded(make, hvd.rank())
    model.compile(hvd.DistributedOptimizer(optimizer or keras.optimizers.SGD(0.5), **options), "mse", metrics=metrics)
    return model


def plain(optimizer=None, make=mlp, metrics=None):
    model = seeded(make, 0)
    model.compile(optimizer or keras.optimizers.SGD(0.5), "mse", metrics=metrics)
    return model


def fit_on_ranks(model, data=None, callbacks=(), **options):
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0), *callbacks]
    return model.fit(*shard(data or samples()), BATCH, callbacks=callbacks, shuffle=False, verbose=0, **options).history


def fit_alone(model, data=None, batch=BATCH, **options):
    return model.fit(*(data or samples()), batch * hvd.size(), shuffle=False, verbose=0, **options).history


def flat(variables):
    return np.concatenate([variable.value.detach().double().numpy().ravel() for variable in variables])


def is_same_on_all_ranks(values):
    return all(np.array_equal(other, values) for other in hvd.allgather_object(values))


def assert_same_weights(model, twin, atol=1e-6):
    """The default allows for a few roundings of fp32 at weights near 1."""
    assert is_same_on_all_ranks(flat(model.weights))
    np.testing.assert_allclose(flat(model.weights), flat(twin.weights), rtol=0, atol=atol)


def assert_trains_like(model, twin, data=None, atol=1e-6, **options):
    fit_on_ranks(model, data, **options)
    fit_alone(twin, data, **options)
    assert_same_weights(model, twin, atol)

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import torch
from keras import layers
from keras.optimizers import SGD, Adam, AdamW
from twins import (
    BATCH,
    assert_same_weights,
    assert_trains_like,
    distributed,
    fit_alone,
    fit_on_ranks,
    flat,
    is_same_on_all_ranks,
    mlp,
    plain,
    samples,
    seeded,
    shard,
)

import ringfuse.keras as hvd


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: AdamW(0.01, weight_decay=0.1),
        lambda: SGD(0.5, momentum=0.9, clipnorm=0.02),
        lambda: SGD(0.5, global_clipnorm=0.02),
        lambda: SGD(0.5, gradient_accumulation_steps=2, clipvalue=0.01),
        lambda: SGD(0.5, use_ema=True, ema_momentum=0.5, loss_scale_factor=64),
    ],
)
def test_optimizers(optimizer):
    assert_trains_like(distributed(optimizer()), plain(optimizer()), epochs=2)


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="this Keras has no MultiOptimizer")
def test_a_multi_optimizer_is_wrapped_as_a_whole():
    def around(default):
        return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(default, {".*bias": Adam(0.01)}))

    assert_trains_like(distributed(around(SGD(0.5))), plain(around(SGD(0.5))))
    with pytest.raises(ValueError, match="Wrap the MultiOptimizer"):
        fit_on_ranks(plain(around(hvd.DistributedOptimizer(SGD(0.5)))))


def test_options_that_keep_the_result():
    assert_trains_like(distributed(gradient_predivide_factor=4.0, groups=3), plain())
    model, twin = seeded(mlp, hvd.rank()), plain(SGD(0.25 * hvd.size()))
    model.compile(hvd.DistributedOptimizer(SGD(0.25), op=hvd.Sum, groups=[model.weights[::2]]), "mse")
    assert_trains_like(model, twin)


def test_compression_rounds_the_gradients():
    optimizer, weight = hvd.DistributedOptimizer(SGD(1.0), compression=hvd.Compression.fp16), keras.Variable([0.0])
    optimizer.apply([torch.tensor([1 + 2**-12])], [weight])
    assert flat([weight]) == -1


@pytest.mark.parametrize("is_averaged", [True, False])
def test_backward_passes_per_step(is_averaged):
    options = {"backward_passes_per_step": 2, "average_aggregated_gradients": is_averaged}
    model, twin = distributed(SGD(0.25, 0.9), **options), plain(SGD(0.25 if is_averaged else 0.5, 0.9))
    fit_on_ranks(model, samples(4))
    fit_alone(twin, samples(4), batch=2 * BATCH)
    assert_same_weights(model, twin)


def test_last_batches_of_different_sizes(size):
    assert_trains_like(distributed(), plain(), samples(extra=size + 1))


def test_a_model_that_fit_builds():
    def lazy():
        return keras.Sequential([layers.Dense(5, "tanh"), layers.Dense(1)])

    assert_trains_like(distributed(SGD(0.1), lazy), plain(SGD(0.1), lazy))


def test_a_loop_without_fit_leaves_its_gradients_alone(rank, size):
    weights = [keras.Variable([float(rank)]) for _ in range(2)]
    optimizer, gradient = hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum), torch.tensor([1.0])
    hvd.broadcast_variables(weights, 1)
    optimizer.apply_gradients(zip([gradient, gradient], weights))
    optimizer.apply([gradient.to_sparse(), np.ones(1)])
    assert flat(weights).tolist() == [1 - 2 * size] * 2 and gradient == 1


def test_gradients_that_some_or_all_ranks_lack(rank, size):
    weights = [keras.Variable([1.0]) for _ in range(3)]
    optimizer = hvd.DistributedOptimizer(SGD(1.0, weight_decay=0.5))
    with pytest.warns(UserWarning, match="Gradients do not exist"):
        optimizer.apply([torch.ones(1), torch.tensor([2.0 * size]) if rank == 1 else None, None], weights)
    assert flat(weights).tolist() == [-0.5, -1.5, 1]


class TwoOptimizers(keras.Model):
    """Trains as a GAN does, with optimizers that `compile` does not know and that its first step builds."""

    def __init__(self, wrap):
        super().__init__()
        self.network = mlp()
        self.steppers = [wrap(SGD(0.5, 0.9)), wrap(SGD(0.25, 0.5))]
        self.built = True
        self.compile()

    def train_step(self, data):
        for layer, optimizer in zip(self.network.layers, self.steppers):
            loss = (self.network(data[0]) - data[1]).square().mean()
            optimizer.apply(torch.autograd.grad(loss, [weight.value for weight in layer.weights]), layer.weights)
        return {"error": loss.detach()}


def test_a_custom_step_whose_root_has_trained_before(rank, size):
    model, twin = (seeded(lambda: TwoOptimizers(lambda optimizer: optimizer), seed) for seed in (rank, 0))
    for trained in [twin, model] if rank == 0 else [twin]:
        fit_alone(trained)
    for optimizer in model.steppers:
        hvd.DistributedOptimizer(optimizer)
    assert is_same_on_all_ranks(fit_on_ranks(model, samples(extra=size + 1))["error"])
    fit_alone(twin, samples(extra=size + 1))
    assert_same_weights(model, twin)


def test_local_layers_keep_their_own_weights_and_moments(rank, size):
    model, twin = seeded(mlp, rank), seeded(mlp, rank)
    twin.layers[0].set_weights(seeded(mlp, 0).layers[0].get_weights())
    model.compile(hvd.PartialDistributedOptimizer(SGD(0.5, 0.9), local_layers=model.layers[1]), "mse")
    twin.compile(SGD(0.5 / size, 0.9), "mse")
    fit_on_ranks(model, samples(1))
    twin.train_on_batch(*shard(samples(1)))
    fit_on_ranks(model, epochs=0)
    assert is_same_on_all_ranks(flat(model.layers[0].weights))
    for own, expected in [
        (model.layers[1].weights, twin.layers[1].weights),
        (model.optimizer.momentums[2:], twin.optimizer.momentums[2:]),
    ]:
        np.testing.assert_allclose(flat(own), flat(expected), rtol=0, atol=1e-6)


def test_ranks_outside_the_process_set_train_alone(rank, size):
    members = hvd.add_process_set(range(1, size))
    model, twin = distributed(process_set=members), seeded(mlp, min(rank, 1))
    twin.compile(SGD(0.5), "mse")
    model.fit(*samples(1), callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(1)], shuffle=False, verbose=0)
    twin.train_on_batch(*samples(1))
    hvd.remove_process_set(members)
    np.testing.assert_allclose(flat(model.weights), flat(twin.weights), rtol=0, atol=1e-6)


def test_ranks_with_one_seed_drop_different_units(size):
    model = distributed(Adam(), lambda: mlp(layers.Dropout(0.5, seed=1)))
    fit_on_ranks(model)
    masks = [model.layers[1](np.ones(64), training=True).numpy() for _ in range(4)]
    masks += [keras.random.uniform([64]).numpy()]
    assert len(np.unique(hvd.allgather(masks), axis=0)) == 5 * size


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/train_keras.py"))
    assert example["history"].history["val_accuracy"][-1] > 0.95

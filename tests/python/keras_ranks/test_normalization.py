import keras
import numpy as np
import torch
from keras import layers
from twins import (
    assert_trains_like,
    distributed,
    fit_alone,
    fit_on_ranks,
    flat,
    is_same_on_all_ranks,
    mlp,
    plain,
    samples,
)


def normalized(**options):
    return lambda: mlp(layers.BatchNormalization(momentum=0.5, **options))


def test_synchronized_with_last_batches_of_different_sizes(size):
    model, twin = distributed(make=normalized(synchronized=True)), plain(make=normalized())
    assert_trains_like(model, twin, samples(extra=2 * size + 1))
    assert keras.models.clone_model(model).layers[1].synchronized is True
    assert keras.models.clone_model(twin).layers[1].synchronized is False


def test_synchronized_with_a_mask_that_leaves_a_rank_nothing(rank, size):
    random = np.random.default_rng(0)
    inputs, slopes = torch.tensor(random.normal(size=(2, size, 2, 6, 3)), dtype=torch.float32)
    mask = torch.tensor(random.random((size, 2, 6)) < 0.7)
    mask[0] = False
    own, whole = inputs[rank].clone().requires_grad_(), inputs.flatten(0, 1).clone().requires_grad_()
    outputs = layers.BatchNormalization(synchronized=True)(own, training=True, mask=mask[rank])
    expected = layers.BatchNormalization()(whole, training=True, mask=mask.flatten(0, 1))
    outputs.backward(slopes[rank])
    expected.backward(slopes.flatten(0, 1))
    torch.testing.assert_close(outputs, expected[2 * rank : 2 * rank + 2])
    torch.testing.assert_close(own.grad, whole.grad[2 * rank : 2 * rank + 2])


def test_moving_statistics_are_averaged_before_validation():
    def make():
        first = layers.BatchNormalization(momentum=0.5)
        return keras.Sequential([keras.Input([3]), first, layers.TorchModuleWrapper(torch.nn.BatchNorm1d(3)), mlp()])

    model, twin = distributed(make=make), plain(make=make)
    history = fit_on_ranks(model, validation_data=samples(1))
    fit_alone(twin)
    np.testing.assert_allclose(flat([model.layers[0].moving_mean]), flat([twin.layers[0].moving_mean]), atol=1e-6)
    assert is_same_on_all_ranks(flat(model.weights))
    assert is_same_on_all_ranks(model.layers[1].module.running_var.numpy())
    np.testing.assert_allclose(history["val_loss"], model.evaluate(*samples(1), verbose=0), atol=1e-6)

"""The model and the samples of line.hpp, trained in NumPy."""

import numpy as np


def samples(indices, stride, count):
    return ((np.array(indices)[:, None] + 1) * (stride + 4 * np.arange(count)) % 31 - 15) / 16


def squared_error(outputs, indices):
    errors = outputs - samples(indices, 5, 2)
    return np.mean(errors**2), 2 * errors / errors.size


def cross_entropy(outputs, indices):
    shares, wanted = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True), np.eye(2)[np.array(indices) % 2]
    return -np.mean(np.log((shares * wanted).sum(1))), (shares - wanted) / len(outputs)


def train(first, batches, loss_of):
    """SGD at a rate of 0.1 with a momentum of 0.9. Gives the weights and each step's loss."""
    weights = np.column_stack([first["line.weight"], first["line.bias"]]).astype(float)
    velocity, losses = 0, []
    for indices in batches:
        inputs = np.column_stack([samples(indices, 3, 3), np.ones(len(indices))])
        loss, slopes = loss_of(inputs @ weights.T, indices)
        velocity = 0.9 * velocity + slopes.T @ inputs
        weights -= 0.1 * velocity
        losses.append(loss)
    return {"line.weight": weights[:, :3], "line.bias": weights[:, 3]}, losses


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=tolerance, err_msg=name)

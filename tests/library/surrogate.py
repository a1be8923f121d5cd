"""The samples of c_trainer.c and fortran_program.f90, and --model mlp in NumPy."""

import numpy as np
from command import read_tensors
from line import samples

LAYERS = ("fc1", "fc2", "fc3")


def indices_of(step):
    return np.arange(10 * step, 10 * step + 5 * step % 11)


def inputs_of(indices):
    """In PyTorch's order, [variable][y][x], and after scaling."""
    return samples(indices, 3, 12)


def load(path):
    return {name: values.astype(float) for name, values in read_tensors(path).items()}


def activations(weights, inputs):
    found = [inputs]
    for layer in LAYERS:
        sums = found[-1] @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
        found.append(sums if layer == LAYERS[-1] else np.maximum(sums, 0))
    return found


def predict(weights, inputs):
    return activations(weights, inputs)[-1]


def masked_squared_error(outputs, targets):
    errors, known = np.nan_to_num(outputs - targets), np.sum(~np.isnan(targets))
    return np.sum(errors**2) / known, 2 * errors / known


def check_training(folder, steps, loss_of):
    """Repeats SGD from first.safetensors, and compares with last.safetensors. Gives the weights and the last loss."""
    first, weights = load(folder / "first.safetensors"), load(folder / "first.safetensors")
    velocities = dict.fromkeys(weights, 0)
    for step in steps:
        *hidden, outputs = activations(weights, inputs_of(indices_of(step)))
        loss, slopes = loss_of(outputs, indices_of(step))
        for layer, inputs in zip(LAYERS[::-1], hidden[::-1]):
            gradients = {f"{layer}.weight": slopes.T @ inputs, f"{layer}.bias": slopes.sum(0)}
            slopes = slopes @ weights[f"{layer}.weight"] * (inputs > 0)
            for name, gradient in gradients.items():
                velocities[name] = 0.9 * velocities[name] + gradient
                # The weights are kept in fp32, whose rounding is not small beside these updates.
                weights[name] = (weights[name] - 0.001 * velocities[name]).astype(np.float32).astype(float)
    for name, found in load(folder / "last.safetensors").items():
        assert np.linalg.norm(found - weights[name]) < 1e-3 * np.linalg.norm(weights[name] - first[name]), name
    return weights, loss


def rows(lines, word):
    """The numbers of the lines that start with the word."""
    return np.array([line.split()[1:] for line in lines if line.startswith(word)], float)


def assert_said_by_all(lines, ranks, expected):
    """There are as many of these lines as expected, and each rank has said each piece."""
    assert len(lines) == ranks * len(expected), lines
    for piece in expected:
        assert sum(piece in line for line in lines) == ranks, (piece, lines)

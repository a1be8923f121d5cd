"""The built-in mlp in NumPy and fp64."""

import numpy as np
from command import read_tensors


def load(path):
    return {name: values.astype(np.float64) for name, values in read_tensors(path).items()}


def activations(weights, inputs):
    """The inputs of the three layers, and then the outputs."""
    values = [inputs]
    for layer in ("fc1", "fc2", "fc3"):
        summed = values[-1] @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
        values.append(summed if layer == "fc3" else np.maximum(summed, 0))
    return values


def forward(weights, inputs):
    return activations(weights, inputs)[-1]


def gradients(weights, inputs, upstream):
    """`upstream` is the gradient of the outputs."""
    values, found = activations(weights, inputs), {}
    for number in (3, 2, 1):
        found[f"fc{number}.weight"], found[f"fc{number}.bias"] = upstream.T @ values[number - 1], upstream.sum(0)
        upstream = upstream @ weights[f"fc{number}.weight"] * (values[number - 1] > 0)
    return found


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def cross_entropy(logits, labels):
    return -np.log(softmax(logits)[np.arange(len(labels)), labels]).mean()

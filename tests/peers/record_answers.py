#!/usr/bin/env python3
"""Trains small models in one PyTorch process in float64, and writes what the tests expect of ringfuse to tests/answers.

It needs PyTorch and timm, whose LAMB and LARS it uses. tests/support/answers.cpp makes the same weights and samples.
"""

from pathlib import Path

import numpy as np
import timm.optim
import torch
import torch_models
from torch_models import Gpt, Recurrent, resnet

SAMPLES, BATCH, SIDE, CLASSES, LENGTH = 18, 8, 40, 4, 21
SGD = {"optimizer": "sgd", "lr": 1e-4, "momentum": 0.9, "weight-decay": 0.01}
ADAM = {"lr": 1e-3, "beta1": 0.8, "beta2": 0.95, "epsilon": 1e-6, "weight-decay": 0.1}
GPT = {"model": "gpt-tiny", "seq-len": LENGTH, "heads": 3}
LSTM = {"model": "lstm", "seq-len": LENGTH}
RESNET = SGD | {"sync-bn": True}
CASES = {
    "resnet20": (lambda: resnet([3, 3, 3], 4, 3, CLASSES), RESNET | {"model": "resnet20"}),
    "resnet18": (lambda: resnet([2, 2, 2, 2], 4, 3, CLASSES), RESNET | {"model": "resnet18"}),
    "resnet50": (lambda: resnet([3, 4, 6, 3], 2, 3, CLASSES, True), RESNET | {"model": "resnet50", "lr": 1e-6}),
    "resnet18_frozen": (
        lambda: resnet([2, 2, 2, 2], 4, 3, CLASSES),
        RESNET | {"model": "resnet18", "freeze": "conv1,bn1,layer1,layer3", "lr": 1e-3},
    ),
    "gpt_adamw": (lambda: Gpt(2, 24, 3, 32, 256), GPT | ADAM | {"optimizer": "adamw", "label-smoothing": 0.1}),
    "gpt_lamb": (lambda: Gpt(1, 12, 3, 21, 256), GPT | ADAM | {"optimizer": "lamb", "model": "gpt2", "lr": 0.01}),
    "lstm_nesterov": (lambda: Recurrent(2, 16), LSTM | SGD | {"nesterov": True, "lr": 1}),
    "lstm_lars": (
        lambda: Recurrent(1, 40),
        LSTM | SGD | {"optimizer": "lars", "lr": 2, "trust-coefficient": 0.01, "clip-norm": 0.05},
    ),
}


def noise(seed, count):
    """Reproducible values in [-1, 1)."""
    x = (np.arange(count, dtype=np.uint32) + np.uint32(seed << 20)) * np.uint32(0x9E3779B1)
    x = (x ^ (x >> 15)) * np.uint32(0x85EBCA77)
    return torch.from_numpy(((x ^ (x >> 13)) >> 8) / 2.0**23 - 1)


def bytes_of(seed, count, values):
    return ((noise(seed, count) + 1) * values / 2).long()


def initial_values(index, name, shape):
    values = noise(index + 10, shape.numel()).view(shape)
    if len(shape) > 1:
        return (values * (3 * shape[0] / shape.numel()) ** 0.5).float()
    return (1 + values / 4 if name.endswith(("weight", "running_var")) else values / 8).float()


def samples_for(flags):
    if "seq-len" in flags:
        tokens = ord("a") + bytes_of(1, SAMPLES * LENGTH + 1, 26)
        return tokens[:-1].view(SAMPLES, LENGTH), tokens[1:].view(SAMPLES, LENGTH)
    pixels = bytes_of(1, SAMPLES * SIDE * SIDE * 3, 256).view(SAMPLES, SIDE, SIDE, 3)
    return pixels.permute(0, 3, 1, 2).double() / 255, torch.arange(SAMPLES) % CLASSES


def optimizer_for(flags, parameters):
    groups = [
        {"params": [each for each in parameters if each.ndim > 1], "weight_decay": flags["weight-decay"]},
        {"params": [each for each in parameters if each.ndim == 1], "weight_decay": 0},
    ]
    name, rate = flags["optimizer"], flags["lr"]
    if name == "sgd":
        return torch.optim.SGD(groups, rate, flags["momentum"], nesterov="nesterov" in flags)
    if name == "lars":
        return timm.optim.Lars(groups, rate, flags["momentum"], trust_coeff=flags["trust-coefficient"], eps=0)
    adam = {"betas": (flags["beta1"], flags["beta2"]), "eps": flags["epsilon"]}
    if name == "lamb":
        return timm.optim.Lamb(groups, rate, max_grad_norm=None, **adam)
    return torch.optim.AdamW(groups, rate, **adam)


def train(model, flags):
    """Returns each step's loss."""
    for layer in filter(None, flags.get("freeze", "").split(",")):
        model.get_submodule(layer).requires_grad_(False).eval()
    optimizer = optimizer_for(flags, list(model.parameters()))
    losses = []
    for inputs, labels in zip(*(each.split(BATCH) for each in samples_for(flags)), strict=True):
        optimizer.zero_grad()
        loss = torch_models.loss_of(model, inputs, labels, label_smoothing=flags.get("label-smoothing", 0))
        loss.backward()
        if "clip-norm" in flags:
            torch.nn.utils.clip_grad_norm_(model.parameters(), flags["clip-norm"])
        optimizer.step()
        losses.append(loss.item())
    return losses


def record(build, flags):
    """Yields the flags, the losses, and for each tensor: name, norm of its update, update dot noise, and shape."""
    model = build().double()
    tensors = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    start = [
        tensor.copy_(initial_values(i, name, tensor.shape)).clone() for i, (name, tensor) in enumerate(tensors.items())
    ]
    yield " ".join(f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items())
    yield " ".join(f"{loss:.7g}" for loss in train(model, flags))
    for (name, tensor), first in zip(tensors.items(), start, strict=True):
        change = (tensor - first).flatten()
        yield f"{name} {change.norm():.5g} {change @ noise(2, len(change)):.5g} {' '.join(map(str, tensor.shape))}"


if __name__ == "__main__":
    for case, (build, flags) in CASES.items():
        (Path(__file__).parent.parent / "answers" / f"{case}.txt").write_text("\n".join(record(build, flags)) + "\n")

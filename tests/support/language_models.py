"""Tiny language models of bytes, and what they compute, in NumPy's fp64 and without any cache."""

import numpy as np
from command import write_tensors


def save(folder, tensors, **metadata):
    folder.mkdir(exist_ok=True)
    tensors = {name: values.astype(np.float32) for name, values in tensors.items()}
    metadata |= {"ringfuse_format": 2}
    write_tensors(folder / "model.safetensors", tensors, {key: str(value) for key, value in metadata.items()})
    return {name: values.astype(np.float64) for name, values in tensors.items()}


def draw(random, shapes):
    """Multiples of 1/64 below 2, which fp16 and bf16 hold exactly."""
    return {name: np.round(random.normal(0, 0.3, shape) * 64).clip(-127, 127) / 64 for name, shape in shapes.items()}


def keep_printable(matrix):
    """Gives all other bytes a logit of 0, so that greedy text tells its tokens apart."""
    matrix[:33] = matrix[127:] = 0


def write_gpt(folder, width=24, heads=3, depth=2, context=48, **metadata):
    """Returns the function from tokens to the next one's logits."""
    shapes = {"wte.weight": (256, width), "wpe.weight": (context, width), "ln_f.weight": width, "ln_f.bias": width}
    layers = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for block in range(depth):
        shapes |= {f"h.{block}.ln_{norm}.{part}": width for norm in (1, 2) for part in ("weight", "bias")}
        for name, (inputs, outputs) in layers.items():
            shapes[f"h.{block}.{name}.weight"] = (inputs * width, outputs * width)
            shapes[f"h.{block}.{name}.bias"] = outputs * width
    tensors = draw(np.random.default_rng(width), shapes)
    tensors = {name: values + (".ln_" in f".{name}" and "weight" in name) for name, values in tensors.items()}
    tensors["wpe.weight"] *= 4
    keep_printable(tensors["wte.weight"])
    w = save(folder, tensors, **{"model": "gpt-tiny", "heads": heads} | metadata)

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def project(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def logits(tokens):
        count = len(tokens)
        x = w["wte.weight"][tokens] + w["wpe.weight"][:count]
        for h in (f"h.{block}" for block in range(depth)):
            qkv = project(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
            q, k, v = qkv.reshape(count, 3, heads, -1).transpose(1, 2, 0, 3)
            weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(width / heads)))
            mixed = weights / weights.sum(-1, keepdims=True) @ v
            x = x + project(mixed.transpose(1, 0, 2).reshape(count, width), f"{h}.attn.c_proj")
            y = project(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
            x = x + project(y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))), f"{h}.mlp.c_proj")
        return w["wte.weight"] @ norm(x[-1], "ln_f")

    return logits


def lstm_shapes(width, depth):
    shapes = {"embed.weight": (256, (width + 1) // 2), "head.weight": (256, width), "head.bias": 256}
    for layer in range(depth):
        shapes[f"lstm.weight_ih_l{layer}"] = (4 * width, width if layer else (width + 1) // 2)
        shapes[f"lstm.weight_hh_l{layer}"] = (4 * width, width)
        shapes |= {f"lstm.bias_{kind}_l{layer}": 4 * width for kind in ("ih", "hh")}
    return shapes


def write_lstm(folder, width=21, depth=2):
    tensors = {name: 4 * values for name, values in draw(np.random.default_rng(1), lstm_shapes(width, depth)).items()}
    for name in ("head.weight", "head.bias"):
        keep_printable(tensors[name])
    w = save(folder, tensors, model="lstm")

    def logits(tokens):
        hidden, cell = np.zeros((2, depth, width))
        for x in w["embed.weight"][tokens]:
            for n in range(depth):
                gates = w[f"lstm.weight_ih_l{n}"] @ x + w[f"lstm.weight_hh_l{n}"] @ hidden[n]
                gates = (gates + w[f"lstm.bias_ih_l{n}"] + w[f"lstm.bias_hh_l{n}"]).reshape(4, width)
                keep, forget, _, output = 1 / (1 + np.exp(-gates))
                cell[n] = forget * cell[n] + keep * np.tanh(gates[2])
                x = hidden[n] = output * np.tanh(cell[n])
        return w["head.weight"] @ x + w["head.bias"]

    return logits


def write_constant(folder, tokens, logits):
    """A model that gives these logits whatever the text, and rules all other tokens out."""
    tensors = {name: np.zeros(shape) for name, shape in lstm_shapes(1, 1).items()}
    tensors["head.bias"] -= 1e4
    tensors["head.bias"][list(tokens)] = logits
    save(folder, tensors, model="lstm")


def greedy(logits, prompt, count, penalty=1):
    tokens = list(prompt)
    for _ in range(count):
        scores = logits(tokens)
        seen = scores[tokens]
        scores[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
        tokens.append(int(scores.argmax()))
    return bytes(tokens[len(prompt) :]).decode()

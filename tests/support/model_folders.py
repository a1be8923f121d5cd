"""Tiny model folders as transformers saves them, and data for them. peers/record_transformers.py uses them too."""

import json
from pathlib import Path

import numpy as np
from command import write_tensors
from PIL import Image

CLASSES = ["sea otter", "crane, the bird", 'a "cat"']  # Not in sorted order.
RESNET = {
    "model_type": "resnet",
    "architectures": ["ResNetForImageClassification"],
    "embedding_size": 4,
    "depths": [1, 2],
    "hidden_sizes": [8, 12],
    "id2label": dict(enumerate(CLASSES)),
}
RESNET18 = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [4, 8, 16, 32]}
PROCESSOR = {
    "feature_extractor_type": "ConvNextFeatureExtractor",
    "size": 21,
    "crop_pct": 0.875,
    "resample": 3,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}
GPT2 = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "vocab_size": 256,
    "n_positions": 16,
    "n_embd": 12,
    "n_layer": 2,
    "n_head": 3,
    "bos_token_id": 7,
    "eos_token_id": 7,
}
# The changes to RESNET and to PROCESSOR for which tests/answers/transformers.json has the loss.
RECORDED = {
    "bottleneck": ({}, {}),
    "resnet18": (RESNET18, {"feature_extractor_type": "ViTFeatureExtractor", "size": 40, "resample": 2}),
    "unscaled": ({}, {"do_rescale": False, "image_mean": [120.0, 110.0, 100.0], "image_std": [60.0, 50.0, 70.0]}),
}


def write_json(path, settings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(settings))


def resnet_tensors(config):
    random, tensors = np.random.RandomState(0), {}

    def unit(name, inputs, outputs, side):
        filters = random.randn(outputs, inputs, side, side)
        tensors[f"{name}.convolution.weight"] = filters * np.sqrt(2 / filters[0].size)
        for kind, middle in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{name}.normalization.{kind}"] = middle + random.uniform(-0.3, 0.3, outputs)
        tensors[f"{name}.normalization.num_batches_tracked"] = np.array(5)

    inputs = config["embedding_size"]
    unit("resnet.embedder.embedder", config.get("num_channels", 3), inputs, 7)
    for stage, (depth, outputs) in enumerate(zip(config["depths"], config["hidden_sizes"], strict=True)):
        for number in range(depth):
            block, inner = f"resnet.encoder.stages.{stage}.layers.{number}", outputs // 4
            if inputs != outputs or (stage > 0 and number == 0):
                unit(f"{block}.shortcut", inputs, outputs, 1)
            basic = [(inputs, outputs, 3), (outputs, outputs, 3)]
            bottleneck = [(inputs, inner, 1), (inner, inner, 3), (inner, outputs, 1)]
            for place, sizes in enumerate(basic if config.get("layer_type") == "basic" else bottleneck):
                unit(f"{block}.layer.{place}", *sizes)
            inputs = outputs
    classes = len(config["id2label"])
    tensors |= {"classifier.1.weight": random.randn(classes, inputs) / 4, "classifier.1.bias": random.randn(classes)}
    return {name: value.astype(np.float32) if value.ndim else value for name, value in tensors.items()}


def write_resnet(folder, config=None, processor=None):
    config = RESNET | (config or {})
    write_json(f"{folder}/config.json", config)
    write_json(f"{folder}/preprocessor_config.json", PROCESSOR | (processor or {}))
    write_tensors(f"{folder}/model.safetensors", tensors := resnet_tensors(config), {"format": "pt"})
    return tensors


def write_gpt2(folder):
    random, width = np.random.RandomState(0), GPT2["n_embd"]
    shapes = {"wte.weight": (GPT2["vocab_size"], width), "wpe.weight": (GPT2["n_positions"], width)}
    layers = {"ln_f": (width,)}
    for block in range(GPT2["n_layer"]):
        layers |= {f"h.{block}.ln_1": (width,), f"h.{block}.ln_2": (width,)}
        layers |= {f"h.{block}.attn.c_attn": (width, 3 * width), f"h.{block}.attn.c_proj": (width, width)}
        layers |= {f"h.{block}.mlp.c_fc": (width, 4 * width), f"h.{block}.mlp.c_proj": (4 * width, width)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    tensors = {f"transformer.{name}": random.randn(*shape).astype(np.float32) for name, shape in shapes.items()}
    write_json(f"{folder}/config.json", GPT2)
    write_tensors(f"{folder}/model.safetensors", tensors, {"format": "pt"})
    return tensors


def write_photos(folder, names=CLASSES):
    """Two for each class, of several shapes, one of them grey. Returns their paths and their class numbers."""
    random, written = np.random.RandomState(1), []
    for number in range(2 * len(names)):
        height, width = random.randint(3, 14, 2)
        pixels = random.randint(0, 256, (height, width, 3)).astype(np.uint8).repeat(5, 0).repeat(5, 1)
        path = Path(folder, names[number // 2], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0] if number == 1 else pixels).save(path)
        written.append((path, number // 2))
    return written


def write_tokens(folder):
    tokens = np.random.RandomState(2).randint(0, 256, 4 * 16 + 1)
    Path(folder).mkdir()
    for split in ("train", "val"):
        np.save(f"{folder}/{split}.npy", tokens.astype(np.uint16))
    return tokens

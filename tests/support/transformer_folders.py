"""Tiny Llama and ViT folders as transformers saves them, and data for them.

peers/record_transformers.py has transformers train and run each case, and keeps what it gives in tests/answers.
"""

from pathlib import Path

import numpy as np
from command import write_tensors
from language_models import draw, keep_printable
from model_folders import CLASSES, write_json
from PIL import Image

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 256,
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": None,
    "eos_token_id": None,
}
ORIGINAL = {"original_max_position_embeddings": 32}
YARN = {"rope_type": "yarn", "factor": 2.0, "rope_theta": 20.0}
LLAMAS = {
    "grouped": {
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "tie_word_embeddings": True,
    },
    "biased": {"head_dim": 8, "attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.05, "pad_token_id": 40},
    "linear": {"rope_theta": 50.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
    "dynamic": {"rope_parameters": {"rope_type": "dynamic", "factor": 3.0, "rope_theta": 50.0}},
    "llama3": {
        "rope_theta": 50.0,
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        | ORIGINAL,
    },
    "yarn": {"rope_parameters": YARN | ORIGINAL},
    "yarn_in_full": {
        "rope_parameters": YARN
        | {"beta_fast": 4.0, "beta_slow": 0.7, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}
    },
}
VIT = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "hidden_size": 12,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 12,
    "patch_size": 4,
    "id2label": dict(enumerate(CLASSES)),
}
VITS = {
    "exact": {},
    "oblong": {"image_size": [9, 14], "hidden_act": "gelu_new", "qkv_bias": False, "layer_norm_eps": 0.05},
}
OTHER_IMAGE_SIZE = (8, 20)
PROMPT, NEW_TOKENS = "Hello", 12
STEPS, RATE = 2, 0.1
TRAINING = (
    f"--steps {STEPS} --optimizer sgd --lr {RATE} --momentum 0 --weight-decay 0 --clip-norm 0 --schedule constant "
    "--warmup-steps 0 --global-batch 6 --log-every 1 --amp fp32"
)


def with_biases(shapes):
    return shapes | {name.removesuffix("weight") + "bias": shape[:1] for name, shape in shapes.items()}


def save_folder(folder, config, tensors):
    tensors = {
        name: np.float32(values + name.endswith(("norm.weight", "before.weight", "after.weight")))
        for name, values in tensors.items()
    }
    write_json(f"{folder}/config.json", config)
    write_tensors(f"{folder}/model.safetensors", tensors, {"format": "pt"})
    return tensors


def write_llama(folder, changes=None):
    config = LLAMA | (changes or {})
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    size = config.get("head_dim", width // heads)
    queries, keys = heads * size, config.get("num_key_value_heads", heads) * size
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    mlp = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    shapes = {"model.embed_tokens.weight": (256, width), "model.norm.weight": (width,)}
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        shapes |= {f"{layer}.{norm}_layernorm.weight": (width,) for norm in ("input", "post_attention")}
        for part, sizes, key in (("self_attn", attention, "attention_bias"), ("mlp", mlp, "mlp_bias")):
            weights = {f"{layer}.{part}.{name}_proj.weight": shape for name, shape in sizes.items()}
            shapes |= with_biases(weights) if config.get(key) else weights
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (256, width)
    tensors = draw(np.random.RandomState(0), shapes)
    keep_printable(tensors.get("lm_head.weight", tensors["model.embed_tokens.weight"]))
    return save_folder(folder, config, tensors)


def write_text_tokens(folder):
    """Six samples of 16, from so few tokens that the padding token is among them."""
    tokens = np.random.RandomState(1).randint(33, 48, 6 * 16 + 1)
    Path(folder).mkdir()
    for split in ("train", "val"):
        np.save(f"{folder}/{split}.npy", tokens.astype(np.uint16))
    return tokens


def image_size(config):
    return tuple(np.broadcast_to((VIT | config)["image_size"], 2).tolist())


def write_vit(folder, changes=None):
    config = VIT | (changes or {})
    width, inner, patch = config["hidden_size"], config["intermediate_size"], config["patch_size"]
    height, across = image_size(config)
    weights = {"vit.embeddings.patch_embeddings.projection": (width, 3, patch, patch), "vit.layernorm": (width,)}
    for layer in (f"vit.encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        weights |= {f"{layer}.layernorm_{place}": (width,) for place in ("before", "after")}
        weights |= {f"{layer}.attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
        weights |= {f"{layer}.attention.output.dense": (width, width), f"{layer}.output.dense": (width, inner)}
        weights[f"{layer}.intermediate.dense"] = (inner, width)
    weights["classifier"] = (len(CLASSES), width)
    shapes = with_biases({f"{name}.weight": shape for name, shape in weights.items()})
    if not config.get("qkv_bias", True):
        shapes = {
            name: shape for name, shape in shapes.items() if not ("attention.attention" in name and "bias" in name)
        }
    shapes["vit.embeddings.cls_token"] = (1, 1, width)
    shapes["vit.embeddings.position_embeddings"] = (1, 1 + (height // patch) * (across // patch), width)
    # As google/vit-base-patch16-224 has it, without a class.
    write_json(f"{folder}/preprocessor_config.json", {"size": {"height": height, "width": across}})
    return save_folder(folder, config, draw(np.random.RandomState(0), shapes))


def write_images(folder, size):
    """Six, of a size that needs no resizing. Returns their pixels and their class numbers."""
    pixels, labels = np.random.RandomState(1).randint(0, 256, (6, *size, 3)).astype(np.uint8), [0, 0, 1, 1, 2, 2]
    for number, label in enumerate(labels):
        Path(folder, CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(Path(folder, CLASSES[label], f"{number}.png"))
    return pixels, labels


def summarize_update(before, after):
    """For each tensor, its change along a random direction: one number that any wrong gradient would alter."""
    changes = {name: np.float64(after[name]) - before[name] for name in sorted(before)}
    return [float(np.vdot(change, np.random.RandomState(0).randn(*change.shape))) for change in changes.values()]

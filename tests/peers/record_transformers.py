#!/usr/bin/env python3
"""Writes the losses that transformers gives for the tests' tiny model folders to tests/answers/transformers.json.

It needs PyTorch, transformers and Pillow.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers.image_utils import load_image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "support"))
import model_folders  # noqa: E402


def load(kind, folder):
    model, report = kind.from_pretrained(folder, dtype=torch.float64, output_loading_info=True)
    assert not any(report.values()), report
    return model


def resnet_loss(folder, config, processor):
    model_folders.write_resnet(folder, config, processor)
    paths, labels = zip(*model_folders.write_photos(folder / "photos"), strict=True)
    images = [load_image(str(path)) for path in paths]
    pixels = AutoImageProcessor.from_pretrained(folder, backend="pil")(images, return_tensors="pt").pixel_values
    logits = load(transformers.AutoModelForImageClassification, folder)(pixels.double()).logits
    return torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).item()


def gpt2_loss(folder):
    model_folders.write_gpt2(folder)
    tokens = torch.tensor(model_folders.write_tokens(folder / "tokens"))
    logits = load(transformers.AutoModelForCausalLM, folder)(tokens[:-1].view(4, 16)).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:]).item()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        losses = {name: resnet_loss(Path(scratch, name), *case) for name, case in model_folders.RECORDED.items()}
        losses["gpt2"] = gpt2_loss(Path(scratch, "gpt2"))
    (TESTS / "answers/transformers.json").write_text(json.dumps(losses, indent=2) + "\n")

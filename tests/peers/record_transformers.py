#!/usr/bin/env python3
"""Writes what transformers gives for the tests' tiny model folders to tests/answers/transformers*.json.

It needs PyTorch, transformers and Pillow.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.numpy import load_file
from transformers.image_utils import load_image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "support"))
import model_folders  # noqa: E402
import transformer_folders as folders  # noqa: E402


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


def train(model, before, inputs, labels, folder):
    """The steps of folders.TRAINING. Saving the model gives its tensors the names that they have in files."""
    optimizer, losses = torch.optim.SGD(model.parameters(), folders.RATE), []
    for _ in range(folders.STEPS):
        loss = torch.nn.functional.cross_entropy(model(inputs).logits.flatten(0, -2), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(round(loss.item(), 8))
    model.save_pretrained(folder / "trained")
    update = folders.summarize_update(before, load_file(folder / "trained/model.safetensors"))
    return {"losses": losses, "update": [round(change, 8) for change in update]}


def llama_answers(folder, changes):
    before = folders.write_llama(folder, changes)
    tokens = torch.tensor(folders.write_text_tokens(folder / "tokens"))
    model, prompt = load(transformers.AutoModelForCausalLM, folder), torch.tensor([list(folders.PROMPT.encode())])
    new = model.generate(prompt, max_new_tokens=folders.NEW_TOKENS, do_sample=False)[0, prompt.shape[1] :]
    return {"text": bytes(new.tolist()).decode()} | train(model, before, tokens[:-1].view(-1, 16), tokens[1:], folder)


def vit_batch(folder, size):
    images, labels = folders.write_images(folder / "images", size)
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    return processor(list(images), do_resize=False, return_tensors="pt").pixel_values.double(), torch.tensor(labels)


def vit_answers(folder, changes):
    before = folders.write_vit(folder, changes)
    model = load(transformers.AutoModelForImageClassification, folder)
    return train(model, before, *vit_batch(folder, folders.image_size(changes)), folder)


def interpolated_loss(folder):
    folders.write_vit(folder)
    model = load(transformers.AutoModelForImageClassification, folder)
    pixels, labels = vit_batch(folder, folders.OTHER_IMAGE_SIZE)
    return model(pixels, labels=labels, interpolate_pos_encoding=True).loss.item()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        losses = {name: resnet_loss(Path(scratch, name), *case) for name, case in model_folders.RECORDED.items()}
        losses["gpt2"] = gpt2_loss(Path(scratch, "gpt2"))
        answers = {name: llama_answers(Path(scratch, name), case) for name, case in folders.LLAMAS.items()}
        answers |= {name: vit_answers(Path(scratch, name), case) for name, case in folders.VITS.items()}
        answers["interpolated"] = interpolated_loss(Path(scratch, "interpolated"))
    lines = ",\n".join(f'  "{name}": {json.dumps(answer)}' for name, answer in answers.items())
    (TESTS / "answers/transformers_training.json").write_text(f"{{\n{lines}\n}}\n")
    (TESTS / "answers/transformers.json").write_text(json.dumps(losses, indent=2) + "\n")

"""Published Hugging Face folders in and out, beside transformers. It fetches about 450 MB, so CI leaves it out.

pip install pytest torch transformers pillow && tests/run.sh --show-only && pytest tests/published/test_huggingface.py

The images are the manual's screenshot, and any JPEG and PNG photographs in the folder $RINGFUSE_TEST_PHOTOS.
"""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from command import read_json, run
from huggingface_hub import snapshot_download
from PIL import Image
from transformers.image_utils import load_image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

ROOT = Path(__file__).resolve().parents[2]
CPU = "--device cpu --amp fp32"
Classifier = transformers.AutoModelForImageClassification


def published(name):
    return snapshot_download(name, allow_patterns=["*.json", "merges.txt", "model.safetensors"])


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Each source as it is, and cut to other shapes, in the folders of two classes: colour and grey."""
    monkeypatch.chdir(tmp_path)
    extra = Path(os.environ.get("RINGFUSE_TEST_PHOTOS", tmp_path))
    for name in ("colour", "grey"):
        Path("photos", name).mkdir(parents=True)
    for number, source in enumerate([ROOT / "docs/report.png", *sorted(extra.glob("*.*g"))]):
        shutil.copy(source, f"photos/colour/{number}{source.suffix}")
        image = load_image(str(source))
        image.crop((0, 0, image.width, image.height // 3)).save(f"photos/colour/{number}-wide.jpg")
        image.resize((97, 151), Image.LANCZOS).save(f"photos/colour/{number}-small.png")
        image.convert("L").save(f"photos/grey/{number}.jpg")
    return "photos"


def load(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def predictions(folder, flags=""):
    """Our rows, and transformers' logits for the same images."""
    run(f"predict --init {folder} --data photos {CPU} {flags} --out predicted", ranks=2).with_status(0)
    with open("predicted/predictions.csv", newline="") as file:
        _, *rows = csv.reader(file)
    images = [load_image(f"photos/{row[0]}") for row in rows]
    pixels = AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt").pixel_values
    with torch.no_grad():
        return rows, load(Classifier, folder)(pixels).logits


def assert_predicts_as_transformers(folder):
    rows, logits = predictions(folder, "--probabilities")
    names = transformers.AutoConfig.from_pretrained(folder).id2label
    assert [row[1] for row in rows] == [names[number] for number in logits.argmax(1).tolist()]
    error = np.abs(np.log(np.array([row[3:] for row in rows], float)) - logits.log_softmax(1).numpy()).max()
    print(f"log-probabilities of {len(rows)} images: off by {error:.1e}")
    assert error < 1e-3
    (best,) = transformers.pipeline("image-classification", str(folder))(f"photos/{rows[0][0]}", top_k=1)
    assert (best["label"], best["score"]) == (rows[0][1], pytest.approx(float(rows[0][2]), abs=1e-3))


def test_resnet50_predicts_as_in_transformers(photos):
    assert_predicts_as_transformers(published("microsoft/resnet-50"))


@pytest.mark.parametrize("flags", ["--image-size 96 --augment imagenet", "--image-size 96x64 --normalize data"])
def test_a_tuned_resnet50_goes_back(photos, flags):
    recipe = f"--new-classifier --train-only classifier --steps 2 --global-batch 4 --lr 0.01 --holdout 0.3 {flags}"
    run(f"train --init {published('microsoft/resnet-50')} --data photos {CPU} {recipe} --out run").with_status(0)
    assert_predicts_as_transformers("run")
    os.replace("run/best.safetensors", "run/model.safetensors")
    load(Classifier, "run")


@pytest.mark.parametrize("layer_type, depths", [("basic", [3, 4, 6, 3]), ("bottleneck", [3, 4, 23, 3])])
def test_other_depths_and_processors(photos, layer_type, depths):
    torch.manual_seed(0)
    sizes = [(4 if layer_type == "basic" else 16) << stage for stage in range(4)]
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=sizes, depths=depths, layer_type=layer_type)
    config.id2label = {0: "b", 1: "a", 2: "c"}
    model = transformers.ResNetForImageClassification(config)
    with torch.no_grad():
        for _ in range(30):  # Gives batch norm its running statistics.
            model(2 * torch.randn(4, 3, 64, 64))
    model.save_pretrained("model", max_shard_size="50KB")
    kind = transformers.CLIPImageProcessorPil if layer_type == "basic" else transformers.DeiTImageProcessorPil
    kind().save_pretrained("model")
    assert_predicts_as_transformers("model")


def test_a_gpt2_with_a_new_vocabulary_goes_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = f"--data {ROOT}/docs/training.md --seq-len 16 --holdout 0.05 --steps 2 --global-batch 2 {CPU}"
    tokenizer = published("distilbert/distilgpt2")
    run(f"train --model gpt-tiny --width 16 --depth 1 --tokenizer {tokenizer} {flags} --out run").with_status(0)
    run(f"train --init run {flags} --out second").with_status(0)
    assert read_json("second/config.json") == read_json("run/config.json")
    assert load(transformers.AutoModelForCausalLM, "second").generation_config.eos_token_id == 50256
    (theirs,) = transformers.pipeline("text-generation", "second")("The", max_new_tokens=5, do_sample=False)
    ours = run(f"generate --init second --prompt The --max-new-tokens 5 --temperature 0 {CPU}").with_status(0).output
    assert f"The{ours}" == theirs["generated_text"] + "\n"


def test_a_regression_goes_back_with_its_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(0, 256, (8, 40, 50, 3), np.uint8)
    np.savez("data.npz", x_train=images, y_train=1e4 + 50.5 * images[:, 0, :2, 0])
    recipe = "--new-classifier --train-only classifier --image-size 64 --steps 2 --global-batch 4 --lr 0.01"
    run(f"train --init {published('microsoft/resnet-50')} --data data.npz {CPU} {recipe} --out run").with_status(0)
    run(f"predict --init run --data data.npz {CPU} --out predicted").with_status(0)
    model = load(Classifier, "run")
    with torch.no_grad():
        outputs = model(**AutoImageProcessor.from_pretrained("run")(list(images), return_tensors="pt")).logits.numpy()
    ours = np.loadtxt("predicted/predictions.csv", delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(ours, outputs * model.config.target_std + model.config.target_mean, rtol=1e-4)

"""Published weights beside transformers and timm. It fetches about 700 MB from Hugging Face, so CI leaves it out.

pip install pytest torch timm transformers && tests/run.sh --show-only && pytest tests/published
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/peers"))
import torch_models  # noqa: E402
from compare import OPEN_MPI  # noqa: E402

GPT2 = "openai-community/gpt2"


def ringfuse(flags, out, **paths):
    command = ["mpirun", "-np", "2", ROOT / "build/bin/ringfuse", *flags.split(), "--device", "cpu", "--out", out]
    subprocess.run(
        command + [f"--{name}={path}" for name, path in paths.items()], env=os.environ | OPEN_MPI, check=True
    )
    return json.loads((out / "summary.json").read_text())


def our_logits(name, weights, images, folder):
    save_file({"images": images.permute(0, 2, 3, 1).contiguous()}, folder / "images")
    subprocess.run([ROOT / "build/bin/logits", name, weights, folder / "images", folder / "logits"], check=True)
    return load_file(folder / "logits")["logits"]


def assert_close(what, ours, theirs):
    error = float((torch.as_tensor(ours) - theirs).abs().max())
    print(f"{what}: off by {error:.1e}")
    assert error < 1e-3


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def tokens(tmp_path):
    """The project's own manual as token files, and the held-out part as 3 samples of 256 tokens."""
    text = (ROOT / "docs/training.md").read_text()
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(GPT2)(text)["input_ids"][:769])
    for name in ("train.bin", "val.bin"):
        ids.numpy().astype("<u2").tofile(tmp_path / name)
    return ids[:-1].view(3, 256), ids[1:].view(3, 256)


def loss_in_transformers(model, tokens):
    return torch_models.loss_of(lambda ids: model.eval()(ids).logits, *tokens)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnet_logits_agree_with_timm(tmp_path, name):
    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    expected = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()(images)
    assert_close(name, our_logits(name, weights, images, tmp_path), expected)

    recorded = torch_models.build(name)  # The definition that tests/answers comes from.
    recorded.load_state_dict(load_file(weights))
    assert_close(f"{name} of torch_models", recorded.eval()(images), expected)

    grey = images[:, :1]
    assert_close(f"{name} on grey images", our_logits(name, weights, grey, tmp_path), recorded(grey.repeat(1, 3, 1, 1)))


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_resnet_trains_in_fp16_and_loads_back_into_timm(tmp_path, name):
    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    flags = f"train --model {name} --data synthetic --global-batch 8 --steps 3 --lr 0.001 --loss-scale 256"
    assert ringfuse(flags, tmp_path / "out", init=weights)["skipped_steps"] == 0
    saved = tmp_path / "out/model.safetensors"
    model = timm.create_model(name).eval()
    model.load_state_dict(load_file(saved))
    assert model.bn1.num_batches_tracked == load_file(weights)["bn1.num_batches_tracked"] + 3
    assert not torch.equal(model.conv1.weight, load_file(weights)["conv1.weight"])
    images = torch.rand(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    assert_close(f"{name}, trained", our_logits(name, saved, images, tmp_path), model(images))


def test_gpt2s_loss_agrees_with_transformers(tmp_path, tokens):
    model = transformers.GPT2LMHeadModel.from_pretrained(GPT2)
    expected = loss_in_transformers(model, tokens)
    model.save_pretrained(tmp_path / "resaved")  # With other names than the published file has.
    for out, weights in (
        ("a", hf_hub_download(GPT2, "model.safetensors")),
        ("b", tmp_path / "resaved/model.safetensors"),
    ):
        summary = ringfuse("eval --model gpt2 --seq-len 256 --amp fp32", tmp_path / out, data=tmp_path, init=weights)
        assert_close("gpt2", summary["test_loss"], expected)

    recorded = torch_models.build("gpt2")
    recorded.load_state_dict(model.transformer.state_dict())
    assert_close("gpt2 of torch_models", torch_models.loss_of(recorded, *tokens), expected)


def test_gpt2_trains_in_fp16_and_loads_back_into_transformers(tmp_path, tokens):
    model = transformers.GPT2LMHeadModel.from_pretrained(GPT2)
    before = loss_in_transformers(model, tokens)
    flags = "train --model gpt2 --seq-len 256 --global-batch 3 --steps 3 --lr 5e-5"
    summary = ringfuse(flags, tmp_path / "out", data=tmp_path, init=hf_hub_download(GPT2, "model.safetensors"))
    assert summary["skipped_steps"] == 0

    model.config.save_pretrained(tmp_path / "out")
    trained, report = transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values())
    after = loss_in_transformers(trained, tokens)
    assert after < before - 0.2
    assert summary["test_loss"] == pytest.approx(float(after), abs=5e-3)  # Ours is in fp16.

"""A published Llama and ViT in and out, beside transformers. It fetches about 600 MB, so CI leaves it out.

It runs as test_huggingface.py does.
"""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from command import BIN, read_json, run
from safetensors.torch import load_file, save_file
from test_huggingface import (  # noqa: F401
    CPU,
    ROOT,
    Classifier,
    assert_predicts_as_transformers,
    load,
    photos,
    published,
)

sys.path.insert(0, str(ROOT / "tests/peers"))
import torch_transformers  # noqa: E402

SMOLLM, VIT = "HuggingFaceTB/SmolLM2-135M", "google/vit-base-patch16-224"
TEXT = ROOT / "docs/training.md"
LanguageModel = transformers.AutoModelForCausalLM


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_has_logits(name, folder, inputs, theirs):
    given = {"tokens": inputs.float()} if name == "llama" else {"images": inputs.permute(0, 2, 3, 1).contiguous()}
    save_file(given, "inputs")
    subprocess.run([BIN / "logits", name, folder, "inputs", "logits"], check=True)
    error = float((load_file("logits")["logits"] - theirs).abs().max())
    print(f"logits of {name}: off by {error:.1e}")
    assert error < 1e-3


def test_smollm2_has_transformers_logits():
    folder = published(SMOLLM)
    tokens = torch.tensor([transformers.AutoTokenizer.from_pretrained(folder)(TEXT.read_text()).input_ids[:256]])
    assert_has_logits(
        "llama", folder, tokens, LanguageModel.from_pretrained(folder, dtype=torch.float32)(tokens).logits
    )


@pytest.mark.parametrize("size", [(224, 224), (160, 256)])
def test_vit_base_has_transformers_logits(size):
    folder, images = published(VIT), torch.rand(2, 3, *size) * 2 - 1
    assert_has_logits("vit", folder, images, load(Classifier, folder)(images, interpolate_pos_encoding=True).logits)


@pytest.mark.usefixtures("photos")
def test_vit_base_predicts_as_in_transformers():
    assert_predicts_as_transformers(published(VIT))


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("start", ["published", "without a classifier", "from scratch"])
def test_a_trained_vit_goes_back(start):
    flags = "--model vit --depth 1 --image-size 32"
    if start == "published":
        flags = f"--init {published(VIT)} --new-classifier --train-only classifier --image-size 96x64"
    if start == "without a classifier":
        sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
        model = transformers.ViTModel(transformers.ViTConfig(image_size=48, **sizes))
        model.bfloat16().save_pretrained("model", max_shard_size="10KB")
        transformers.ViTImageProcessorPil(size={"height": 48, "width": 48}).save_pretrained("model")
        flags = "--init model --new-classifier"
    run(f"train {flags} --data photos {CPU} --steps 2 --global-batch 4 --lr 0.01 --out run").with_status(0)
    assert_predicts_as_transformers("run")


def test_a_sharded_llama_in_bf16_has_transformers_logits():
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
    sizes = {"hidden_size": 64, "intermediate_size": 40, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=256, initializer_range=0.2, rope_parameters=rope, **sizes)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("model", max_shard_size="40KB")
    tokens = torch.randint(256, (2, 200))
    assert_has_logits(
        "llama", "model", tokens, LanguageModel.from_pretrained("model", dtype=torch.float32)(tokens).logits
    )
    run(f"train --init model --data {TEXT} --steps 2 --global-batch 2 {CPU} --out run").with_status(0)
    assert load(LanguageModel, "run").config.rope_parameters == rope
    assert_has_logits("llama", "run", tokens, load(LanguageModel, "run")(tokens).logits)


def test_a_llama_with_a_tokenizer_goes_back():
    flags = f"--data {TEXT} --seq-len 16 --holdout 0.05 --steps 2 --global-batch 2 {CPU}"
    run(f"train --model llama --width 32 --depth 1 --tokenizer {published(SMOLLM)} {flags} --out run").with_status(0)
    assert read_json("run/config.json")["eos_token_id"] == 0
    (theirs,) = transformers.pipeline("text-generation", "run")("The", max_new_tokens=5, do_sample=False)
    ours = run(f"generate --init run --prompt The --max-new-tokens 5 --temperature 0 {CPU}").with_status(0).output
    assert f"The{ours}" == theirs["generated_text"] + "\n"


@pytest.mark.parametrize("name, kind", [("llama", LanguageModel), ("vit", Classifier)])
def test_the_twins_of_the_benchmarks_are_the_default_models(name, kind):
    run(f"train --model {name} --data synthetic --steps 3 --global-batch 2 --lr 0.01 {CPU} --out run").with_status(0)
    make, shape, classes = torch_transformers.MODELS[name]
    twin = make()
    twin.load_state_dict(load_file("run/model.safetensors"))
    inputs = torch.randint(classes, (2, *shape)) if name == "llama" else torch.randn(2, *shape)
    np.testing.assert_allclose(load(kind, "run")(inputs).logits, twin(inputs), atol=1e-4)
    assert_has_logits(name, "run", inputs, twin(inputs))

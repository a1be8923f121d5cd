"""Hugging Face folders as --init and as --out."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_metadata, read_tensors, run, write_tensors
from model_folders import (
    CLASSES,
    GPT2,
    RECORDED,
    RESNET,
    write_gpt2,
    write_json,
    write_photos,
    write_resnet,
    write_tokens,
)

ANSWERS = read_json(Path(__file__).parents[1] / "answers/transformers.json")
CPU = "--device cpu --amp fp32"
STEPS = f"{CPU} --steps 2 --global-batch 4 --lr 0.01"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loss_of(flags):
    out = f"score-{len(os.listdir())}"
    run(f"eval {flags} {CPU} --out {out}").with_status(0)
    return read_json(f"{out}/summary.json")["test_loss"]


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.mark.parametrize("case", RECORDED)
def test_a_resnet_has_the_loss_that_transformers_gives(case):
    write_resnet("model", *RECORDED[case])
    write_photos("photos")
    assert loss_of("--init model --data photos") == pytest.approx(ANSWERS[case], rel=1e-3)


def test_a_tuned_resnet_is_a_folder_again():
    before = write_resnet("model", {"task_specific_params": {"kept": 1}, "torch_dtype": "float16"})
    write_photos("photos/train", ["b", "a, é"])
    write_photos("photos/val", ["b", "a, é"])
    flags = "--new-classifier --image-size 14 --mean 0.5 --std 1 --train-only classifier,resnet.encoder.stages.1"
    job = f"train --init model --data photos {STEPS} {flags} --augment imagenet --out run"
    run(job, ranks=2).with_status(0)
    after = read_tensors("run/model.safetensors")
    assert after.keys() == before.keys()
    assert changed(before, after) == {name for name in before if "stages.1" in name or "classifier" in name}
    config, processor = read_json("run/config.json"), read_json("run/preprocessor_config.json")
    assert config["id2label"] == {"0": "a, é", "1": "b"} and config["label2id"] == {"a, é": 0, "b": 1}
    assert config["task_specific_params"] == {"kept": 1} and config["dtype"] == config["torch_dtype"] == "float32"
    assert processor["size"] == {"shortest_edge": 14} and processor["image_std"] == [1, 1, 1]

    # The folder's own files must say what the metadata says, since transformers reads only them.
    shutil.copytree("run", "resaved")
    write_tensors("resaved/model.safetensors", after)
    (checkpoint,) = Path("run/checkpoints").glob("step-*")
    for init in ("resaved", checkpoint):
        assert loss_of(f"--init {init} --data photos") == pytest.approx(
            read_json("run/summary.json")["test_loss"], 1e-5
        )

    run(f"train --init run --data photos {STEPS} --freeze embedder,fc --out second").with_status(0)
    assert changed(after, read_tensors("second/model.safetensors")) == {name for name in before if "encoder" in name}
    for name in ("config.json", "preprocessor_config.json"):
        assert Path("second", name).read_bytes() == Path("run", name).read_bytes()
    assert "resuming" in run(job.replace("--steps 2", "--steps 3")).with_status(0).output
    assert read_json("run/config.json") == config


def test_a_gpt2_has_transformers_loss_and_is_a_folder_again():
    before = write_gpt2("model")
    write_json("model/generation_config.json", {"eos_token_id": 7, "top_k": 3})
    write_tokens("tokens")
    assert loss_of("--init model --data tokens") == pytest.approx(ANSWERS["gpt2"], rel=1e-5)
    ended = run(f"train --init model --data tokens {STEPS} --freeze transformer.h.0,lm_head --out run").with_status(0)
    assert "pass --dropout 0.1" in ended.output
    after = {f"transformer.{name}": value for name, value in read_tensors("run/model.safetensors").items()}
    assert changed(before, after) == {name for name in before if ".h.0." not in name and "wte" not in name}
    assert read_json("run/config.json").items() >= (GPT2 | {"resid_pdrop": 0, "dtype": "float32"}).items()
    assert read_json("run/generation_config.json") == read_json("model/generation_config.json")


@pytest.mark.parametrize(
    "key, value",
    [
        ("model_type", "bert"),
        ("architectures", ["GPT2ForSequenceClassification"]),
        ("n_inner", 24),
        ("activation_function", "gelu"),
        ("tie_word_embeddings", False),
        ("add_cross_attention", True),
        ("quantization_config", {"bits": 4}),
        ("auto_map", {"AutoModel": "own.Model"}),
        ("n_head", 5),
        ("n_layer", 3),
        ("hidden_size", 24),
        ("vocab_size", "many"),
    ],
)
def test_a_gpt2_setting_is_refused_by_name(key, value):
    write_gpt2("model")
    write_json("model/config.json", GPT2 | {key: value})
    run("eval --init model --model gpt2 --data synthetic").refused("config.json", key)


@pytest.mark.parametrize(
    "key, value",
    [
        ("downsample_in_bottleneck", True),
        ("downsample_in_first_stage", True),
        ("hidden_act", "gelu"),
        ("problem_type", "multi_label_classification"),
        ("depths", [2, 2]),
        ("id2label", {0: "a", 1: "b"}),
    ],
)
def test_a_resnet_setting_is_refused_by_name(key, value):
    write_resnet("model")
    write_json("model/config.json", RESNET | {key: value})
    run("eval --init model --data synthetic").refused("config.json", key)


def test_what_is_not_a_model_gets_its_remedy():
    for name in ("old/pytorch_model.bin", "run/run.json", "run/checkpoints/step-9/a", "run/checkpoints/step-10/a"):
        write_json(name, {})
    write_gpt2("pointer")
    Path("pointer/model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    write_resnet("cut")
    Path("cut/config.json").write_text(json.dumps(RESNET)[:50])
    for init, piece in {
        "absent.safetensors": "does not exist",
        "microsoft/resnet-50": "hf download microsoft/resnet-50",
        "old": "save_pretrained",
        "pointer": "git lfs pull",
        "run": "run/checkpoints/step-10",
        "cut": "not valid JSON",
    }.items():
        run(f"eval --init {init} --data synthetic").refused(init, piece)


def test_another_programs_config_is_left_alone():
    write_photos("photos")
    run(
        f"train --model resnet18 --width 2 --image-size 40 --data photos {STEPS} --no-checkpoints --out run"
    ).with_status(0)
    assert not Path("run/config.json").exists() and "library" not in read_metadata("run/model.safetensors")
    write_json("run/config.json", {"model_type": "bert"})
    loss = loss_of("--init run --data photos")
    write_tensors("run/model.safetensors", read_tensors("run/model.safetensors"))
    write_json("run/config.json", {"architecture": "resnet18", "num_classes": 3})  # As timm has it.
    run("eval --init run --data photos").refused("--model is missing")
    assert loss_of("--init run --model resnet18 --image-size 40 --data photos") == loss


def test_a_resnet_without_a_classifier_needs_a_new_one():
    tensors = write_resnet("model", {"architectures": ["ResNetModel"]})
    base = {name.removeprefix("resnet."): value for name, value in tensors.items() if name.startswith("resnet.")}
    write_tensors("model/model.safetensors", base)
    write_photos("photos")
    job = f"train --init model --data photos {STEPS} --no-checkpoints --out run"
    run(job).refused("--new-classifier")
    run(f"{job} --new-classifier").with_status(0)
    assert read_tensors("run/model.safetensors").keys() == tensors.keys()


def test_classes_under_other_names_are_listed_or_refused():
    write_resnet("model")
    write_photos("photos", ["otter", "crane", "cat"])
    run("eval --init model --data photos").refused("'cat'", CLASSES[0], "--class-names", "--new-classifier")
    Path("names").write_text("otter\ncrane\ncat\n")
    assert loss_of("--init model --data photos --class-names names") == pytest.approx(ANSWERS["bottleneck"], rel=1e-3)


def test_imagenets_classes_may_be_wordnet_ids_or_synonyms():
    names = ["tench, Tinca tinca", "great shark, man-eater", "crane", "crane", *map("kind {}".format, range(995))]
    tensors = write_resnet("model", {"id2label": dict(enumerate([*names, "toilet tissue, toilet paper"]))}, {"size": 4})
    # The logits are then the bias alone, so the loss shows which classes the labels were taken for.
    write_tensors("model/model.safetensors", tensors | {"classifier.1.weight": 0 * tensors["classifier.1.weight"]})
    losses = np.log(np.exp(tensors["classifier.1.bias"]).sum()) - tensors["classifier.1.bias"]
    (photo, _), *_ = write_photos("synonyms", ["Great_shark", "toilet paper"])
    assert loss_of("--init model --data synonyms") == pytest.approx(losses[[1, 999]].mean(), 1e-5)

    for number, label in enumerate([*range(1000), *[3] * 100]):
        os.makedirs(f"ids/n{label:08}", exist_ok=True)
        os.link(photo, f"ids/n{label:08}/{number}.png")
    assert loss_of("--init model --data ids") == pytest.approx((losses.sum() + 100 * losses[3]) / 1100, 1e-5)
    write_photos("synonyms", ["crane"])
    run("eval --init model --data synonyms").refused("'crane'", "2 and 3", "--class-names")

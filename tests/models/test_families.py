"""Llama and ViT: against what transformers gives for tiny folders, from scratch, and with bad configs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_json_lines, read_tensors, run, write_tensors
from model_folders import write_json
from transformer_folders import (
    LLAMA,
    LLAMAS,
    NEW_TOKENS,
    OTHER_IMAGE_SIZE,
    PROMPT,
    VIT,
    VITS,
    YARN,
    image_size,
    write_images,
    write_llama,
    write_text_tokens,
    write_vit,
)
from transformer_training import ANSWERS, assert_generates_as_recorded, assert_trains_as_recorded

CPU = "--device cpu --amp fp32"
STEPS = f"{CPU} --steps 2 --global-batch 3 --log-every 1"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loss_of(flags):
    shutil.rmtree("score", ignore_errors=True)
    run(f"eval {flags} {CPU} --out score").with_status(0)
    return read_json("score/summary.json")["test_loss"]


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


def checkpoint_of(folder):
    return max(Path(folder, "checkpoints").glob("step-*"))


@pytest.mark.parametrize("case", [*LLAMAS, *VITS])
def test_training_is_that_of_transformers(case):
    assert_trains_as_recorded(case, "--device cpu")


@pytest.mark.parametrize("case", ["grouped", "biased", "yarn"])
def test_greedy_text_is_that_of_transformers(case):
    assert_generates_as_recorded(case, CPU)


def test_a_rank_may_have_no_samples():
    write_vit("vit")
    write_images("images", image_size(VIT))
    write_llama("llama", LLAMAS["biased"])
    write_text_tokens("tokens")
    for job in ("vit --data images --dropout 0.2", "llama --data tokens --seq-len 16 --dropout 0.2"):
        for ranks in (1, 2):
            flags = f"{CPU} --steps 2 --global-batch 1 --optimizer sgd --lr 0.1 --no-checkpoints"
            run(f"train --init {job} {flags} --out {job[0]}{ranks}", ranks=ranks).with_status(0)
        alone, shared = (read_tensors(f"{job[0]}{ranks}/model.safetensors") for ranks in (1, 2))
        for name, values in alone.items():
            np.testing.assert_allclose(shared[name], values, atol=1e-5)


def test_a_tuned_llama_keeps_its_settings():
    before = write_llama("model", LLAMAS["llama3"] | {"attention_dropout": 0.1, "tie_word_embeddings": True})
    write_text_tokens("tokens")
    data = "--data tokens --seq-len 16"
    ended = run(f"train --init model {data} {STEPS} --freeze lm_head,layers.0.mlp --out run").with_status(0)
    assert "attention_dropout 0.1" in ended.output
    assert changed(before, read_tensors("run/model.safetensors")) == {n for n in before if "attn" in n or "norm" in n}
    assert read_json_lines("run/metrics.jsonl")[0]["lr"] == pytest.approx(1e-4)
    assert read_json("run/config.json").items() >= (LLAMA | LLAMAS["llama3"]).items()
    loss = read_json("run/summary.json")["test_loss"]
    assert loss_of(f"--init {checkpoint_of('run')} {data}") == pytest.approx(loss, 1e-6)

    # An edit of config.json takes effect, as in transformers, and makes it another run.
    for folder in ("model", "run"):
        write_json(f"{folder}/config.json", read_json(f"{folder}/config.json") | {"rope_theta": 5.0})
    assert loss_of(f"--init run {data}") != pytest.approx(loss, 1e-4)
    run(f"train --init model {data} {STEPS} --freeze lm_head,layers.0.mlp --out run").refused("rope_theta is 50.0")


def test_a_llama_from_scratch_is_a_folder():
    Path("text.txt").write_text("It was the best of times. " * 20)
    sizes = "--depth 1 --width 24 --heads 6 --kv-heads 2 --mlp-width 10 --rope-theta 99 --untie-embeddings"
    job = f"train --model llama {sizes} --seq-len 8 --data text.txt {STEPS} --schedule constant"
    run(f"{job} --out run").with_status(0)
    wanted = {"num_key_value_heads": 2, "intermediate_size": 10, "rope_theta": 99, "tie_word_embeddings": False}
    assert read_json("run/config.json").items() >= wanted.items()
    assert "resuming" in run(f"{job.replace('--steps 2', '--steps 3')} --out run").with_status(0).output
    run(f"{job.replace('--steps 2', '--steps 3')} --out whole").with_status(0)
    tensors = read_tensors("run/model.safetensors")
    assert not changed(tensors, read_tensors("whole/model.safetensors"))

    # The weights alone, and the config alone, each say what the model is.
    shutil.copy("run/model.safetensors", "alone.safetensors")
    write_tensors("whole/model.safetensors", tensors)
    for init in ("alone.safetensors", "whole"):
        loss = loss_of(f"--init {init} --data text.txt --seq-len 8")
        assert loss == pytest.approx(read_json("run/summary.json")["test_loss"], 1e-6)
    write_tensors("alone.safetensors", tensors)
    run("eval --init alone.safetensors --model llama --data text.txt").refused("config.json")


def test_a_tied_llama_may_store_its_output_layer_too():
    tensors = write_llama("model", LLAMAS["grouped"])
    table = tensors["model.embed_tokens.weight"]
    unused = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(2, np.float32)}
    write_tensors("model/model.safetensors", tensors | unused | {"lm_head.weight": table})
    job = f"generate --init model --prompt {PROMPT} --max-new-tokens {NEW_TOKENS} --device cpu --amp bf16"
    assert run(job).with_status(0).output == ANSWERS["grouped"]["text"] + "\n"
    write_tensors("model/model.safetensors", tensors | {"lm_head.weight": 2 * table})
    run(job).refused("lm_head.weight", "tie_word_embeddings")


def test_a_vit_takes_images_of_another_size():
    write_vit("model")
    write_images("images", OTHER_IMAGE_SIZE)
    job = "train --init model --data images --image-size {}x{}".format(*OTHER_IMAGE_SIZE)
    ended = run(f"{job} {CPU} --steps 1 --global-batch 6 --train-only classifier --out run").with_status(0)
    assert "interpolated from images of 12x12 to 8x20" in ended.output
    assert read_json_lines("run/metrics.jsonl")[0]["loss"] == pytest.approx(ANSWERS["interpolated"], 1e-5)
    assert read_json("run/config.json")["image_size"] == list(OTHER_IMAGE_SIZE)
    processor = read_json("run/preprocessor_config.json")
    assert (processor["image_processor_type"], processor["size"]) == ("ViTImageProcessor", {"height": 8, "width": 20})
    assert loss_of(f"--init {checkpoint_of('run')} --data images") == loss_of("--init run --data images")
    run("eval --init model --data images --image-size 13").refused("13x13", "--image-size 16x16")


def test_a_vit_without_a_classifier_needs_a_new_one():
    tensors = write_vit("model", {"architectures": ["ViTModel"]})
    # With a pooler, and under the names that transformers 5 has in memory.
    base = {"pooler.dense.weight": np.ones((12, 12), np.float32)}
    for name, values in tensors.items():
        for old, new in {
            "encoder.layer": "layers",
            "attention.query": "q_proj",
            "intermediate.dense": "mlp.fc1",
        }.items():
            name = name.replace(old, new)
        if name.startswith("vit."):
            base[name.removeprefix("vit.")] = values
    write_tensors("model/model.safetensors", base)
    write_images("images", image_size(VIT))
    job = f"train --init model --data images {STEPS} --no-checkpoints --out run"
    run(job).refused("--new-classifier")
    run(f"{job} --new-classifier --train-only classifier,vit.layers.1.mlp").with_status(0)
    after = read_tensors("run/model.safetensors")
    assert after.keys() == tensors.keys()
    assert changed(tensors, after) == {n for n in after if "classifier" in n or ".1.inter" in n or ".1.output" in n}


def test_a_vit_from_scratch_is_a_folder():
    write_images("images", (6, 9))
    job = f"train --model vit --depth 1 --width 8 --heads 2 --data images {STEPS} --out run"
    run(job).refused("6x9", "--patch-size")
    run(f"{job} --patch-size 3").with_status(0)
    wanted = {"image_size": [6, 9], "patch_size": 3, "intermediate_size": 32, "num_attention_heads": 2}
    assert read_json("run/config.json").items() >= wanted.items()
    loss = loss_of(f"--init {checkpoint_of('run')} --data images")
    write_tensors("run/model.safetensors", read_tensors("run/model.safetensors"))
    assert loss_of("--init run --data images") == pytest.approx(loss, 1e-6)


@pytest.mark.parametrize(
    "flags, pieces",
    [
        ("--model llama --width 36 --heads 4", ["even size", "--heads"]),
        ("--model llama --kv-heads 3", ["--kv-heads"]),
        ("--model llama --width 65536 --depth 1000", ["billion parameters"]),
        ("--model vit --untie-embeddings", ["--untie-embeddings does not apply"]),
        ("--init model --rope-theta 7", ["--rope-theta", "10000"]),
        ("--init model --model vit", ["Pass --model llama"]),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, pieces):
    write_llama("model")
    run(f"train {flags} --data synthetic {STEPS}").refused(*pieces)


@pytest.mark.parametrize(
    "config, changes, piece",
    [
        (LLAMA, {"hidden_act": "gelu"}, ""),
        (LLAMA, {"sliding_window": 8}, ""),
        (LLAMA, {"partial_rotary_factor": 0.5}, ""),
        (LLAMA, {"rope_scaling": {"type": "longrope"}}, "longrope"),
        (LLAMA, {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        (LLAMA, {"rope_parameters": YARN | {"factor": -1}}, "factor"),
        (LLAMA, {"num_key_value_heads": 1}, ""),
        (LLAMA, {"head_dim": 6}, ""),
        (LLAMA, {"mlp_bias": True}, ""),
        (LLAMA, {"pad_token_id": 256}, ""),
        (VIT, {"architectures": ["ViTForMaskedImageModeling"]}, ""),
        (VIT, {"hidden_act": "quick_gelu"}, ""),
        (VIT, {"patch_size": [4, 2]}, ""),
        (VIT, {"image_size": 16}, ""),
        (VIT, {"qkv_bias": None}, ""),
    ],
    ids=lambda value: json.dumps(value) if len(value) == 1 else "",
)
def test_a_setting_is_refused_by_name(config, changes, piece):
    (write_llama if config is LLAMA else write_vit)("model")
    write_json("model/config.json", config | changes)
    run("eval --init model --data synthetic").refused("config.json", *changes, piece)

"""Weights as PyTorch's users save them."""

import json
import os

import pytest
from command import read_json, read_tensors, run, write_tensors
from files import write

JOB = "--model gpt-tiny --heads 2 --seq-len 8 --data text --device cpu --amp fp32"


@pytest.fixture
def tensors(ringfuse):
    write("text", "the quick brown fox jumps over the lazy dog. " * 9)
    run(f"train {JOB} --depth 2 --width 16 --steps 2 --no-checkpoints --out run").with_status(0)
    return read_tensors("run/model.safetensors")


def evaluates_as_trained(init):
    out = f"score-{len(os.listdir())}"
    run(f"eval {JOB} --init {init} --out {out}").with_status(0)
    return read_json(f"{out}/summary.json")["test_loss"] == pytest.approx(
        read_json("run/summary.json")["test_loss"], 1e-6
    )


@pytest.mark.parametrize("wrapper", ["", "module.", "_orig_mod.", "module._orig_mod.", "model.", "module.net."])
def test_from_a_wrapped_model_with_the_tied_tensor_under_either_name(tensors, wrapper):
    named = {f"{wrapper}transformer.{name.replace('.mlp', '._orig_mod.mlp')}": value for name, value in tensors.items()}
    write_tensors("embedding", named)
    named[f"{wrapper}lm_head.weight"] = tensors["wte.weight"]
    write_tensors("both", named)
    del named[f"{wrapper}transformer.wte.weight"]
    write_tensors("head", named)
    write_tensors("noted", named, {f"{wrapper}transformer.wte.weight": f"{wrapper}lm_head.weight"})
    assert all(map(evaluates_as_trained, ("embedding", "both", "head", "noted")))


def test_in_shards(tensors):
    files = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
    places = {name: files[number % 3] for number, name in enumerate(tensors)}
    write("saved/model.safetensors.index.json", json.dumps({"metadata": {}, "weight_map": places}))
    for file in files:
        write_tensors(f"saved/{file}", {name: tensors[name] for name in places if places[name] == file})
    assert all(map(evaluates_as_trained, ("run", "saved", "saved/model.safetensors.index.json", f"saved/{files[1]}")))

    write_tensors(f"saved/{files[2]}", tensors)
    run(f"eval {JOB} --init saved").refused(files[2], "one save")
    os.remove(f"saved/{files[2]}")
    run(f"eval {JOB} --init saved/{files[0]}").refused(files[2], "missing", "3 shards")
    for contents in ("{}", "[1]", "{", '{"weight_map": 7}', "[" * 100000):
        run(f"eval {JOB} --init {write('other.json', contents)}").refused("not an index of shards")

"""Training on text with a tokenizer."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_metadata, read_tensors, run
from tokenizer_files import answers, long_text, write_tokenizer

TRAIN = (
    "train --model gpt2 --depth 1 --width 8 --heads 1 --context 8 --global-batch 4 --steps 2 --device cpu --amp fp32"
)
EVAL = "eval --model gpt2 --device cpu --amp fp32 --data text.txt"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("bpe")
    Path("text.txt").write_bytes(long_text(answers()["texts"])[:100_000].encode())


def has_same_weights(first, second):
    one, other = (read_tensors(f"{out}/model.safetensors") for out in (first, second))
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


def test_text_trains_as_its_tokens_do_and_keeps_to_its_tokenizer():
    run(f"{TRAIN} --tokenizer bpe --data text.txt --holdout 0.01 --out text", 2).with_status(0)
    run("tokenize --tokenizer bpe --data text.txt --out ids.npy").with_status(0)
    run(f"{TRAIN} --tokenizer bpe/tokenizer.json --data ids.npy --holdout 0.01 --out tokens", 2).with_status(0)
    assert has_same_weights("text", "tokens")
    assert read_metadata("text/model.safetensors")["classes"] == "905"

    # As in Hugging Face's cache, where the files are links to blobs.
    Path("snapshot").mkdir()
    shutil.copy("text/model.safetensors", "blob")
    Path("snapshot/model.safetensors").symlink_to("../blob")
    run(f"{EVAL} --init snapshot --out found").refused("trained with a tokenizer", "snapshot has no tokenizer.json")
    write_tokenizer("snapshot", "digits")
    Path("snapshot/config.json").unlink(missing_ok=True)  # It is for a model of another size.
    run(f"{EVAL} --init snapshot --out found").refused("another tokenizer")
    run(f"{TRAIN} --tokenizer snapshot --data text.txt --holdout 0.01 --out text").refused("--tokenizer")
    write_tokenizer("snapshot")
    shutil.copy("text/config.json", "snapshot")
    run(f"{EVAL} --init snapshot/model.safetensors --out found").with_status(0)
    assert read_json("found/summary.json")["test_loss"] == pytest.approx(read_json("text/summary.json")["test_loss"])


def test_a_checkpoint_or_a_copy_of_the_weights_still_ends_its_text():
    Path("text.txt").write_text("Hello there<|endoftext|>" * 200)
    job = f"{TRAIN} --tokenizer bpe --data text.txt --width 32 --context 16 --seq-len 16 --steps 80 --lr 0.02 --out run"
    run(f"{job} --steps 1 --timeline text.txt --dropout 0.1").refused("text.txt")  # It must leave run/ free.
    run(job).with_status(0)
    shutil.copy("run/best.safetensors", "copy.safetensors")
    # As after tokenizer.pad_token = tokenizer.eos_token, and save_pretrained.
    tokenizer = read_json("bpe/tokenizer.json")
    for token in tokenizer["added_tokens"]:
        token["normalized"] = not token["normalized"]
    Path("bpe/tokenizer.json").write_text(json.dumps(tokenizer))
    for init in ("run", "run/checkpoints/step-80", "copy.safetensors --tokenizer bpe"):
        assert run(f"generate --init {init} --prompt Hello --device cpu").with_status(0).output == " there\n"


def test_bytes_and_token_files_ignore_a_tokenizer_beside_the_weights():
    Path("text.txt").write_bytes(b"caf\xe9 " * 100)
    np.save("ids.npy", np.arange(300, dtype=np.uint16))
    for data, flags in [("text.txt", ""), ("ids.npy", "--vocabulary 300")]:
        first = Path(data).stem
        run(f"{TRAIN} --data {data} {flags} --out {first}").with_status(0)
        Path(first, "tokenizer.json").write_text('{"model": {"type": "WordPiece"}}')
        run(f"{TRAIN} --data {data} --init {first} --out {first}-again").with_status(0)
        assert not read_metadata(f"{first}-again/model.safetensors").get("tokenizer_fingerprint")
    run(f"{EVAL} --init ids --out found").refused("ids/tokenizer.json", "'WordPiece'")
    run(f"{EVAL} --init ids --tokenizer bpe --out found").refused("905 ids", "only 300")

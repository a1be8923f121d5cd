"""`tokenize` writes the ids that transformers gives, on any number of ranks and threads."""

import json
from pathlib import Path

import numpy as np
import pytest
from command import run
from tokenizer_files import answers, checksum, long_text, write_files, write_tokenizer

TOKENIZE = "tokenize --init model --data text.txt --out ids.npy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("model")


@pytest.mark.parametrize(
    "case, ranks, workers", [("gpt2", None, 1), ("added_tokens_with_prefix", 3, 2), ("missing_bytes", None, 3)]
)
def test_a_long_text_has_the_ids_of_the_whole(case, ranks, workers):
    Path("text.txt").write_bytes(long_text(answers()["texts"]).encode("utf-8-sig"))
    tokenizer = write_tokenizer(case, case)
    ended = run(f"tokenize --tokenizer {tokenizer} --data text.txt --out new/ids.npy --workers {workers}", ranks)
    ended.with_status(0)
    ids = np.load("new/ids.npy")
    assert [len(ids), checksum(ids)] == answers()["cases"][case]["long_text"]
    assert ids.dtype == (np.uint8 if case == "missing_bytes" else np.uint16)
    assert any("are left out" in line for line in ended.said("warning")) == (case == "missing_bytes")


def test_many_rounds_of_files_without_spaces_keep_their_order():
    vocabulary = {"a": 0, "b": 1, "1": 2, "Ā": 3, "ab": 70_000}
    write_files("model", answers()["cases"]["gpt2"]["files"], {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]})
    generator = np.random.default_rng(0)
    # The last file has a word that covers whole pieces.
    parts = [generator.choice([70_000, 2], size) for size in (2_900_000, 0, 3)] + [[2] + [70_000] * 140_000 + [2, 3]]
    Path("texts").mkdir()
    for number, part in enumerate(parts):
        spelled = np.array(part).clip(max=4).astype(np.uint8).tobytes().translate(b"ab1\0X".ljust(256))
        Path(f"texts/part-{number}.txt").write_bytes(spelled.replace(b"X", b"ab"))
    run("tokenize --init model --data texts --out ids.npy --workers 1", 2).with_status(0)
    ids = np.load("ids.npy")
    assert ids.dtype == np.uint32 and np.array_equal(ids, np.concatenate(parts))


def test_only_its_own_file_is_replaced_and_only_by_a_whole_one():
    Path("text.txt").write_text("")
    np.save("ids.npy", np.arange(3, dtype=np.uint16))
    run(TOKENIZE).refused("ids.npy", "will not be overwritten")
    assert np.load("ids.npy").tolist() == [0, 1, 2]
    Path("ids.npy").unlink()
    run(TOKENIZE).with_status(0)
    assert np.load("ids.npy").shape == (0,)

    Path("text.txt").write_bytes(b"the cat\n" * 40_000 + b"caf\xe9\n" + b"the cat\n" * 40_000 + b"\xff")
    run(TOKENIZE, 3).refused("text.txt is not UTF-8", "line 40001", "0xE9")
    assert np.load("ids.npy").shape == (0,) and not list(Path().glob("*.partial"))
    Path("text.txt").write_text("<|endoftext|>")
    run(TOKENIZE).with_status(0)
    assert np.load("ids.npy").tolist() == [904]


def test_bad_input_is_refused():
    Path("text.txt").write_bytes("the cat".encode("utf-16-le"))
    run(TOKENIZE).refused("text.txt is not text")
    run("tokenize --init model --data text.txt --out text.txt").refused("--out", ".npy")
    run("tokenize --init gpt2 --data text.txt --out ids.npy").refused("gpt2 does not exist")
    Path("texts").mkdir()
    for name in ("train", "val"):
        Path(f"texts/{name}.txt").write_text("the cat")
    run("tokenize --init model --data texts --out ids.npy").refused("train.txt", "val.txt", "a file of its own")
    Path("model/tokenizer.json").write_text(json.dumps({"model": {"type": "Unigram"}}))
    run(TOKENIZE).refused("model/tokenizer.json", "'Unigram'")
    assert not Path("ids.npy").exists()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("tokenizer_config.json", '{"bos_token":' + "[" * 200_000 + "]" * 200_000 + "}", "nested too deeply"),
        ("config.json", '{"model_type": "gp', "is not a JSON object"),
    ],
    ids=["pointer", "deep", "cut"],
)
def test_a_damaged_file_of_the_folder_is_named(name, contents, cause):
    write_tokenizer("model")
    Path("text.txt").write_text("Hello")
    Path("model", name).write_text(contents)
    run(TOKENIZE).refused(f"model/{name}", cause)

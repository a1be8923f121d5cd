"""Text, nanoGPT's files and llm.c's shards."""

import gzip

import numpy as np
import pytest
from files import llm_c, npy, write

TOKENS = np.random.default_rng(0).integers(0, 50257, 100)
GPT = "--model gpt2 --seq-len 7"


def holds(split, tokens, length=7):
    used = (len(tokens) - 1) // length * length
    np.testing.assert_array_equal(split.inputs, np.reshape(tokens[:used], (-1, length)))
    np.testing.assert_array_equal(split.labels, np.reshape(tokens[1 : used + 1], (-1, length)))
    return True


def test_text_is_cut_at_nine_tenths(ringfuse):
    text = range(130, 249)
    write("plays", bytes(text))
    found = ringfuse.read("plays", "--model lstm --seq-len 2")
    assert holds(found.training, text[:107], 2) and holds(found.held_out, text[107:], 2)
    assert (found.format, found.classes) == ("text", 256)
    assert ringfuse.read("plays", "--model lstm --seq-len 11").held_out
    assert not ringfuse.read("plays", "--model lstm --seq-len 12").held_out


@pytest.mark.parametrize(
    "contents, pieces",
    [
        ("to".encode("utf-16"), ["UTF-16", "iconv"]),
        (gzip.compress(b"to be"), ["gzipped"]),
        (b"t\0o\0", ["not text", "train.bin"]),
        (b"", ["too short"]),
    ],
)
def test_what_is_not_text_is_refused(ringfuse, contents, pieces):
    write("plays", contents)
    ringfuse.refuses("plays", *pieces, data="plays", flags="--model lstm --seq-len 1")


def test_nanogpt(ringfuse):
    TOKENS[:70].astype("<u2").tofile("train.bin")
    TOKENS[70:].astype("<u2").tofile("val.bin")
    write("input.txt", "what they were made from")
    write("meta.pkl", b"\x80")
    found = ringfuse.read(flags=GPT)
    assert (
        found.format == "nanoGPT tokens" and holds(found.training, TOKENS[:70]) and holds(found.held_out, TOKENS[70:])
    )
    assert "val.bin is shorter" in ringfuse.read(flags="--model gpt2 --seq-len 30").warnings[0]
    found = ringfuse.read(flags=GPT + " --holdout 0.2")
    assert holds(found.training, TOKENS[:56]) and holds(found.held_out, TOKENS[56:70])


@pytest.mark.parametrize("layout", [{}, {"magic": 20240801, "version": 7, "dtype": "<u4"}])
def test_samples_cross_the_shards_of_llm_c(ringfuse, layout):
    for number, piece in enumerate(np.split(TOKENS[:80], [3, 3, 5, 40]), 8):
        write(f"fineweb_train_{number}.bin", llm_c(piece, **layout))
    write("fineweb_val_000000.bin", llm_c(TOKENS[80:], **layout))
    found = ringfuse.read(flags=GPT)
    assert found.format == "llm.c shards" and holds(found.training, TOKENS[:80]) and holds(found.held_out, TOKENS[80:])


@pytest.mark.parametrize(
    "contents, pieces",
    [
        (b"odd", ["3 bytes"]),
        (np.array([1] * 9 + [50257], "<u2").tobytes(), ["token 9", "50257", "--vocabulary"]),
        (llm_c([1] * 9 + [1 << 31], 20240801, 7, "<u4"), ["token 9", "2147483648"]),
        (llm_c(TOKENS, count=2**31 - 1), ["truncated", "2147483647 tokens", "holds 100"]),
        (llm_c(TOKENS, count=-1), ["announces -1 tokens"]),
        (llm_c(TOKENS) + b"xx", ["too long"]),
        (llm_c(TOKENS)[:100], ["inside its header"]),
        (llm_c(TOKENS, version=2), ["version 2"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_token_files(ringfuse, contents, pieces):
    write("train.bin", contents)
    ringfuse.refuses("train.bin", *pieces, flags=GPT)


def test_the_fingerprint_follows_the_tokens_and_not_their_format(ringfuse):
    files = {"a.bin": b"a\0b\0c\0", "b.bin": llm_c(list(b"abc")), "same": b"abcd", "other": b"abbd"}
    prints = [ringfuse.read(write(*file), "--model lstm --seq-len 1").training.fingerprint for file in files.items()]
    assert prints[0] == prints[1] == prints[2] != prints[3]


@pytest.mark.parametrize("dtype", ["<u2", "<i4", "<u4", "<i8"])
@pytest.mark.parametrize("vocabulary", [4, 300, 50257, 128256])
def test_the_width_of_tokens_is_found(ringfuse, dtype, vocabulary):
    tokens = np.random.default_rng(0).integers(0, min(vocabulary, np.iinfo(dtype).max), 100)
    tokens.astype(dtype).tofile("train.bin")
    write("numpy/train.npy", npy(tokens.astype(dtype)))
    for data in ("train.bin", "numpy"):
        assert holds(ringfuse.read(data, f"{GPT} --vocabulary {vocabulary}").training, tokens)


def test_what_the_width_cannot_be_told_from(ringfuse):
    (TOKENS + 65536).astype("<u4").tofile("train.bin")
    ringfuse.refuses(str(TOKENS.max() + 65536), "--vocabulary", flags=f"{GPT} --vocabulary 65536")
    (TOKENS % 200).astype("u1").tofile("train.bin")
    ringfuse.refuses("--token-bits", flags=f"{GPT} --vocabulary 256")
    assert holds(ringfuse.read(flags=f"{GPT} --token-bits 8").training, TOKENS % 200)
    (TOKENS % 65).astype("u1").tofile("train.bin")
    ringfuse.refuses("8 bits or 16", "--token-bits", flags=GPT)
    write("train.bin", b"PK\3\4" + bytes(60))
    ringfuse.refuses("torch.save", flags=GPT)


def test_no_token_file_is_hidden_or_mixed_with_another_tokenizers(ringfuse):
    for name, piece in zip(("train_1", "train_2", "train"), np.split(TOKENS, [30, 60]), strict=True):
        piece.astype("<u2").tofile(f"{name}.bin")
    ringfuse.refuses("train.bin", "train_1.bin", "pattern", flags=GPT)
    assert holds(ringfuse.read("train*.bin", GPT).training, TOKENS)
    write("web/train_0.bin", llm_c(TOKENS))
    write("web/train_1.bin", llm_c(TOKENS, 20240801, 7, "<u4"))
    ringfuse.refuses("16-bit and of 32-bit", data="web", flags=GPT)

"""`ringfuse generate` on tiny models of bytes, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from command import BIN, read_metadata, read_tensors, run, write_tensors
from language_models import greedy, write_constant, write_gpt, write_lstm

MODEL = Path("model")


def generate(flags="", prompt="Hi", **settings):
    return run(
        ["generate", "--init", MODEL, *(["--prompt", prompt] if prompt is not None else []), *flags.split()], **settings
    )


def text_of(*arguments, **settings):
    output = generate(*arguments, **settings).with_status(0).output
    assert output.endswith("\n")
    return output[:-1]


def configure(name="generation_config.json", **settings):
    (MODEL / name).write_text(json.dumps(settings))


@pytest.mark.parametrize("write", [write_gpt, write_lstm])
@pytest.mark.parametrize(("amp", "prompt"), [("fp32", "naïve 東京"), ("fp16", "?")])
def test_greedy_text_is_that_of_a_forward_pass_without_a_cache(write, amp, prompt):
    wanted = greedy(write(MODEL), prompt.encode(), 24)
    assert len(set(wanted)) > 4
    assert text_of(f"--max-new-tokens 24 --temperature 0 --amp {amp}", prompt) == wanted


def test_ranks_and_threads_do_not_change_the_text():
    write_gpt(MODEL, width=128, heads=2, depth=2)
    flags = "--temperature 2 --top-k 30 --seed"
    text = text_of(f"{flags} 7")
    assert len(text) == 46
    assert text_of(f"{flags} 7 --threads 2", ranks=3) == text
    assert text_of(f"{flags} 8") != text


def exact_distribution(logits, temperature=1, top_k=0, top_p=1):
    weights = np.exp(logits / temperature) * (logits >= np.sort(logits)[-top_k])
    order = np.argsort(-weights)
    before = np.cumsum(weights[order]) - weights[order]
    weights[order[before >= top_p * weights.sum()]] = 0
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("flags", "settings", "meaning"),
    [
        ("--temperature 1.7", {}, {"temperature": 1.7}),
        ("--top-p 0.8", {}, {"top_p": 0.8}),
        ("--temperature 0.6 --top-k 20", {"top_k": 3, "top_p": 0.9}, {"temperature": 0.6, "top_k": 20, "top_p": 0.9}),
        ("", {"do_sample": True, "temperature": 3.0}, {"temperature": 3, "top_k": 50}),
    ],
)
def test_samples_follow_the_exact_distribution(flags, settings, meaning):
    tokens, draws = range(40, 120), 8000
    logits = np.random.default_rng(0).uniform(-2, 2, len(tokens))
    write_constant(MODEL, tokens, logits)
    configure(**settings)
    text = text_of(f"--max-new-tokens {draws} {flags}")
    counts = np.array([text.count(chr(token)) for token in tokens])
    expected = draws * exact_distribution(logits, **meaning)
    kept = expected > 0
    assert counts.sum() == draws
    assert ((counts > 0) == kept).all()
    freedom = kept.sum() - 1
    assert ((counts - expected)[kept] ** 2 / expected[kept]).sum() < freedom + 4 * np.sqrt(2 * freedom)


@pytest.mark.parametrize(
    ("flags", "wanted"), [("--top-k 2", "abc"), ("--top-p 1e-9", "b"), ("--temperature 1e-30", "b")]
)
def test_the_ends_of_the_ranges_leave_the_likeliest_tokens(flags, wanted):
    write_constant(MODEL, b"abcd", [1, 1.5, 1, 0.9])
    assert set(text_of(flags)) == set(wanted)


def test_bytes_that_are_not_utf8_come_out_as_python_decodes_them():
    awkward = bytes.fromhex("41 80 8f 90 9f a0 bf c0 c2 e0 e1 ed f0 f4 f5 ff")
    letters = b"abcdefghijklmnop"
    texts = []
    for tokens in (letters, awkward):  # The same seed draws the same sequence from both.
        write_constant(MODEL, tokens, 0)
        texts.append(text_of("--temperature 1 --max-new-tokens 6000"))
    assert texts[1] == texts[0].encode().translate(bytes.maketrans(letters, awkward)).decode(errors="replace")
    assert {len(letter.encode()) for letter in texts[1]} == {1, 2, 3, 4}
    write_constant(MODEL, b"\xe6", 0)
    assert text_of("--max-new-tokens 1") == "\ufffd"


def test_the_folder_sets_the_first_and_last_token_the_length_and_the_penalty():
    logits = write_gpt(MODEL)
    wanted = greedy(logits, b"\n", 20, penalty=1.5)
    assert wanted != greedy(logits, b"\n", 20)
    configure(bos_token_id=10, eos_token_id=[1000, ord(wanted[9])], repetition_penalty=1.5, max_length=21, top_k=5)
    assert text_of("--amp fp32", prompt="") == wanted[: wanted.index(wanted[9])]
    assert text_of("--amp fp32 --ignore-eos", prompt="") == wanted


def test_config_json_serves_without_a_generation_config():
    wanted = greedy(write_gpt(MODEL), b"Hi", 9)
    write_tensors(MODEL / "model.safetensors", read_tensors(MODEL / "model.safetensors"))  # As transformers saves it.
    sizes = {"n_embd": 24, "n_head": 3, "n_layer": 2, "n_positions": 48, "vocab_size": 256}
    configure("config.json", model_type="gpt2", **sizes, eos_token_id=ord(wanted[8]), num_beams=1, bad_words_ids=None)
    assert text_of("--amp fp32") == wanted[: wanted.index(wanted[8])]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"num_beams": 4}, "num_beams"),
        ({"do_sample": True, "min_p": 0.1}, "min_p"),
        ({"eos_token_id": "x"}, "eos_token_id"),
    ],
)
def test_a_setting_that_is_not_applied_is_refused_by_name(settings, named):
    write_gpt(MODEL)
    configure(**settings)
    assert generate().refused("generation_config.json", named).output == ""


def test_a_prompt_may_start_with_dashes_or_come_from_a_file():
    prompt = "-- a list\n"
    wanted = greedy(write_gpt(MODEL), prompt.encode(), 38)
    Path("prompt.txt").write_text(prompt, encoding="utf-8-sig")
    assert text_of("--amp fp32", prompt) == wanted
    assert text_of("--amp fp32 --prompt-file prompt.txt", prompt=None) == wanted


def test_the_context_is_checked_before_the_weights_are_read():
    write_gpt(MODEL)
    path = MODEL / "model.safetensors"
    write_tensors(
        path, read_tensors(path) | {"ln_f.bias": np.full(24, np.nan, "f4")}, read_metadata(MODEL / "model.safetensors")
    )
    generate(prompt="x" * 48, ranks=2).refused("48 tokens", "context of 48")
    generate("--max-new-tokens 47").refused("context of 48", "--max-new-tokens 46")
    generate("--max-new-tokens 46").refused("ln_f.bias holds NaN")


def test_what_cannot_be_guessed_is_asked_for():
    write_gpt(MODEL)
    generate(prompt="").refused("the prompt is empty")
    generate(prompt=None).refused("--prompt is missing")
    generate("--model mlp").refused("not a language model", "predict")
    write_tensors(MODEL / "model.safetensors", read_tensors(MODEL / "model.safetensors"))
    generate("--model gpt-tiny").refused("--heads")


def test_overflow_and_a_full_disk_are_failures():
    write_gpt(MODEL)
    generate(through=["sh", "-c", 'exec "$@" > /dev/full', "sh"]).refused("standard output", status=1)
    tensors = read_tensors(MODEL / "model.safetensors")
    tensors["wpe.weight"] = tensors["wpe.weight"] * np.float32(1e6)
    write_tensors(MODEL / "model.safetensors", tensors, read_metadata(MODEL / "model.safetensors"))
    generate().refused("NaN or infinite in fp16", "--amp fp32", status=1)


@pytest.mark.parametrize(
    ("program", "model"), [("ringfuse", "--model gpt-tiny --depth 1 --width 32 --lr 0.01"), ("own_language_model", "")]
)
def test_a_run_continues_its_training_text_as_far_as_it_was_trained(program, model):
    Path("text.txt").write_text("abcdefg" * 400)
    run(f"train {model} --data text.txt --seq-len 12 --steps 80 --out model", program=BIN / program).with_status(0)
    assert text_of(prompt="cde", program=BIN / program) == "fgabcdefg"
    longer = generate("--max-new-tokens 10", "cde", program=BIN / program)
    if model:
        assert "--seq-len 12" in longer.with_status(0).said("warning")[0]
    else:
        longer.refused("context of 12")

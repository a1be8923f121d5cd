#!/usr/bin/env python3
"""Records what transformers makes of a tiny tokenizer for each supported setting, in tests/core/text/answers.json."""

import json
import random
import sys
import tempfile
from pathlib import Path

import tokenizers
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from tokenizer_files import ANSWERS, checksum, long_text, write_files  # noqa: E402

LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT_4O = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{ENDING}|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = [
    *["the", "The", "THE", "cat", "a", "I", "'s", "'S", "'\u017f", "'t", "'re", "'LL", "'", "camelCase", "e", "ab"],
    *[
        " ",
        " ",
        " ",
        "  ",
        "    ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\v",
        "\x85",
        "\xa0",
        "\u180e",
        "\u2028",
        "\u3000",
        "\x1c",
    ],
    *[
        "1",
        "23",
        "4567",
        "½",
        "²",
        "٣",
        "Ⅳ",
        "\U00011de0",
        ".",
        ",",
        "!?",
        "/",
        "-",
        "_",
        "<",
        ">",
        "|",
        "\x04",
        "\ufeff",
    ],
    *["é", "e\u0301", "\u0301", "\u0323", "\u0338", "\u07fd", "Å", "\u212b", "ß", "İ", "Σ", "ﬁ", "\u32ff", "ǅ", "ʰ"],
    *["東京", "の", "。", "，", "ｶ", "\uff9e", "한", "\u1112", "\u1161", "\u11ab", "мир", "नमस्ते", "🙂", "👩\u200d🔬"],
    *["\U0002ebf0", "\U00010d50", "\U000323b0", "<|endoftext|>", "<|end", "<s>", "<mask>", "<tool>", "Ⓐ"],
]


def random_text(generator, most):
    return "".join(generator.choices(FRAGMENTS, k=generator.randint(1, most)))


def tiny_model():
    """It is trained on whole texts, so its merges cross words, and a wrong split changes the ids."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    generator = random.Random(0)
    # Without "<" and ">", no added token is in the vocabulary too.
    texts = [random_text(generator, 40).replace("<", "").replace(">", "") for _ in range(2000)]
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    # No merge leads to these, so they show `ignore_merges`.
    vocabulary = model["vocab"] | {word: 900 + index for index, word in enumerate(["catcat", "thethe", "Ġ456", "Ġ½"])}
    return {"type": "BPE", "vocab": vocabulary, "merges": [" ".join(pair) for pair in model["merges"]]}


def byte_level(**settings):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True} | settings


def split(regex, **settings):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False} | settings


def token(content, *options):
    return {"content": content} | {
        name: name in options for name in ("single_word", "lstrip", "rstrip", "normalized", "special")
    }


def case(*steps, normalizers=(), added=(), model=None, post=None, config=None, **other_files):
    tokenizer = {
        "added_tokens": [
            {"id": 904 + index} | each for index, each in enumerate([token("<|endoftext|>", "special"), *added])
        ],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": name} for name in normalizers]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": list(steps or [byte_level()])},
        "post_processor": post,
        "decoder": byte_level(),
        "model": model or {},
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast"} if config is None else config
    files = {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
    return files | {f"{name.removeprefix('model_')}.json": contents for name, contents in other_files.items()}


def cases(model):
    plain, prefixed = byte_level(use_regex=False), byte_level(add_prefix_space=True)
    digits = {"type": "Digits", "individual_digits": True}
    items = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    template = {
        "type": "TemplateProcessing",
        "single": items,
        "pair": items,
        "special_tokens": {"<s>": {"id": "<s>", "ids": [905], "tokens": ["<s>"]}},
    }
    options = [
        token("<mask>", "lstrip", "special"),
        token("<s>", "rstrip"),
        token("<|end", "lstrip", "rstrip", "normalized"),
        token("cat", "single_word"),
        token("e\u0301é", "normalized"),
        token("\n\n\n", "normalized"),
    ]
    small = {"vocab": None, "merges": [" ".join(pair) for pair in ["th", "ab", "ĠĠ", "at", ("th", "e")]]}
    small["vocab"] = {each: id for id, each in enumerate([*"Ġabcehti?", "th", "ab", "ĠĠ", "at", "the"])}
    return {
        "gpt2": case(config={}, model_config={"model_type": "gpt2"}),
        "prefix_space": case(prefixed, added=options[:1]),
        "no_regex": case(plain),
        "llama3": case(
            split(LLAMA_3),
            plain,
            added=[token("<s>", "special")],
            model={"ignore_merges": True, "merges": [merge.split(" ") for merge in model["merges"][:200]]},
            post={"type": "Sequence", "processors": [byte_level(), template]},
        ),
        "gpt4o": case(split(GPT_4O, behavior="Removed", invert=True), plain),
        "digits": case(digits, byte_level()),
        "digit_runs_with_prefix": case(digits | {"individual_digits": False}, prefixed),
        "several_splits": case(
            split(r"\p{N}{2}"),
            split(r"[一-龥\u3040-ゟ]+|(ab|the){2,}(?=\s)"),
            split("", pattern={"String": "!?"}),
            split(r" ?[^(\s|[.,!?。，\-])]+"),
            plain,
        ),
        "only_matches": case(split(r"\d+|[\x41-\x{5A}].?|\P{L}", behavior="Removed", invert=True), plain),
        **{name.lower(): case(normalizers=[name]) for name in ("NFC", "NFD", "NFKC", "NFKD")},
        "lowercase": case(normalizers=["NFKD", "Lowercase", "NFC"], added=[token("THE", "normalized")]),
        "added_tokens": case(normalizers=["NFC"], added=options),
        "added_tokens_with_prefix": case(prefixed, normalizers=["NFKC"], added=options),
        "split_special_tokens": case(
            added=options, config={"tokenizer_class": "PreTrainedTokenizerFast", "split_special_tokens": True}
        ),
        "missing_bytes": case(model=small),
        "unknown_token": case(model=small | {"unk_token": "?"}),
        "fused_unknown_token": case(model=small | {"unk_token": "?", "fuse_unk": True}),
        "gpt2_class_over_file": case(
            digits,
            byte_level(),
            normalizers=["NFKC"],
            added=[token("<s>")],
            config={
                "tokenizer_class": "GPT2TokenizerFast",
                "add_prefix_space": True,
                "add_bos_token": True,
                "added_tokens_decoder": {"904": token("<|endoftext|>", "rstrip", "special")},
                "pad_token": "<mask>",
                "additional_special_tokens": ["<tool>"],
            },
            model_config={"model_type": "llama"},
        ),
        "qwen2_class": case(added=options, config={"tokenizer_class": "Qwen2Tokenizer", "pad_token": "<mask>"}),
        "neox_class": case(
            added=[token("<s>", "special")], post=template, config={"tokenizer_class": "GPTNeoXTokenizer"}
        ),
        "roberta_class": case(config={}, model_config={"model_type": "roberta"}),
        "older_files": case(
            config={"tokenizer_class": "GPT2Tokenizer"},
            added_tokens={"<tool>": 905},
            special_tokens_map={"mask_token": {"content": "<mask>", "lstrip": True}, "sep_token": "<s>"},
        ),
    }


def main():
    model, generator = tiny_model(), random.Random(1)
    texts = ["", *(random_text(generator, 4) for _ in range(20)), *(random_text(generator, 120) for _ in range(20))]
    texts += ["thethe catcat\n4567 456 ½", "the" * 100 + " " * 300 + "a" + "\u0301\u0323" * 200]
    recorded = {}
    for name, files in cases(model).items():
        with tempfile.TemporaryDirectory() as folder:
            tokenizer = transformers.AutoTokenizer.from_pretrained(write_files(folder, files, model))
        ids = [tokenizer(text, add_special_tokens=False).input_ids for text in texts]
        recorded[name] = {
            "files": files,
            "size": len(tokenizer),
            "checksums": [checksum(each) for each in ids],
            "prompt": tokenizer("the cat").input_ids,
        }
        if name in ("gpt2", "added_tokens_with_prefix", "missing_bytes"):
            long = tokenizer(long_text(texts), add_special_tokens=False).input_ids
            recorded[name]["long_text"] = [len(long), checksum(long)]
    versions = f"transformers {transformers.__version__}, tokenizers {tokenizers.__version__}"
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recorded.items()]
    start = json.dumps({"recorded_with": versions, "model": model, "texts": texts})[:-1]
    ANSWERS.write_text(start + ',\n"cases": {\n' + ",\n".join(lines) + "}}\n")


if __name__ == "__main__":
    main()

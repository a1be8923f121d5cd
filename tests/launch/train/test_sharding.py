"""--zero and --recompute change the memory of a rank, and not the result."""

import collections
from pathlib import Path

import pytest
from command import read_json, read_json_lines, read_tensors, run
from runs import COMMON, distance, history, write_data

TEXT = "--data data.txt --seq-len 8 --context 8 --width 8 --heads 2"
GPT = f"--model gpt-tiny --depth 4 {TEXT}"
MODELS = {
    "gpt": f"{GPT} --dropout 0.1",
    "gpt-O3": f"{GPT} --opt-level O3",
    "gpt-frozen": f"{GPT} --freeze wte,h.1 --amp bf16",
    "llama": f"--model llama --depth 3 {TEXT} --untie-embeddings --amp bf16",
    "lstm": "--model lstm --data data.txt --seq-len 8 --width 8 --depth 3 --dropout 0.1",
    "vit": "--model vit --data data --width 12 --depth 3 --dropout 0.1 --opt-level O2",
    "resnet": "--model resnet20 --data data --width 2",
    "resnet-sync": "--model resnet20 --data data --width 2 --sync-bn --amp fp32",
    "cnn": "--model cnn --data data --lr 0.01",
    "unet": "--model unet --data synthetic --width 4 --depth 2 --image-size 8",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data()


def train(flags, out, ranks=3):
    return run(f"train {COMMON} --fusion-mib 0 {flags} --out {out}", ranks).with_status(0)


def contents(out, name="model.safetensors"):
    return Path(out, name).read_bytes()


def validation_losses(out):
    return [line["loss"] for line in read_json_lines(f"{out}/validation.jsonl")]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_keeps_its_bits(name):
    """With 23 images, the third step has one sample for the three ranks."""
    job = f"{MODELS[name]} --global-batch 11 --steps 4 --clip-norm 0 --eval-every 2"
    train(job, "plain")
    others = ["--zero 3 --recompute", f"--zero {1 + list(MODELS).index(name) % 3}"]
    for flags in ["--recompute", "--zero 2", "--zero 3", *others] if name == "gpt" else others:
        train(f"{job} {flags}", out := flags.replace(" ", "")[2:])
        assert contents(out) == contents("plain") and validation_losses(out) == validation_losses("plain")
        assert contents(out, "best.safetensors") == contents("plain", "best.safetensors")


@pytest.mark.parametrize(("zero", "optimizer"), [(1, "lars"), (2, "lamb"), (3, "lamb"), (3, "sgd")])
def test_clipping_trust_ratios_and_uneven_micro_batches_give_the_one_process_answer(zero, optimizer):
    job = f"{GPT} --amp fp32 --global-batch 4 --steps 5 --clip-norm 0.1 --optimizer {optimizer} --lr 0.05"
    job += " --epsilon 1e-4" * (optimizer == "lamb")
    train(job, "one", None)
    train(f"{job} --zero {zero} --accumulate 2 --check-replicas 1", "sharded")
    assert distance("sharded", "one") < 2e-6
    assert sum(history("sharded"), []) == pytest.approx(sum(history("one"), []), rel=1e-4)


def test_overflows_are_skipped_and_counted_as_without_sharding():
    job = f"{GPT} --global-batch 6 --steps 12 --clip-norm 0 --loss-scale 4e6 --gradient-ranges"
    train(job, "plain", 2)
    train(f"{job} --zero 2", "sharded", 2)
    assert 0 < read_json("sharded/summary.json")["skipped_steps"] < 12 and contents("sharded") == contents("plain")
    ours, theirs = (sorted(contents(out, "gradient_ranges.jsonl").splitlines()) for out in ("sharded", "plain"))
    assert ours == theirs


def test_a_divergence_is_reported_once():
    job = f"train {COMMON} {GPT} --zero 1 --optimizer sgd --lr 1e30 --clip-norm 0 --amp fp32 --steps 30 --out out"
    run(job, 2).refused("diverged", status=1)


@pytest.mark.parametrize("flags", [MODELS["gpt"], f"{MODELS['llama']} --recompute", f"{MODELS['resnet']} --recompute"])
def test_a_step_at_stage_3_takes_one_pass_each_way(flags):
    train(f"{flags} --zero 3 --global-batch 4 --steps 3 --timeline trace.json --timeline-steps 2", "out", 2)
    events = [each for each in read_json("trace.json") if each["pid"] == 0 and "bytes" in each.get("args", {})]
    counts = collections.Counter(each["name"] for each in events)
    reductions = [count for name, count in counts.items() if "bucket of gradients" in name]
    assert len(reductions) > 10 and set(reductions) == {1}
    assert max(count for name, count in counts.items() if "all-gather" in name) == 2
    assert counts["the start of the next pass, or the update"] == 3


def test_recomputing_keeps_under_30_percent_of_12_blocks_activations():
    # With fewer samples the tensors share blocks with the kernels' scratch, whose size follows the processor's cache.
    job = "--model gpt-tiny --data synthetic --depth 12 --batch-size 16 --steps 1 --no-checkpoints --test-part none"
    train(job, "kept", None)
    train(f"{job} --recompute", "redone", None)
    kept, redone = (read_json(f"{out}/summary.json")["peak_activation_mib"] for out in ("kept", "redone"))
    assert redone < 0.3 * kept


def test_recomputing_a_model_without_blocks_is_warned_of():
    (warning,) = train(f"{MODELS['cnn']} --steps 2 --recompute", "out", None).said("warning")
    assert "--recompute has no effect" in warning


def test_ranks_that_disagree_on_the_stage_are_refused():
    by_rank = ["sh", "-c", 'exec "$0" "$@" --zero "$((1 + OMPI_COMM_WORLD_RANK))"']
    run(f"train {COMMON} {GPT} --out out", 2, by_rank).refused("disagree on --zero")


def read_sharded_weights(folder):
    index = read_json(f"{folder}/model.safetensors.index.json")
    files = {name: read_tensors(Path(folder, name)) for name in set(index["weight_map"].values())}
    assert sum(map(len, files.values())) == len(index["weight_map"]) and len(files) > 2
    tensors = {name: files[file][name] for name, file in index["weight_map"].items()}
    assert index["metadata"]["total_size"] == sum(each.nbytes for each in tensors.values())
    return {name: each.tobytes() for name, each in tensors.items()}


def test_large_weights_are_split_as_transformers_does_and_earlier_ones_are_kept():
    job = f"{MODELS['llama']} --global-batch 6 --clip-norm 0 --schedule constant --warmup-steps 0"
    split = "--zero 3 --max-shard-size 6K"
    expected = {}
    for steps in (2, 3):
        train(f"{job} --steps {steps}", "plain", 2)
        expected[steps] = {name: each.tobytes() for name, each in read_tensors("plain/model.safetensors").items()}
        train(f"{job} --steps {steps} {split}", "out", 2)
        assert read_sharded_weights("out") == expected[steps] and not Path("out/model.safetensors").exists()
    assert read_sharded_weights("out/model-step-2") == expected[2]

    before = sorted(Path("out").iterdir())
    Path("out/summary.json").unlink()
    train(f"{job} --steps 3 {split}", "out", 2)
    assert sorted(Path("out").iterdir()) == before

    again = "--data data.txt --global-batch 6 --clip-norm 0 --steps 2"
    train(f"--init plain {again}", "from-one-file", 2)
    train(f"--init out {again} --zero 3", "from-several", 2)
    assert distance("from-several", "from-one-file") == 0

    train(f"{job} --steps 4", "out", 2)
    assert read_sharded_weights("out/model-step-3") == expected[3] and not list(Path("out").glob("*index.json"))


def test_a_folder_with_a_users_split_weights_is_refused():
    Path("out").mkdir()
    Path("out/model.safetensors.index.json").write_text('{"weight_map": {}}')
    job = "train --data synthetic --model mlp --steps 1 --device cpu --out out"
    run(job).refused("model.safetensors.index.json", "not from this run")
    assert [path.name for path in Path("out").iterdir()] == ["model.safetensors.index.json"]

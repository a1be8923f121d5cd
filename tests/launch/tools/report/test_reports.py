"""`ringfuse report`, on a stored study, edited copies of it, and a training run."""

import json
import random
import shutil
import statistics
from pathlib import Path

import pytest
from command import read_json, run
from studies import AWKWARD, STORED, Page, csv_rows


def speed_of(measurement):
    ranks = measurement["ranks"]
    return sum(rank["samples"] for rank in ranks) / statistics.mean(sum(rank["seconds"].values()) for rank in ranks)


def holds(written, stored):
    """Whether all that was stored is still there. A later format may have more fields."""
    if isinstance(stored, dict):
        return all(holds(written[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(written) == len(stored) and all(map(holds, written, stored))
    return written == stored


def edited_study(name, edit):
    study = read_json(STORED / "results.json")
    edit(study)
    Path(name).mkdir(exist_ok=True)
    Path(name, "results.json").write_text(json.dumps(study))


def test_version_1_opens_whole_and_its_figures_follow_from_its_runs():
    shutil.copytree(STORED, "study")
    run("report study").with_status(0)
    stored, written = read_json(STORED / "results.json"), read_json("study/results.json")
    assert holds(written["points"], stored["points"])
    speeds = {
        (point["ranks"], point["global_batch"]): sorted(map(speed_of, point["runs"])) for point in stored["points"]
    }
    base = speeds[1, stored["batch_size"]][1]
    rows = csv_rows("study")
    assert len(rows) == 4
    for row in rows:
        ranks = int(row["ranks"])
        expected = [speed / base / ranks for speed in speeds[ranks, int(row["global_batch"])]]
        assert [float(row[f"efficiency{end}"]) for end in ("_min", "", "_max")] == pytest.approx(expected, rel=1e-5)
        lost = sum(float(value) for name, value in row.items() if name.startswith("lost_to_"))
        assert lost == pytest.approx(1 - expected[1], abs=1e-5)
        assert float(row["rank_hours_per_million_samples"]) == pytest.approx(1e6 / 3600 / base / expected[1], rel=1e-5)


def test_version_2_opens_whole():
    shutil.copytree(STORED.with_name("version-2"), "study")
    stored = read_json("study/results.json")
    run("report study").with_status(0)
    written = read_json("study/results.json")
    assert all(holds(written[name], stored[name]) for name in ("command", "report", "scalings", "points"))
    assert "ringfuse train --model cnn" in Page("study").text


def test_samples_that_groups_of_ranks_share_count_once():
    study = read_json(STORED.with_name("version-2") / "results.json")
    large = study["points"][1]
    large["ranks"] = 4  # Two pairs, each of which takes one batch of 16 with tensor parallelism.
    for each in large["runs"]:
        each.update(ranks=each["ranks"] * 2, launched_ranks=4, counted_samples=64)
        each["transfers"][0].update(in_forward=True)
    Path("study").mkdir()
    Path("study/results.json").write_text(json.dumps(study))
    run("report study").with_status(0)
    assert [(row["scaling"], row["global_batch"]) for row in csv_rows("study")] == [("mixed", "16"), ("mixed", "32")]


def test_the_summary_gives_the_efficiency_the_bottleneck_and_the_remedy():
    run(["report", STORED, "--out", "out"]).with_status(0)
    text = Page("out").text
    for sentence in (
        "Parallel efficiency is below 80% at 2 ranks.",
        "At 2 ranks on 2 nodes it is 69%, a speed-up of 1.38x over 1 rank.",
        "The bottleneck is the network: non-overlapped communication takes 29% of the step time",
        "Raise --batch-size or --global-batch, or tune --fusion-mib.",
    ):
        assert sentence in text


def test_a_prediction_is_labelled_as_one_and_is_bound_by_the_wire():
    shutil.copytree(STORED, "study")
    assert (
        "Predicted weak-scaling efficiency (not measured)." in run("report study --network 1mbit").with_status(0).output
    )
    results = read_json("study/results.json")
    gradient_bits = 8 * sum(bucket["bytes"] for bucket in results["points"][0]["runs"][0]["buckets"])
    first, *_, last = results["projections"][-1]["predictions"]
    assert (first["ranks"], last["ranks"]) == (2, 32)
    assert first["predicted_step_s"] == pytest.approx(gradient_bits / 1e6 * 1514 / 1448, rel=0.02)
    assert "predicted: 1 Mbit/s" in Page("study").text


def test_the_costs_follow_from_the_speed_and_the_stated_run():
    def add_model(study):
        for point in study["points"]:
            for each in point["runs"]:
                each.update(date="2026-03-04T05:06:07Z", parameters=1234567, flops_per_step=5e6 * point["global_batch"])

    edited_study("study", add_model)
    flags = ["--run-samples", "90x1000000", "--peak-tflops", "0.5", "--min-efficiency", "60", "--machine", AWKWARD]
    run(["report", "study", *flags]).with_status(0)
    run("report study").with_status(0)  # The study keeps them.
    for row in csv_rows("study"):
        speed = float(row["samples_per_s"])
        expected = [9e7 / speed / 3600 * int(row["nodes"]), 5e6 * speed, 5e6 * speed / 0.5e12 / int(row["ranks"])]
        found = [float(row[name]) for name in ("run_node_hours", "flops_per_s", "share_of_peak")]
        assert found == pytest.approx(expected, rel=1e-4)
    text = Page("study").text
    for piece in ("For weak scaling: 2 ranks on 2 nodes", "For strong scaling: 1 rank,", "1,234,567", "5 MFLOP"):
        assert piece in text
    assert f"{AWKWARD}, 2026-03-04" in text
    run("report study --run-samples many").refused("90x1281167")


def test_the_latex_tables_hold_no_command_from_a_study():
    def spoil(study):
        study["points"][-1]["setting"]["amp"] = r"\input{x}$_&%"

    edited_study("study", spoil)
    run("report study").with_status(0)
    tables = Path("study/results.tex").read_text()
    assert r"?input\{x\}\$\_\&\%" in tables and r"& 69\% (" in tables


def test_a_timeline_gives_the_breakdown_of_its_whole_steps():
    events = [{"name": "ringfuse timeline", "ph": "M", "pid": 0, "args": {"format_version": 1}}]
    for rank, lengths in enumerate(({"forward": 10, "exchange": 30}, {"forward": 30, "exchange": 10})):
        events.append({"name": "process_name", "ph": "M", "pid": rank, "args": {"name": f"rank {rank} on {AWKWARD}"}})
        for step in (7, 8, 9):
            for name, length in lengths.items():
                span = {"ts": 40000 * step, "dur": 1000 * length * (50 if step == 9 else 1), "args": {"step": step}}
                events.append({"name": name, "pid": rank, "cat": "compute", "ph": "X"} | span)
    text = json.dumps(events, separators=",:")
    Path("trace.json").write_text(text)
    run("report trace.json").with_status(0)
    assert "40.0 ms per step: forward 50%, communication 25%, waiting 25%" in Page("trace-report").text
    Path("trace.json").write_text(text[:-40])
    run("report trace.json").refused("damaged timeline")


def test_two_studies_are_compared():
    def slow_the_wire(study):
        for measurement in [each for point in study["points"] for each in point["runs"] if point["ranks"] > 1]:
            for rank in measurement["ranks"]:
                rank["seconds"]["communication"] += 3 * sum(rank["seconds"].values())
                rank["host"] = AWKWARD

    edited_study(AWKWARD, slow_the_wire)
    run(["report", STORED / "results.json", AWKWARD]).with_status(0)
    page = Page("comparison")
    assert (
        "B has 0.25x the throughput of A" in page.text and "difference is in non-overlapped communication" in page.text
    )
    assert f"{AWKWARD} (2 ranks)" in page.text
    assert set(page.plots) == {"speed", "efficiency", "step-weak", "step-strong"}
    assert [round(float(row["ratio"]), 2) for row in csv_rows("comparison", "comparison.csv")] == [1, 0.25] * 2


def test_a_training_run_is_drawn_finished_or_not():
    run(
        "train --model cnn --data synthetic --device cpu --steps 6 --global-batch 4 --log-every 1 --out out"
    ).with_status(0)
    assert "Finished. The training loss went from" in run("report out").with_status(0).output
    curves = {"loss", "accuracy", "lr", "grad_norm", "loss_scale", "samples_per_s"}
    assert set(Page("out").plots) == curves | {"confusion", "stragglers", "memory"}
    run(["report", STORED, "--out", "out"]).refused("another study or run")
    Path("out/summary.json").unlink()
    with open("out/metrics.jsonl", "a") as log:
        log.writelines(f'{{"step":{step},"loss":{"null" if step % 9 else 1 / step}}}\n' for step in range(7, 50000))
        log.write('{"step":50000,"lo')
    assert "Not finished." in run("report out").with_status(0).output
    assert Path("out/plots/loss.svg").stat().st_size < 30000


def test_anything_but_a_study_or_a_run_is_refused():
    run("report").refused("folder of a study")
    run("report nowhere").refused("nowhere has no results.json or run.json")
    edited_study("newer", lambda study: study.update(format_version=99))
    run("report newer").refused("format version 99", "newer release")
    for text in ("", "[" * 100000, '{"format_version": 1}', (STORED / "results.json").read_text()[:5000]):
        Path("newer/results.json").write_text(text)
        run("report newer").refused("results.json")
    edited_study("study", lambda study: None)
    Path("study/report.html").write_text("precious")
    run("report study").refused("report.html", "will not be overwritten")


def test_no_wrong_value_in_a_study_crashes_the_report():
    chance = random.Random(5)

    def spoil(study):
        tree, key = study, chance.choice(["points"] * 9 + ["networks", "repeats", "scalings", "flags", "batch_size"])
        while isinstance(tree[key], dict | list) and tree[key] and chance.random() < 0.9:
            tree = tree[key]
            key = chance.choice(
                [*tree, *["runs"] * 9 * ("runs" in tree)] if isinstance(tree, dict) else range(len(tree))
            )
        tree[key] = chance.choice([0, -1, 1e300, 2**62, 1e-300, None, "", "\x00<\x1b", [], {}, [{}], True])

    for _ in range(80):
        shutil.rmtree("study", ignore_errors=True)
        edited_study("study", spoil)
        ended = run("report study")
        assert ended.status in (0, 2), ended.errors
        if ended.status == 0:
            Page("study")

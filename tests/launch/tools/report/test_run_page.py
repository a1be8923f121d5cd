"""`ringfuse report RUN`, on run folders that the tests write, stored ones and real ones."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import read_json, read_json_lines, run
from studies import AWKWARD, Page

RELEASED = Path(__file__).parents[2] / "checkpoint/version-1"
SETTINGS = {
    "command": "train",
    "--model": "mlp",
    "training data": "9000 samples, fingerprint 1",
    "held-out data": "1000 samples, fingerprint 2",
    "--loss-scale": "4096",
    "--steps": "100",
}
STEP = {"epoch": 1, "lr": 0.1, "grad_norm": 1.0, "loss_scale": 4096.0, "skipped": False, "samples_per_s": 500.0}
NAMES = [AWKWARD, "</svg><b>", "東京の気温" * 17, "W" * 256]


def write_run(losses=(), validation=(), summary=None, evaluation=None, settings=None, folder="run", **fields):
    """A loss is a number, or the fields of its line."""
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir()
    versions = {"format_version": 1, "ringfuse": "0.1.0"}
    head = versions | {"settings": SETTINGS | (settings or {})}
    Path(folder, "run.json").write_text(json.dumps(head | fields))
    steps = (
        {"step": step} | STEP | (loss if isinstance(loss, dict) else {"loss": loss})
        for step, loss in enumerate(losses, 1)
    )
    for name, lines in (("metrics", steps), ("validation", validation)):
        if text := "".join(json.dumps(line) + "\n" for line in lines):
            Path(folder, f"{name}.jsonl").write_text(text)
    if summary is not None or evaluation is not None:
        Path(folder, "summary.json").write_text(json.dumps(head | {"steps": len(losses)} | (summary or {}), indent=2))
    if evaluation is not None:
        Path(folder, "evaluation.json").write_text(json.dumps(versions | evaluation))


def classification(matrix, names=()):
    cells = [[int(row), int(column), int(matrix[row, column])] for row, column in np.argwhere(matrix)]
    return {"task": "classification", "classes": len(matrix), "class_names": list(names), "confusion": cells}


def target(name, true, predicted):
    errors = predicted - true
    return {
        "name": name,
        "count": len(true),
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.mean(abs(errors)),
        "r2": 1 - np.mean(errors**2) / true.var() if true.var() > 0 else None,
        "true": true.tolist(),
        "predicted": predicted.tolist(),
    }


def regression(*targets):
    return {"task": "regression", "targets": list(targets)}


class Report(Page):
    """Writes the page, and reads its tables as rows of cells."""

    def __init__(self, folder="run"):
        self.output = " ".join(run(["report", folder]).with_status(0).output.split())
        self.rows, self.is_in_cell = [], False
        super().__init__(folder)

    def handle_starttag(self, tag, attributes):
        super().handle_starttag(tag, attributes)
        self.is_in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        self.is_in_cell = False

    def handle_data(self, data):
        super().handle_data(data)
        if self.is_in_cell:
            self.rows[-1].append(data)

    def rows_under(self, *headings):
        start = next(index for index, row in enumerate(self.rows) if row[: len(headings)] == list(headings))
        rows = self.rows[start + 1 :]
        return rows[: next(index for index, row in enumerate(rows) if row[0] in ("Item", "True class"))]


class Chart:
    """Reads values off a chart as a person does: from its grid lines, tick labels and axis titles."""

    def __init__(self, svg):
        self.elements = list(svg.getroot())
        self.texts = [each.text or "" for each in self.elements if each.tag.endswith("text")]
        self.ticks = {"x": [], "y": []}
        for line, label in zip(self.elements, self.elements[1:]):
            if line.get("stroke") == "#ddd" and label.tag.endswith("text"):
                x, y, end_x, _ = self.numbers_in(line.get("d"))
                value = float(label.text.replace(",", "").replace("k", "e3").replace("M", "e6"))
                self.ticks["x" if x == end_x else "y"].append((x if x == end_x else y, value))
        self.y_title = next(each.text for each in self.elements if each.get("transform") == "rotate(-90)")

    @staticmethod
    def numbers_in(text):
        return [float(each) for each in re.findall(r"-?[\d.]+", text)]

    def value_at(self, axis, pixels):
        places, values = np.transpose(self.ticks[axis])
        is_log = axis == "y" and "log scale" in self.y_title
        found = np.polyval(np.polyfit(places, np.log(values) if is_log else values, 1), pixels)
        return np.exp(found) if is_log else found

    def values_of(self, pixels):
        return self.value_at("x", pixels[0::2]), self.value_at("y", pixels[1::2])

    def curves(self):
        return [self.values_of(self.numbers_in(each.get("points"))) for each in self.elements if each.get("points")]

    def paths(self, colour):
        return [each.get("d") for each in self.elements if each.get("stroke") == colour and each.get("d")]

    def crosses(self):
        (path,) = self.paths("#B00020")
        return self.value_at("x", [int(x) + 3 for x in re.findall(r"M(\d+)", path)[1:]])  # The first is the legend's.


def test_the_result_comes_first_and_the_curves_show_the_logs():
    losses = np.linspace(2, 1, 80)
    checks = [(20, 1.9, 0.5), (40, 1.25, 0.875), (60, 1.5, 0.75), (80, 1.75, 0.625)]
    write_run(
        losses,
        [{"step": step, "loss": loss, "accuracy": share, "more": {"loss": 9}} for step, loss, share in checks],
        {"data": "/data/galaxies/", "test_loss": 1.75, "test_accuracy": 0.625, "best_step": 40, "best_loss": 1.25}
        | {"stopped_early": True, "resumed_from_step": 30, "restarts": 2, "lost_s": 16.5, "restart_s": 2},
    )
    page = Report()
    assert page.output.startswith(
        "run: mlp on galaxies 9,000 training samples, 1,000 validation samples Validation accuracy 62.50% at step 80 "
        "Validation loss 1.75 at step 80 Best step 40 loss 1.25 Steps 80 of 100 Stopped early."
    )
    assert "The lowest loss was 1.25, with an accuracy of 87.50%, at step 40; best.safetensors has" in page.text
    assert "resumed from step 30. 2 restarts by ringfuse run cost 18.5 s" in page.text
    chart = Chart(page.plots["loss"])
    training, validation = chart.curves()
    steps, validation_losses, shares = np.transpose(checks)
    np.testing.assert_allclose(training, [np.arange(1, 81), losses], rtol=0.02)
    np.testing.assert_allclose(validation, [steps, validation_losses], rtol=0.002)
    for colour, step in (("#007A59", 40), ("#555", 30)):
        assert chart.value_at("x", chart.numbers_in(chart.paths(colour)[0])[0]) == pytest.approx(step, abs=0.2)
    np.testing.assert_allclose(Chart(page.plots["accuracy"]).curves()[0], [steps, 100 * shares], rtol=0.002)


def test_a_long_log_is_thinned_without_losing_a_spike_a_null_or_a_skipped_step():
    losses = np.random.default_rng(1).uniform(1, 1.1, 30000).tolist()
    losses[7776], losses[20001], losses[14999] = 500.0, 0.02, None
    losses[25000] = {"loss": 1.0, "skipped": True, "grad_norm": None}
    write_run(losses)
    page = Report()
    chart = Chart(page.plots["loss"])
    steps, values = chart.curves()[0]
    assert (values.max(), values.min()) == pytest.approx((500, 0.02), rel=0.01)
    assert (*steps[[0, values.argmax(), values.argmin(), -1]],) == pytest.approx((1, 7777, 20002, 30000), abs=20)
    assert Chart(page.plots["loss-detail"]).curves()[0][1].max() == pytest.approx(1.1, rel=0.01)
    assert chart.crosses() == pytest.approx([15000], abs=60)
    for name in ("loss_scale", "grad_norm"):
        assert Chart(page.plots[name]).crosses() == pytest.approx([25001], abs=60)
    assert "1 logged step overflowed and was skipped. 1 logged step has no finite loss." in page.text
    assert Path("run/report.html").stat().st_size < 80000


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({}, "Not finished. The log ends at step 0 of 100. No loss has been logged."),
        ({"losses": [2.5]}, "The training loss was 2.5 at step 1. To continue, train again"),
        ({"losses": [None, None]}, "No finite loss has been logged."),
        ({"losses": [1, 1e38, None], "diverged_after_step": 1}, "Diverged. The last healthy step is 1, and the log"),
        (
            {"losses": [2, 1], "summary": {"test_loss": None}, "settings": {"held-out data": "none"}},
            "no validation split",
        ),
        ({"losses": [2, 1], "summary": {"test_loss": 1.5}}, "The loss was 1.5 at the end"),
        ({"losses": [2, 1], "validation": [{"step": 2, "loss": None}]}, "No validation loss was finite."),
        (
            {"losses": [2, 1], "settings": {"training data": "none", "--steps": "1000000000"}},
            "Trained by a program. The log ends at step 2. The",
        ),
        ({"validation": [{"step": 5, "loss": 2}], "settings": {"--seq-len": "8"}}, f"Perplexity {np.exp(2):.4g}"),
    ],
)
def test_each_state_of_a_run_is_named(contents, expected):
    write_run(**contents)
    assert expected in Report().output


def test_a_running_job_is_drawn_from_its_whole_lines_and_not_from_an_earlier_evaluation():
    write_run([4, 3, 9, 9], [{"step": 2, "loss": 3.5, "rmse": {"p": 7, "q": None}}], {}, classification(np.eye(2)))
    Path("run/summary.json").rename("run/summary-step-2.json")
    Path("run/.lock").touch()
    with open("run/metrics.jsonl", "a") as log:
        log.write('\0\0\0\n[1]\n{"step":3,"loss":2}\r\n\n{"step":4,"lo')
    page = Report()
    assert "from 4 to 2 by step 3. Its job is still running, or was killed." in page.text
    assert "2 lines of metrics.jsonl are damaged" in page.text
    np.testing.assert_allclose(Chart(page.plots["loss"]).curves()[0], [[1, 2, 3], [4, 3, 2]], rtol=0.002)
    assert page.rows_under("Target") == [["p", "7"], ["q", "-"]]
    assert {"confusion", "rmse-1", "rmse-2"} & page.plots.keys() == {"rmse-1"}


@pytest.mark.parametrize("name", ["folders", "gpt", "resnet"])
def test_a_run_of_the_released_version_is_drawn(name):
    shutil.copytree(RELEASED / name, "run")
    page = Report()
    lines = read_json_lines("run/metrics.jsonl")
    for plot, field in (("loss", "loss"), ("samples_per_s", "tokens_per_s" if name == "gpt" else "samples_per_s")):
        assert Chart(page.plots[plot]).curves()[0][1] == pytest.approx([line[field] for line in lines], rel=0.005)


def percent(share):
    return "-" if np.isnan(share) else f"{100 * share:.1f}%"


@pytest.mark.parametrize("classes", [4, 12, 13, 41, 1500])
def test_precision_recall_and_the_confused_pairs_follow_from_the_matrix(classes):
    chance = np.random.default_rng(classes)
    matrix = np.diag(chance.integers(1, 90, classes))
    matrix[tuple(chance.integers(0, classes, (2, 3 * classes)))] += chance.integers(1, 40, 3 * classes)
    matrix[1] = matrix[:, 2] = 0  # A class without samples, and one that is never predicted.
    names = NAMES + [f"class {label}" for label in range(4, classes)]
    write_run(evaluation=classification(matrix, names))
    page = Report()

    hits, true, predicted = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    with np.errstate(invalid="ignore"):
        scores = np.transpose([hits / predicted, hits / true, 2 * hits / (true + predicted)])
    listed = range(classes) if classes <= 40 else np.lexsort((-true, scores[:, 1]))[:20]
    assert page.rows_under("Class") == [[names[each], str(true[each]), *map(percent, scores[each])] for each in listed]
    assert f"recall is {percent(np.nanmean(scores[:, 1]))} and F1 is {percent(np.nanmean(scores[:, 2]))}" in page.text
    if classes > 12:
        mistakes = matrix - np.diag(hits)
        worst = [divmod(cell, classes) for cell in np.argsort(-mistakes, axis=None, kind="stable")[:20]]
        names = [name[:3] + name[-7:] for name in names]  # A long name loses its middle.
        expected = [[names[a], names[b], str(matrix[a, b]), percent(matrix[a, b] / true[a])] for a, b in worst]
        found = page.rows_under("True class")
        assert [[name[:3] + name[-7:] for name in row[:2]] + row[2:] for row in found] == expected
    if classes <= 40:
        counts = [each for each in page.plots["confusion"].getroot() if "." in each.get("font-size", "")]
        counts.sort(key=lambda each: (float(each.get("y")), float(each.get("x"))))
        assert [int(each.text) for each in counts] == matrix[matrix > 0].tolist()
    if classes <= 100:
        cells = re.findall(r"M(\d+) (\d+)h1v1", Path("run/plots/confusion.svg").read_text())
        assert sorted([int(row), int(column)] for column, row in cells) == np.argwhere(matrix).tolist()
    assert Path("run/report.html").stat().st_size < 50000


def test_predictions_can_be_read_off_the_axes_at_any_magnitude():
    chance = np.random.default_rng(2)
    ranges = [(0, 1e-20), (1e-20, 1e-25), (1e9, 2), (-1e9, 0.01), (101325, 30), (0, 1e30), (5, 0), (0, 0)]
    ranges += [(chance.normal() * 10.0**power, 10.0 ** (power - chance.uniform(0, 8))) for power in range(-28, 28)]
    targets = [
        target(f"{index} {NAMES[index % 4]}", *(centre + spread * chance.normal(size=(2, 7))))
        for index, (centre, spread) in enumerate(ranges)
    ]
    later = targets[0] | {"name": "later", "true": [], "predicted": []}
    write_run(evaluation=regression(*targets, later))
    page = Report()
    assert len(page.plots) == 64 and "kept samples of 64 of the targets" in page.text
    for index, (each, row) in enumerate(zip(targets, page.rows_under("Target", "RMSE", "MAE"))):
        assert row[0] == each["name"]
        assert [float(cell.replace(",", "")) for cell in row[1:3]] == pytest.approx(
            [each["rmse"], each["mae"]], 1e-3, 0
        )
        chart = Chart(page.plots[f"predicted-{index + 1}"])
        sign, offset, unit = re.fullmatch(
            r"Predicted(?: ([−+]) (\S+?))?(?:, in units of (.+))?", chart.y_title
        ).groups()
        dots = [pixel for path in chart.paths("#0072B2") for pixel in chart.numbers_in(path)[:2]]
        found = np.multiply(chart.values_of(dots), float(unit or 1)) + float((offset or "0").replace(",", "")) * (
            -1 if sign == "+" else 1
        )
        expected = np.array([each["true"], each["predicted"]])
        np.testing.assert_allclose(found, expected, rtol=0, atol=np.ptp(expected) / 100 or 0.01)


def test_a_real_regression_and_its_evaluation_are_drawn():
    inputs = np.random.default_rng(3).normal(size=(40, 2))
    Path("tables").mkdir()
    for name in ("train", "val"):
        np.savetxt(f"tables/{name}.csv", np.c_[inputs, 1e6 * inputs.sum(1)], "%.3f", ",", header="a,b,p", comments="")
    job = "--model mlp --data tables --targets p --device cpu"
    run(f"train {job} --steps 2 --eval-every 1 --out run").with_status(0)
    run(f"eval {job} --init run/model.safetensors --out scores").with_status(0)
    trained, evaluated = Report(), Report("scores")
    assert {"rmse-1", "predicted-1"} <= trained.plots.keys() and set(evaluated.plots) == {"predicted-1"}
    assert evaluated.output.startswith("scores: evaluation of mlp on tables")
    assert f"RMSE {read_json('scores/summary.json')['test_rmse']['p']:,.0f} p" in evaluated.output
    run("report run --out scores").refused("another study or run")


@pytest.mark.parametrize("name", ["run.json", "summary.json", "evaluation.json"])
def test_a_newer_or_damaged_file_is_refused_by_name(name):
    write_run([1], evaluation=classification(np.eye(2)))
    path = Path("run", name)
    path.write_text(json.dumps(read_json(path) | {"format_version": 2}))
    run("report run").refused(name, "format version 2", "newer release")
    for text in ('{"format_version": 1}', '{"format_version": 1, "sett'):
        path.write_text(text)
        run("report run").refused(name, "damaged")
    assert not Path("run/report.html").exists()


def test_predictions_are_refused():
    write_run(summary={}, settings={"command": "predict"})
    run("report run").refused("holds predictions", "train or eval")


def test_no_wrong_value_in_a_run_crashes_the_report():
    chance = random.Random(6)
    values = np.arange(3.0)
    for trial in range(40):
        contents = {
            "losses": [STEP | {"step": step, "loss": 1 / step, "seconds": step} for step in (1, 2)],
            "validation": [{"step": step, "loss": 1 / step, "accuracy": 0.5, "rmse": {"p": 1}} for step in (1, 2)],
            "summary": dict.fromkeys(["steps", "test_loss", "best_step", "best_loss", "resumed_from_step", "ranks"], 1),
            "evaluation": regression(target("p", values, values)) if trial % 2 else classification(np.eye(2), "ab"),
        }
        for _ in range(3):
            tree = contents[chance.choice(list(contents))]
            tree = chance.choice(tree) if isinstance(tree, list) else tree
            key = chance.choice(list(tree))
            while isinstance(tree[key], dict | list) and tree[key] and chance.random() < 0.9:
                tree = tree[key]
                key = chance.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
            tree[key] = chance.choice([0, -1, 1e300, -1e99, 2**62, 2**39, 5e-324, None, "\x00<", [], {}, True])
        write_run(**contents)
        ended = run("report run")
        assert ended.status in (0, 2), ended.errors
        if ended.status == 0:
            Page("run")

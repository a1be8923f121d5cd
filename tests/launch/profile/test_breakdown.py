"""What a training run measures: its step-time breakdown, its timeline and its events for TensorBoard."""

import os
import signal
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from command import read_json, read_json_lines, run, started

TINY = "train --model gpt-tiny --depth 1 --width 8 --heads 2 --context 8 --seq-len 8 --data synthetic --device cpu"
TINY += " --global-batch 4 --out out"
CNN = "train --model cnn --data synthetic --device cpu --out out"
PHASES = ["input", "forward", "backward", "communication", "waiting", "optimizer", "checkpoint", "other"]


def spans_of(trace, category):
    spans = defaultdict(list)
    for event in trace:
        if event.get("cat") == category:
            spans[event["pid"]].append(event)
    return spans


def end_of(span):
    return span["ts"] + span["dur"]


@pytest.mark.parametrize(
    ("ranks", "job"),
    [
        (None, f"{TINY} --steps 3000"),  # Steps so short that only some are sampled.
        (2, f"{TINY} --steps 700 --checkpoint-every 300 --blocking-checkpoints"),
        (3, f"{CNN} --model resnet20 --width 2 --sync-bn --accumulate 2 --global-batch 7 --steps 20"),
    ],
)
def test_each_ranks_phases_add_up_to_the_wall_time(ranks, job):
    assert "ms per step: " in run(f"{job} --timeline t.json --timeline-steps 1-9999", ranks).with_status(0).output
    summary, breakdown = read_json("out/summary.json"), read_json("out/accounts.json")
    assert breakdown["steps"] == summary["steps"] and len(breakdown["ranks"]) == (ranks or 1)
    totals = [summary["steps"] * sum(rank["seconds"].values()) for rank in breakdown["ranks"]]
    # The timeline bounds the total from both sides, at any speed: its first and last spans begin while the phases are
    # being timed, and it starts earlier and ends later. Its times are microseconds since rank 0 started it.
    compute = spans_of(read_json("t.json"), "compute")
    for rank, spans in compute.items():
        assert spans[-1]["ts"] - spans[0]["ts"] <= 1e6 * totals[rank] + 1
    assert 1e6 * totals[0] <= end_of(compute[0][-1]) + 1
    assert (compute[0][-1]["ts"] - compute[0][0]["ts"]) / 1e6 - 0.001 <= summary["seconds"]
    # Step 1 is logged during step 2, with the summary's stopwatch. Both are rounded to milliseconds.
    logged_at = read_json_lines("out/metrics.jsonl")[0]["seconds"]
    step_2 = next(span for span in compute[0] if span["args"]["step"] == 2)
    assert summary["seconds"] - logged_at <= (end_of(compute[0][-1]) - step_2["ts"]) / 1e6 + 0.002
    assert summary["seconds"] <= breakdown["job_seconds"]
    for rank in breakdown["ranks"]:
        assert list(rank["seconds"]) == PHASES and rank["reading_s"] > 0
        assert all(rank["seconds"][phase] > 0 for phase in ("forward", "backward", "optimizer", "checkpoint"))
    assert list(summary["step_ms"]) == PHASES
    mean_ms = 1000 * sum(totals) / len(totals) / summary["steps"]
    assert sum(summary["step_ms"].values()) == pytest.approx(mean_ms, abs=0.0005)  # Each has four decimals.


def test_a_rank_without_samples_waits_for_the_one_that_has_them():
    run(f"{CNN} --model resnet20 --global-batch 1 --steps 1 --amp fp32 --lr 0 --timeline t.json", 2).with_status(0)
    ranks = read_json("out/accounts.json")["ranks"]
    idle, busy = sorted(ranks, key=lambda rank: rank["samples"])
    assert (idle["samples"], busy["samples"], idle["seconds"]["forward"]) == (0, 1, 0)
    # The shorter of the two exchanges is communication. What the other rank spent beyond that is waiting.
    assert idle["seconds"]["communication"] == busy["seconds"]["communication"] > 0
    least, most = sorted(rank["seconds"]["waiting"] for rank in ranks)
    assert least == 0 < most
    # The idle rank stays in its exchange until the all-reduce, which needs the other's gradients, has ended.
    trace, rank = read_json("t.json"), ranks.index(idle)
    exchange = [span for span in spans_of(trace, "compute")[rank] if span["name"] == "exchange"][-1]
    buckets = [span for span in spans_of(trace, "collective")[rank] if "bucket" in span["name"]]
    assert buckets and all(end_of(span) <= end_of(exchange) + 1 for span in buckets)


def test_memory_by_kind_follows_from_the_parameters():
    parameters = 32 * 9 + 32 + 64 * 32 * 9 + 64 + 128 * 64 * 7 * 7 + 128 + 10 * 128 + 10
    run(f"{CNN} --steps 2 --global-batch 8 --optimizer adamw").with_status(0)
    summary = read_json("out/summary.json")
    for kind, each in {"weights": 4 + 2, "optimizer": 8, "buckets": 4}.items():
        assert summary["peak_mib"][kind] == pytest.approx(each * parameters / 2**20, rel=0.005)
    assert summary["peak_mib"]["activations"] == pytest.approx(summary["peak_activation_mib"], abs=0.01)


def on_a_clock_of_its_own():
    """Rank 1's steady clock is an hour ahead, where the kernel allows that."""
    ahead = "unshare --time --monotonic 3600"
    if subprocess.run(f"{ahead} true", shell=True, capture_output=True).returncode != 0:
        return []
    return ["sh", "-c", f'test "${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}" = 0 || set -- {ahead} "$@"; exec "$@"', "sh"]


def test_the_timeline_has_all_ranks_on_one_clock():
    flags = "--global-batch 8 --steps 9 --timeline traces/t.json --timeline-steps 3-6"
    run(f"{CNN} {flags}", 2, on_a_clock_of_its_own()).with_status(0)
    trace = read_json("traces/t.json")
    compute, collectives, waits = (spans_of(trace, name) for name in ("compute", "collective", "bucket wait"))
    labels = [event["args"] for event in trace if event["name"] == "process_name"]
    assert [label["name"] for label in labels] == [f"rank {rank} on {os.uname().nodename}" for rank in (0, 1)]
    buckets = len(read_json("out/accounts.json")["buckets"]) + 1
    for rank in (0, 1):
        assert [span["args"]["step"] for span in compute[rank] if span["name"] == "backward"] == [3, 4, 5, 6]
        for before, after in zip(compute[rank], compute[rank][1:], strict=False):
            assert end_of(before) == pytest.approx(after["ts"], abs=0.01)
        assert len(collectives[rank]) == 4 * buckets and len(waits[rank]) == 2 * 4 * buckets
    # No all-reduce ends on one rank before it has begun on the other.
    slack = labels[1]["clock_uncertainty_us"] + 0.1
    for ours, theirs in zip(collectives[0], collectives[1], strict=True):
        assert ours["name"] == theirs["name"]
        assert max(ours["ts"], theirs["ts"]) <= min(end_of(ours), end_of(theirs)) + slack


def is_stopped(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/stat")
    return all(stat.read_text().rpartition(")")[2].split()[0] == "T" for stat in threads)


def test_the_timeline_is_written_as_the_job_runs_and_is_valid_after_a_crash():
    with started(f"{TINY} --steps 9999999 --timeline t.json --timeline-steps 1-9999999") as job:
        job.wait_until(lambda: Path("t.json").exists() and b'"step":21}' in Path("t.json").read_bytes())
        job.process.send_signal(signal.SIGSTOP)  # So that the kill falls between two writes.
        job.wait_until(lambda: is_stopped(job.process))
        job.process.kill()
    steps = {span["args"]["step"] for span in spans_of(read_json("t.json"), "compute")[0]}
    assert max(steps) >= 21 and steps == set(range(1, max(steps) + 1))


def test_a_resumed_job_keeps_the_earlier_trace_and_says_if_it_adds_none():
    for steps in (2, 3):
        run(f"{TINY} --steps {steps} --timeline t.json").with_status(0)
    (warning,) = run(f"{TINY} --steps 4 --timeline t.json --timeline-steps 1-2").with_status(0).said("warning")
    assert "traces nothing" in warning
    for name, steps in {"t.1.json": {1, 2}, "t.json": {3}}.items():
        assert {span["args"]["step"] for span in spans_of(read_json(name), "compute")[0]} == steps


def test_a_bad_timeline_is_refused():
    Path("notes.txt").write_text("precious")
    run(f"{TINY} --timeline notes.txt", 2).refused("notes.txt", "will not be overwritten")
    assert Path("notes.txt").read_text() == "precious"
    run(f"{TINY} --timeline t.json --timeline-steps 9-3").refused("--timeline-steps", "100-120")
    run(f"{TINY} --timeline-steps 3").refused("needs --timeline")


def crc32c(contents):
    crc = 0xFFFFFFFF
    for byte in contents:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def proto_fields(contents):
    fields, place = defaultdict(list), 0

    def varint():
        nonlocal place
        end = next(index for index in range(place, len(contents)) if contents[index] < 0x80) + 1
        digits, place = contents[place:end], end
        return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(digits))

    while place < len(contents):
        number, kind = divmod(varint(), 8)
        size = varint() if kind in (0, 2) else {1: 8, 5: 4}[kind]
        fields[number].append(size if kind == 0 else contents[place : (place := place + size)])
    return fields


def events_in(path):
    """check_tensorboard.py has TensorBoard itself read them."""
    contents = path.read_bytes()
    while contents:
        (size,) = struct.unpack_from("<Q", contents)
        for begin, end in ((0, 8), (12, 12 + size)):
            crc = crc32c(contents[begin:end])
            assert struct.unpack_from("<I", contents, end)[0] == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        yield proto_fields(contents[12 : 12 + size])
        contents = contents[16 + size :]


def test_the_event_files_have_the_logged_values():
    assert crc32c(b"123456789") == 0xE3069283
    for steps in (3, 200):
        run(f"{TINY} --steps {steps} --log-every 67").with_status(0)
    scalars, starts = defaultdict(list), []
    for path in sorted(Path("out/tensorboard").glob("events.out.tfevents.*")):
        version, start, *events = events_in(path)
        assert version[3] == [b"brain.Event:2"] and start[7]
        starts += start[2]
        for event in events:
            for value in map(proto_fields, proto_fields(event[5][0])[1]):
                scalars[value[1][0].decode()].append((event[2][0], struct.unpack("<f", value[2][0])[0]))
    assert starts == [1, 4]
    logged = [(line["step"], pytest.approx(line["loss"])) for line in read_json_lines("out/metrics.jsonl")]
    assert scalars["train/loss"] == logged
    assert scalars["test/loss"][-1] == (200, pytest.approx(read_json("out/summary.json")["test_loss"]))

"""What every training run says of itself: its accounts, its timeline and its events for TensorBoard."""

import os
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from command import read_json, read_json_lines, run, started

TINY = "train --model gpt-tiny --depth 1 --width 8 --heads 2 --context 8 --seq-len 8 --data synthetic --device cpu"
TINY += " --global-batch 4 --out out"
CNN = "train --model cnn --data synthetic --device cpu --out out"
PARTS = ["input", "forward", "backward", "communication", "waiting", "optimizer", "checkpoint", "other"]


@pytest.mark.parametrize(
    ("ranks", "job"),
    [
        (None, f"{TINY} --steps 3000"),  # Steps so short that only some are sampled.
        (2, f"{TINY} --steps 700 --checkpoint-every 300 --blocking-checkpoints"),
        (3, f"{CNN} --model resnet20 --width 2 --sync-bn --accumulate 2 --global-batch 7 --steps 20"),
    ],
)
def test_each_ranks_parts_add_up_to_the_wall_time(ranks, job):
    assert "ms a step: " in run(job, ranks).with_status(0).output
    summary, accounts = read_json("out/summary.json"), read_json("out/accounts.json")
    assert accounts["steps"] == summary["steps"] and len(accounts["ranks"]) == (ranks or 1)
    totals = [summary["steps"] * sum(rank["seconds"].values()) for rank in accounts["ranks"]]
    assert totals[0] == pytest.approx(summary["seconds"], rel=0.01, abs=0.03)
    for rank in accounts["ranks"]:
        assert list(rank["seconds"]) == PARTS and rank["reading_s"] > 0
        assert all(rank["seconds"][part] > 0 for part in ("forward", "backward", "optimizer", "checkpoint"))
    assert list(summary["step_ms"]) == PARTS
    assert summary["steps"] * sum(summary["step_ms"].values()) / 1000 == pytest.approx(sum(totals) / len(totals), 0.01)


def test_a_rank_without_samples_waits_for_the_one_that_has_them():
    run(f"{CNN} --model resnet20 --global-batch 1 --steps 8 --amp fp32 --lr 0", 2).with_status(0)
    idle, busy = sorted(read_json("out/accounts.json")["ranks"], key=lambda rank: rank["samples"])
    assert (idle["samples"], busy["samples"], idle["seconds"]["forward"]) == (0, 1, 0)
    assert idle["seconds"]["waiting"] > busy["seconds"]["waiting"]


def test_memory_by_kind_follows_from_the_parameters():
    parameters = 32 * 9 + 32 + 64 * 32 * 9 + 64 + 128 * 64 * 7 * 7 + 128 + 10 * 128 + 10
    run(f"{CNN} --steps 2 --global-batch 8 --optimizer adamw").with_status(0)
    summary = read_json("out/summary.json")
    for kind, each in {"weights": 4 + 2, "optimizer": 8, "buckets": 4}.items():
        assert summary["peak_mib"][kind] == pytest.approx(each * parameters / 2**20, rel=0.005)
    assert summary["peak_mib"]["activations"] == pytest.approx(summary["peak_activation_mib"], abs=0.01)


def spans_of(trace, category):
    spans = defaultdict(list)
    for event in trace:
        if event.get("cat") == category:
            spans[event["pid"]].append(event)
    return spans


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
            assert before["ts"] + before["dur"] == pytest.approx(after["ts"], abs=0.01)
        assert len(collectives[rank]) == 4 * buckets and len(waits[rank]) == 2 * 4 * buckets
    # No all-reduce ends on one rank before it has begun on the other.
    slack = labels[1]["clock_uncertainty_us"] + 0.1
    for ours, theirs in zip(collectives[0], collectives[1], strict=True):
        assert ours["name"] == theirs["name"]
        assert max(ours["ts"], theirs["ts"]) <= min(span["ts"] + span["dur"] for span in (ours, theirs)) + slack


def test_the_timeline_is_whole_after_a_crash():
    with started(f"{TINY} --steps 9999999 --log-every 1 --timeline t.json --timeline-steps 1-9999999") as job:
        job.wait_until(lambda: Path("out/metrics.jsonl").exists() and Path("out/metrics.jsonl").stat().st_size > 3000)
        job.process.send_signal(19)  # So that the kill falls between two writes.
        job.process.kill()
    last = max(span["args"]["step"] for span in spans_of(read_json("t.json"), "compute")[0])
    assert last >= read_json_lines("out/metrics.jsonl")[-1]["step"]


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

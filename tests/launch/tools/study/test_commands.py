"""Studies of a command: programs in C++, and commands that are unfit. PyTorch's are in tests/python."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from command import BIN, ENVIRONMENT, MPIRUN, read_json, run
from studies import AWKWARD, Page, contents_of, csv_rows, runs_in

SCALE = [*"scale --steps 3 --drop-steps 3 --seconds 0 --repeats 1 --out study --launcher".split(), MPIRUN]
TRAIN = [BIN / "ringfuse", *"train --model lstm --width 8 --seq-len 8 --device cpu --data synthetic --steps 2".split()]


def scale(flags, *command):
    return run([*SCALE, *shlex.split(flags), "--", *command])


def test_training_is_studied_with_its_own_batch_and_its_folder_is_left_alone():
    command = [*TRAIN, "--global-batch", "6", "--out", "trained"]
    run(command[1:]).with_status(0)
    before = contents_of("trained")
    ended = scale("--ranks 1,2 --scaling weak", *command).with_status(0)
    assert contents_of("trained") == before
    assert "own batches give strong scaling" in ended.said("warning")[0]
    assert [(row["scaling"], row["global_batch"]) for row in csv_rows("study")] == [("strong", "6")] * 2
    assert shlex.join(map(str, command)) in Page("study").text
    assert runs_in(scale("--ranks 1,2", *command).with_status(0).output) == []
    scale("--ranks 1", *command, "--lr", "1").refused("command", "Choose another --out")


def test_a_command_that_reads_its_batch_otherwise_is_reported_as_it_ran():
    scale("--ranks 1,2 --batch-size 4 --scaling weak", *TRAIN, "--global-batch", "{batch_size}").with_status(0)
    assert [(row["scaling"], row["global_batch"]) for row in csv_rows("study")] == [("mixed", "4")] * 2
    assert "took other batches than it was given" in Page("study").text


def test_a_trainer_is_ended_and_saves_nothing():
    command = [BIN / "fed_program", "targets", "multiple", ".", "--amp", "fp32", "--device", "cpu", "--out", "trained"]
    scale("--ranks 2", *command).with_status(0)
    assert os.listdir() == ["study"]
    # Steps 4 to 6 have 9, 3 and 8 samples, and the model is a line from 3 inputs to 2 outputs.
    (measured,) = read_json("study/results.json")["points"][0]["runs"]
    assert (measured["steps"], measured["parameters"]) == (3, 8)
    assert measured["counted_samples"] == pytest.approx(20 / 3)

    ended = scale("--ranks 1 --drop-steps 50 --out short", *command).refused("not every point")
    assert "ended after step 11, but the first 50 are warm-up" in ended.output


def test_the_memory_is_the_one_that_the_kernel_reports():
    words = "bench train --model mlp --data synthetic --device cpu --steps 2 --drop-steps 1 --out run.json".split()
    # A shell that does nothing else reports its child's peak, and not that of Python.
    measuring = ["sh", "-c", '"$@" >/dev/null & wait $!; exec "$0" -c "$RUSAGE"', "python3", BIN / "ringfuse", *words]
    rusage = "from resource import *; print(getrusage(RUSAGE_CHILDREN).ru_maxrss)"
    kibibytes = int(subprocess.check_output(measuring, env=os.environ | ENVIRONMENT | {"RUSAGE": rusage}))
    assert read_json("run.json")["ranks"][0]["peak_rss_bytes"] == pytest.approx(1024 * kibibytes, rel=0.1)


def test_placeholders_are_whole_values_and_other_text_stays():
    words = ["BATCH={batch_size}", "show", "--all={global_batch}", "{ranks}", "x = {ranks}", "--help", AWKWARD]
    lines = scale("--ranks 2,4 --batch-size 6 --dry-run", *words).with_status(0).output.splitlines()
    assert [shlex.split(line)[-7:] for line in lines[:-1]] == [
        [f"BATCH={batch}", "show", f"--all={batch * ranks}", str(ranks), *words[-3:]]
        for ranks, batch in ((2, 6), (4, 6), (4, 3))
    ]


@pytest.mark.parametrize(
    ("flags", "command", "says"),
    [
        ("", "true", "ended without a training step. It did not start ringfuse"),
        ("--timeout 1", "sleep 60", "took no training step before --timeout"),
        ("", "no-such-program", "no-such-program"),
    ],
)
def test_a_command_that_takes_no_step_gets_one_error_and_one_try(flags, command, says):
    scale(f"--ranks 1,2 {flags}", *command.split()).refused(says, "ranks1.log")
    assert [row["status"] for row in csv_rows("study")] == ["failed", "missing"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'ringfuse scale: the first step has ended'; sleep 60", "timed out before its last step"),
        ("python3 -c 'try: {}[1]\nexcept KeyError: raise MemoryError(7)'", "MemoryError: 7"),
        ("seq 9; echo the loss is NaN", "the loss is NaN"),
    ],
)
def test_a_point_that_fails_keeps_its_cause_and_only_it_is_measured_again(script, cause):
    Path("job").write_text(f'test -e mended || test "$1" = 1 || {{ {script}; exit 1; }}\nshift; exec "$@"')
    command = ["sh", "job", "{ranks}", *TRAIN, "--batch-size", "2"]
    scale("--ranks 1", *command).with_status(0)
    scale(f"--ranks 1,2 --timeout {1 if 'sleep' in script else 600}", *command).refused("not every point", status=1)
    assert cause in csv_rows("study")[1]["failure"] and cause in Page("study").text
    Path("mended").touch()
    assert runs_in(scale("--ranks 1,2", *command).with_status(0).output) == ["ranks2: run 1 of 1"]
    assert [row["global_batch"] for row in csv_rows("study")] == ["2", "4"]


@pytest.mark.parametrize(
    ("flags", "command", "says"),
    [
        ("", "", "no command follows"),
        ("", "mpirun -np 2 python train.py", "starts the ranks itself"),
        ("--model mlp", "python", "only for a built-in model"),
        ("--batch-size 8", "python", "cannot reach the command"),
        ("", "python {batch_size}", "no batch is given"),
        ("--global-batch 7", "python {batch_size}", "no whole {batch_size}"),
        ("--drop-steps 2", "python", "3 or more"),
    ],
)
def test_bad_usage_is_refused(flags, command, says):
    scale(f"--ranks 1,2 {flags}", *command.split()).refused(says)

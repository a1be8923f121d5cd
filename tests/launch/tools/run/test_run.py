"""`ringfuse run` on one host. tests/cluster/test_lost_hosts.py has several."""

import os
import re
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from command import BIN, MPIRUN, read_header, read_json, run, started
from processes import is_running, is_stopped, ranks_below

TRAIN = [BIN / "ringfuse", *"train --model gpt-tiny --depth 1 --width 16 --heads 1 --seq-len 8".split()]
TRAIN += "--data synthetic --device cpu --global-batch 4 --out out".split()
# Shell commands for the ranks.
RANK = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"
UP = f"echo $$ >pid; mv pid up{RANK}".replace("pid", f"pid{RANK}")
SAVE = 'echo "step $((RINGFUSE_RESTART_COUNT + 1))" >>"$RINGFUSE_JOB_RECORD"'
IDLE = "while :; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words(*command, flags="", ranks=2):
    # A busy machine must not cost a heartbeat.
    launcher = ["--launcher", MPIRUN, "--heartbeat-timeout", "600", "--summary", "run.json"]
    return ["run", "-np", str(ranks), *launcher, *flags.split(), "--", *command]


def shell(text, **settings):
    return words("sh", "-c", text, **settings)


def as_from_a_terminal(arguments):
    return started(arguments, through=["setsid", "env", "--default-signal=INT"])


def pids_when_up(job, ranks=2):
    paths = [Path(f"up{rank}") for rank in range(ranks)]
    job.wait_until(lambda: all(path.exists() for path in paths))
    return [int(path.read_text()) for path in paths]


def saved_step():
    names = os.listdir("out/checkpoints") if Path("out/checkpoints").exists() else []
    return max((int(name[5:]) for name in names if re.fullmatch(r"step-\d+", name)), default=0)


def test_killed_ranks_and_the_default_interval_change_no_bit():
    """No flag asks for a checkpoint. The failures bring the interval down to a second."""
    train = [*TRAIN, "--schedule", "constant", "--warmup-steps", "0", "--dropout", "0.1"]
    with started(words(*train, "--steps", "99999999", flags="--max-failures 9")) as job:
        for start, victim in enumerate((1, 0)):
            job.wait_until(lambda start=start: len(ranks_below(job.process.pid, start)) == 2)
            job.wait_until(Path("out/metrics.jsonl").exists)
            os.kill(ranks_below(job.process.pid, start)[victim], signal.SIGKILL)
        job.wait_until(lambda: len(ranks_below(job.process.pid, 2)) == 2 and saved_step())
        step = saved_step()
        os.kill(ranks_below(job.process.pid, 2)[1], signal.SIGKILL)
        job.wait_until(lambda: len(ranks_below(job.process.pid, 3)) == 2)
        job.process.send_signal(signal.SIGUSR1)
        ended = job.finish().with_status(75)
    assert "3 failures cost" in ended.errors and "MPI" not in ended.errors
    summary = read_json("run.json")
    assert (summary["status"], summary["restarts"]) == (75, 3)
    assert [(each["rank"], each["kind"]) for each in summary["failures"]] == [(n, "rank_lost") for n in (1, 0, 1)]
    assert "resuming from" in ended.output and saved_step() > step

    run([*train[1:], "--steps", str(saved_step()), "--out", "whole"], 2).with_status(0)
    resumed, whole = (Path(out, f"checkpoints/step-{saved_step()}/model.safetensors") for out in ("out", "whole"))
    assert read_header(resumed)[1] == read_header(whole)[1]


def test_the_summary_of_train_has_the_failures():
    fail_once = f'test $RINGFUSE_RESTART_COUNT{RANK} != 01 || kill -SEGV $$; exec "$@"'
    run(words("sh", "-c", fail_once, "sh", *TRAIN, "--steps", "2")).with_status(0)
    summary = read_json("out/summary.json")
    (failure,) = summary["failures"]
    assert (summary["restarts"], failure["rank"], failure["ranks"], failure["checkpoint"]) == (1, 1, 2, None)
    assert failure["cause"] == f"rank 1 on {failure['host']} was killed by SIGSEGV"
    assert summary["restart_s"] == failure["restart_s"] > 0


def test_a_frozen_rank_is_replaced():
    freeze = f"test $RINGFUSE_RESTART_COUNT != 0 || {{ {UP}; sh -c 'kill -STOP $$'; }}"
    with started(shell(freeze, flags="--heartbeat-timeout 2", ranks=1)) as job:
        (frozen,) = pids_when_up(job, 1)
        assert "rank 0 on" in job.finish().with_status(0).errors
    assert read_json("run.json")["restarts"] == 1 and not is_running(frozen)


@pytest.mark.parametrize(
    ("text", "status", "restarts"),
    [
        ("exit 75", 75, 0),
        (f"{SAVE}; exit 2", 2, 0),
        ("exit 9", 9, 0),
        (f"test $RINGFUSE_RESTART_COUNT = 4 || {SAVE}; exit 9", 9, 4),
        ('echo "step 5" >>"$RINGFUSE_JOB_RECORD"; exit 9', 9, 1),
        ("kill -KILL $$", 1, 3),
        (f"{SAVE}; kill -KILL $$", 1, 5),
    ],
    ids=["stopped", "bad-input", "error", "progress", "same-step", "killed", "max-restarts"],
)
def test_what_is_tried_again(text, status, restarts):
    run(shell(text, flags="--max-restarts 5", ranks=1)).with_status(status)
    assert read_json("run.json")["restarts"] == restarts


def test_a_divergence_is_not_tried_again_even_after_a_checkpoint():
    flags = "--lr 1e4 --amp fp32 --clip-norm 0 --steps 30 --checkpoint-every 1".split()
    assert "Not restarting" in run(words(*TRAIN, *flags)).refused("diverged", status=1).errors
    assert saved_step() > 0 and read_json("run.json")["restarts"] == 0


def test_words_and_output_arrive_whole_and_ranks_are_not_bound():
    awkward = [":", "-np", "--", "", "a b'\"$(touch hit)\n", "--mca"]
    program = "import os, sys; print(sys.argv[1:], len(os.sched_getaffinity(0))); print('x\\n' * 9999, file=sys.stderr)"
    arguments = words(sys.executable, "-IS", "-c", f"{program}; sys.exit(9)", *awkward, ranks=1)
    ended = run(arguments, OMPI_MCA_hwloc_base_binding_policy="core").with_status(9)
    assert ended.output == f"{awkward} {len(os.sched_getaffinity(0))}\n"
    assert ended.errors.count("x\n") == 9999


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_a_signal_lets_the_ranks_save_through_a_wrapper(number):
    with as_from_a_terminal(words("sh", "-c", '"$@"; touch next', "sh", *TRAIN, "--steps", "99999999")) as job:
        job.wait_until(Path("out/metrics.jsonl").exists)
        os.killpg(job.process.pid, number)
        assert "the same command resumes from" in job.finish().with_status(75).output
    assert not Path("next").exists()


@pytest.mark.parametrize("grace", ["0", "1000"])
def test_ranks_are_killed_after_the_grace_period_or_a_second_interrupt(grace):
    with as_from_a_terminal(shell(f"trap 'touch told' TERM; {UP}; {IDLE}", flags=f"--grace-period {grace}")) as job:
        ranks = pids_when_up(job)
        os.killpg(job.process.pid, signal.SIGINT)
        if grace != "0":
            job.wait_until(Path("told").exists)
            os.killpg(job.process.pid, signal.SIGINT)
        job.finish().with_status(130)
    assert not any(map(is_running, ranks))


@pytest.mark.parametrize(
    ("traps", "sent", "status"),
    [
        ("trap 'exit 75' USR1", signal.SIGUSR1, 75),
        ("trap : EXIT; trap 'exit 75' USR1", signal.SIGUSR1, 75),
        ("trap 'exit 75' USR1", signal.SIGTERM, 75),
        ("trap 'exit 75' USR2", signal.SIGUSR2, 75),
        ("trap 'sleep 0.5 && exit 75; exit 9' TERM", signal.SIGTERM, 75),
        ("", signal.SIGTERM, 143),
    ],
)
def test_a_script_gets_the_signal_that_it_can_use(traps, sent, status):
    Path("train.sh").write_text(f"{traps}\n{UP}\n{IDLE}\n")
    with started(words("bash", "train.sh", ranks=1)) as job:
        pids_when_up(job, 1)
        job.process.send_signal(sent)
        job.finish().with_status(status)
    assert read_json("run.json")["restarts"] == 0


def test_a_wrapper_cannot_hide_a_stop_and_a_restart_does_not_renew_the_time_limit():
    late = 'RINGFUSE_RUN_SUMMARY=\'{"seconds": 86400, "failures": []}\' "$@" | cat'
    ended = run(words("sh", "-c", late, "sh", *TRAIN, "--steps", "999", "--time-limit", "60", ranks=1))
    assert "ahead of the time limit" in ended.with_status(75).output


def test_in_a_terminal_ranks_get_what_is_typed_pause_on_ctrl_z_and_save_when_it_closes():
    terminal, its_end = os.openpty()
    # It waits in `read`, since a shell that is paused inside vfork never shows as stopped.
    text = f"trap 'touch saved; exit 75' TERM; read word; echo $word >typed; {UP}; read word; {IDLE}"
    on_terminal = ["setsid", "sh", "-c", f'exec "$@" <>{os.ttyname(its_end)} >&0 2>&0', "sh"]
    with started(shell(text, ranks=1), through=on_terminal) as job:
        os.write(terminal, b"hello\n")
        (rank,) = pids_when_up(job, 1)
        os.write(terminal, b"\x1a")
        job.wait_until(lambda: is_stopped(rank) and is_stopped(job.process.pid))
        job.process.send_signal(signal.SIGCONT)
        job.wait_until(lambda: not is_stopped(rank))
        os.close(its_end)
        os.close(terminal)
        job.finish().with_status(75)
    assert Path("saved").exists() and Path("typed").read_text() == "hello\n"


def test_time_under_ctrl_z_is_no_lost_work():
    before = time.monotonic()
    with started(shell(f"{UP}; {IDLE}", flags="--max-restarts 0", ranks=1)) as job:
        (rank,) = pids_when_up(job, 1)
        job.process.send_signal(signal.SIGTSTP)
        job.wait_until(lambda: is_stopped(job.process.pid))
        time.sleep(2)
        job.process.send_signal(signal.SIGCONT)
        os.kill(rank, signal.SIGKILL)
        job.finish()
    summary = read_json("run.json")
    # `run` takes the first second for a busy machine.
    assert summary["lost_s"] <= summary["seconds"] <= time.monotonic() - before - 1


def test_usr1_waits_for_a_handler_and_spares_a_script_that_has_none():
    Path("late.sh").write_text(f"{UP}; until test -e go; do sleep 0.05; done; trap 'exit 75' USR1; {IDLE}")
    with started(words("bash", "-c", "trap : EXIT; sh late.sh; exit", ranks=1)) as job:
        pids_when_up(job, 1)
        job.process.send_signal(signal.SIGUSR1)
        Path("go").touch()
        job.finish().with_status(75)


@pytest.mark.parametrize("victim", ["rank", "run"])
def test_nothing_is_left_running(victim):
    text = f"setsid sleep 999 >/dev/null 2>&1 & echo $! >>helpers; {UP}; {IDLE}"
    with started(shell(text, flags="--max-restarts 0")) as job:
        ranks = pids_when_up(job)
        os.kill(ranks[1] if victim == "rank" else job.process.pid, signal.SIGKILL)
        job.finish()
    processes = [*ranks, *map(int, Path("helpers").read_text().split())]
    with started(["999"], program="sleep") as clock:
        clock.wait_until(lambda: victim == "rank" or not any(map(is_running, processes)))
    assert not any(map(is_running, processes))


def test_a_stranger_on_the_port_is_not_taken_for_a_rank():
    Path("slow").write_text(
        f'#!/bin/sh\necho "$@" >line; mv line args; until test -e go; do sleep 0.05; done; exec {MPIRUN} "$@"'
    )
    Path("slow").chmod(0o755)
    with started(words("true", flags="--launcher ./slow", ranks=1)) as job:
        job.wait_until(Path("args").exists)
        port = int(re.search(r" 127\.0\.0\.1:(\d+) ", Path("args").read_text())[1])
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(b"hello guess 0 here\n")
            assert stranger.recv(99) == b""
        Path("go").touch()
        job.finish().with_status(0)


def test_the_discovery_script_adds_and_withdraws_slots():
    report = "trap 'exit 75' USR1; echo $RINGFUSE_RESTART_COUNT >>starts; until test -e over; do sleep 0.05; done"
    Path("starts").touch()

    def offer(text, starts):
        Path("new").write_text(text)
        Path("new").rename("hosts")
        return lambda: Path("starts").read_text().split() == list(starts)

    has_started = offer("localhost:2\n", "00")
    flags = ["--min-np", "1", "--max-np", "3", "--host-discovery-script", "cat hosts"]
    with started(["run", *flags, *shell(report)[1:]]) as job:
        job.wait_until(has_started)
        job.wait_until(offer("localhost:4\n", "00111"))
        job.wait_until(offer("localhost\n", "001112"))
        Path("over").touch()
        job.finish().with_status(0)
    assert read_json("run.json")["failures"] == []


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("-- true", "-np 4"),
        ("-np 2", "no command"),
        ("-np two true", "whole number"),
        ("-np 2 --bind-to none true", "--launcher"),
        ("-np 2 --min-np 3 true", "at most 2"),
        ("-np 3 -H localhost:2 true", "slots for only 2"),
        ("-np 1 -H 'a;b' true", "is not a host"),
        ("-np 1 --hostfile absent true", "absent"),
        ("-np 1 -H localhost --hostfile mine true", "mutually exclusive"),
        ("-np 1 --host-discovery-script ./mine true", "executable"),
        ("-np 1 --launcher absent true", "no such program"),
        ("-np 1 --summary mine true", "will not be overwritten"),
        (f"-np 2 --launcher {MPIRUN} absent", "cannot run absent"),
    ],
)
def test_mistakes_get_one_error_with_the_remedy(arguments, remedy):
    Path("mine").write_text("mine\n")
    run(f"run {arguments}").refused(remedy)
    assert Path("mine").read_text() == "mine\n"


def test_it_refuses_to_run_under_a_launcher():
    run(shell("touch ran"), 2).refused("without mpirun")
    assert not Path("ran").exists()

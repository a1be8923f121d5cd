import re
import shlex
from pathlib import Path

from command import BIN, MPIRUN, run
from conftest import HERE, PYTHON


def test_commits_outlive_a_killed_rank_and_a_change_of_hosts(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hosts").write_text("localhost:2\n")
    package = {"PYTHONPATH": str(HERE.parents[1] / "python"), "RINGFUSE_PREFIX": str(BIN.parent)}
    flags = ["run", "--launcher", MPIRUN, "--heartbeat-timeout", "600"]
    elastic = ["-np", "2", "--min-np", "1", "--host-discovery-script", "cat hosts"]
    hides_75 = ["sh", "-c", '"$@"; exit $(($? % 75))', "sh"]
    ended = run([*flags, *elastic, *hides_75, PYTHON, "-B", HERE / "elastic_job.py"], **package).with_status(9)
    assert ended.output.splitlines() == [
        "start 1 on 2 from step 0 after 0 resets",
        "start 2 on 2 from step 4 after 1 resets",
        "start 3 on 1 from step 9 after 2 resets",
        "as in one process",
    ]

    # The commits stay after a failure, and go once the training function has returned and the job is done.
    advice = shlex.split(re.search("add: (--commit-dir .*)", ended.errors)[1])
    assert len(list(Path(advice[1]).iterdir())) == 2
    Path(advice[1], "mine").touch()
    run([*flags, "-np", "1", *advice, "true"]).with_status(0)
    assert len(list(Path(advice[1]).iterdir())) == 3
    run([*flags, "-np", "1", *advice, "sh", "-c", 'echo retry 0 >>"$RINGFUSE_JOB_RECORD"']).with_status(0)
    assert [path.name for path in Path(advice[1]).iterdir()] == ["mine"]

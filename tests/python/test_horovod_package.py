"""The opt-in package that makes `import horovod` load ringfuse. These tests start no job, and need no PyTorch."""

import sys
import textwrap
from pathlib import Path

import pytest
from command import BIN, run

SOURCES = Path(__file__).parents[2] / "python"


@pytest.fixture
def bare_python(tmp_path, monkeypatch):
    """Runs a Python without packages, in an empty folder. `sites` are read as site-packages are, in their order."""
    monkeypatch.chdir(tmp_path)

    def start(program, sites=(SOURCES / "ringfuse-horovod",), **variables):
        setup = "import site, sys\n" + "".join(f"site.addsitedir({str(folder)!r})\n" for folder in sites)
        variables = {"PYTHONPATH": str(SOURCES), "RINGFUSE_PREFIX": str(BIN.parent), **variables}
        return run(["-BS", "-Werror", "-c", setup + textwrap.dedent(program)], program=sys.executable, **variables)

    return start


@pytest.fixture
def horovod_site(tmp_path):
    """A site-packages folder with a mock of Horovod."""
    package = tmp_path / "site/horovod"
    package.mkdir(parents=True)
    for module in ("__init__", "torch", "tensorflow"):
        (package / f"{module}.py").write_text("__version__ = 'real'\n")
    return package.parent


def test_the_modules_are_ringfuses_own(bare_python):
    program = """
        import horovod
        assert "ringfuse" not in sys.modules and not hasattr(horovod, "run")
        from horovod.common.exceptions import HorovodInternalError
        from horovod.common import util
        import horovod.common.util, ringfuse.common.util
        assert util is horovod.common.util is ringfuse.common.util and util.__name__ == "ringfuse.common.util"
        assert HorovodInternalError is ringfuse.EngineError
        from horovod.runner.util.threads import in_thread
        in_thread(print, (horovod.__version__,)).join()
        in_thread(int, ("no number",), silent=True).join()
    """
    ended = bare_python(program).with_status(0)
    assert (ended.output, ended.errors) == ("0.28.1\n", "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("import horovod.tensorflow.keras", "no horovod.tensorflow. Use horovod.torch or horovod.keras"),
        ("from horovod import spark", "no horovod.spark."),
        ("from horovod import run", "no horovod.run. Start the script with horovodrun"),
        ("import horovod.runner.gloo_run", "no horovod.runner.gloo_run. Start the script with horovodrun"),
    ],
)
def test_a_module_that_ringfuse_lacks_says_so(bare_python, line, words):
    last = bare_python(line).with_status(1).errors.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError: ringfuse stands in for Horovod here") and words in last


@pytest.mark.parametrize("place", ["before", "after", "editable"])
def test_an_installed_horovod_wins(bare_python, horovod_site, tmp_path, place):
    sites = [SOURCES / "ringfuse-horovod", horovod_site]
    if place == "editable":
        sites[1] = tmp_path
        (tmp_path / "editable.pth").write_text(
            "import sys, types, importlib.machinery as m; sys.meta_path.append(types.SimpleNamespace("
            f"find_spec=lambda name, *_, m=m: m.PathFinder.find_spec(name, [{str(horovod_site)!r}])))\n"
        )
    program = "import horovod.torch, horovod.tensorflow; print(horovod.__version__, horovod.torch.__version__)"
    ended = bare_python(program, sites[::-1] if place == "before" else sites).with_status(0)
    (warning,) = ended.said("warning")
    assert ended.output == "real real\n" and str(horovod_site) in warning and "RINGFUSE_AS_HOROVOD=1" in warning


def test_the_variable_chooses(bare_python, horovod_site):
    program, sites = "import horovod; print(horovod.__version__)", [horovod_site, SOURCES / "ringfuse-horovod"]
    for choice, version in (("0", "real\n"), ("1", "0.28.1\n")):
        ended = bare_python(program, sites, RINGFUSE_AS_HOROVOD=choice).with_status(0)
        assert (ended.output, ended.errors) == (version, "")
    assert "No module named 'horovod'" in bare_python(program, RINGFUSE_AS_HOROVOD="0").with_status(1).errors
    assert "is 'yes'. Set it to 1" in bare_python(program, RINGFUSE_AS_HOROVOD="yes").with_status(1).errors


def test_a_folder_that_an_uninstall_left_behind_does_not_count(bare_python, tmp_path):
    (tmp_path / "horovod/torch/__pycache__").mkdir(parents=True)
    ended = bare_python("import horovod; print(horovod.__version__)").with_status(0)
    assert (ended.output, ended.errors) == ("0.28.1\n", "")


def horovodrun(bare_python, *arguments):
    """As the script that pip makes for either package."""
    program = f"from horovod.runner.launch import run_commandline; sys.argv[1:] = {list(arguments)}; run_commandline()"
    return bare_python(program)


def test_horovodrun_takes_a_job_scripts_flags_and_names_those_without_meaning(bare_python):
    flags = "-np 2 -H localhost:2 --gloo --fusion-threshold-mb 0.5 --cycle-time-ms=3 --no-stall-check"
    show = "echo $HOROVOD_FUSION_THRESHOLD $HOROVOD_STALL_CHECK_DISABLE $OWN $MORE $HOROVOD_ELASTIC $1"
    ended = horovodrun(
        bare_python, *flags.split(), "--mpi-args=-x OWN=7", "MORE=8", "sh", "-c", show, "sh", "--verbose"
    )
    assert [line.split(":")[-1].strip() for line in ended.with_status(0).output.splitlines()] == [
        "524288 1 7 8 --verbose"
    ] * 2
    assert sorted(line.split()[2] for line in ended.said("warning")) == ["--cycle-time-ms", "--gloo"]


@pytest.mark.parametrize(("flags", "status"), [("", 137), ("--min-np 1", 0), ("--min-np 1 --reset-limit 0", 137)])
def test_horovodrun_restarts_only_an_elastic_job(bare_python, flags, status):
    die_once = "test $RINGFUSE_RESTART_COUNT$HOROVOD_ELASTIC = 11 || kill -KILL $$"
    horovodrun(bare_python, "-np", "1", *flags.split(), "sh", "-c", die_once).with_status(status)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [("true", "-np 4"), ("-np 1 --config-file a.yaml true", "as flags"), ("-np 1 --fast true", "--fast")],
)
def test_horovodrun_refuses_with_the_remedy(bare_python, line, remedy):
    horovodrun(bare_python, *line.split()).refused(remedy)

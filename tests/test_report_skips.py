"""Each kind of skip is recorded, and report_skips.py lists and checks the records."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import BIN

HERE = Path(__file__).resolve().parent


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("build", "skips"):
        Path(name).mkdir()
    Path("build/left-out.txt").touch()


def run(*command, skips="skips"):
    """With a umask that would hide the records from other users."""
    variables = {"RINGFUSE_TEST_SKIPS": os.path.abspath(skips), "PYTHONPATH": str(HERE / "support")}
    return subprocess.run(command, env=os.environ | variables, umask=0o077, capture_output=True, text=True)


def run_pytest(text, **options):
    Path("test_it.py").write_text(f"import pytest\n{text}")
    return run(sys.executable, "-B", "-m", "pytest", "-p", "skips", "test_it.py", **options).returncode


def records():
    assert all(path.stat().st_mode & 0o777 == 0o644 for path in Path("skips").iterdir())
    return sorted(" ".join(path.read_text().split()) for path in Path("skips").iterdir())


def report(*skips, expected=None, build="build"):
    for number, skip in enumerate(skips):
        Path("skips", str(number)).write_text(skip)
    flags = ["--expected", expected] if expected else []
    return run(sys.executable, "-IS", HERE / "report_skips.py", build, "skips", *flags)


def test_every_python_test_loads_the_plugin(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("skips")


def test_pytest_records_skips_among_passes():
    tests = """
def test_passes(): pass
def test_in_the_body(): pytest.skip("needs root")
def test_without_a_reason(): pytest.skip()
@pytest.mark.skipif(True, reason="needs a GPU")
def test_marked(): pass
@pytest.mark.xfail(reason="a known bug")
def test_known(): assert False
@pytest.fixture
def bed(): pytest.skip("needs namespaces")
def test_in_a_fixture(bed): pass
"""
    assert run_pytest(tests) == 0
    assert records() == [
        "test_it.py::test_in_a_fixture: needs namespaces",
        "test_it.py::test_in_the_body: needs root",
        "test_it.py::test_known: expected to fail: a known bug",
        "test_it.py::test_marked: needs a GPU",
        "test_it.py::test_without_a_reason: no reason given",
    ]


@pytest.mark.parametrize(
    ("tests", "name"),
    [
        ("def test_a(): pytest.skip('why')", "test_it.py::test_a"),
        ("pytest.importorskip('absent_module', reason='why')", "test_it.py"),
        ("def test_a(): pass\ndef test_b(): pytest.exit('why', 77)", "test_it.py"),
    ],
    ids=["all-tests", "module", "exit"],
)
def test_a_skipped_file_is_recorded_and_has_the_status_of_a_skip(tests, name):
    assert run_pytest(tests) == 77
    assert records() == [f"{name}: why"]


def test_a_failure_is_no_skip():
    assert run_pytest("def test_a(): pytest.exit('broken', 1)") == 1
    assert records() == []
    assert run_pytest("def test_a(): pytest.skip('why')\ndef test_b(): assert False") == 1


def test_googletest_records_skips():
    assert run(BIN / "skip_examples").returncode == 0
    assert records() == ["Example.GivesNoReason: no reason given", "Fixture.SkipsOneCase/1: needs a GPU"]


def test_a_skip_that_cannot_be_recorded_fails():
    Path("file").touch()
    assert run_pytest("def test_a(): pytest.skip('why')", skips="file") not in (0, 77)
    ended = run(BIN / "skip_examples", skips="file")
    assert ended.returncode != 0 and "[  SKIPPED ]" not in ended.stdout  # ctest looks for those words.


def test_the_report_says_that_nothing_was_skipped():
    ended = report(expected=HERE / "expected-skips.txt")
    assert (ended.returncode, ended.stdout) == (0, "No test was skipped.\n")


def test_the_report_lists_each_skip_once_under_its_reason():
    Path("build/left-out.txt").write_text("Ledger: too slow\n")
    many = [f"Ops.Case{number}/avx512: no AVX-512" for number in range(4)]
    ended = report(*many, "Kernels.A: no AVX-512", *["a.py::test_b[c: d]: testbed: needs\nroot\n"] * 2)
    assert ended.returncode == 0
    assert [line.strip() for line in ended.stdout.splitlines()[1:]] == [
        *("no AVX-512", "Kernels.A", "Ops (4 tests)"),
        *("too slow", "Ledger"),
        *("testbed: needs root", "a.py::test_b[c: d]"),
    ]


@pytest.mark.parametrize(
    ("skip", "status"),
    [
        ("a.py::test_b[1]: needs root", 0),
        ("a.py::test_b[1]: needs root and more", 1),
        ("a.py::test_b1: needs root", 1),
        ("Here.A: why", 0),
        ("Elsewhere.A: why", 1),
    ],
)
def test_only_the_patterns_for_this_build_allow_a_skip(skip, status):
    patterns = "# Why.\n*::test_b[1]: needs root\n\n[build-asan]\nElsewhere.*\n[build-tsan build]\nHere.*\n"
    Path("expected").write_text(patterns)
    ended = report(skip, expected="expected")
    assert ended.returncode == status
    assert (skip in ended.stdout) == (status == 1)


def test_ci_allows_a_processor_without_avx512_but_not_one_without_avx2():
    expected = HERE / "expected-skips.txt"
    assert report("Ops.Linear/avx512_fp16: the processor lacks avx512", expected=expected).returncode == 0
    assert report("Ops.Linear/avx2_fp16: the processor lacks avx2", expected=expected).returncode == 1


def test_missing_records_are_an_error():
    assert "absent/left-out.txt" in report(build="absent").stderr
    Path("skips").rmdir()
    assert report().returncode == 2

"""A pytest plugin that records each skip for tests/report_skips.py. support/main.cpp does the same for GoogleTest."""

import os
import tempfile
from pathlib import Path

import pytest

SKIPPED = 77  # The exit status that ctest reports as a skip.


def record_skip(name, reason):
    """Each record is a file of its own, so that parallel tests need no lock."""
    folder = os.environ.get("RINGFUSE_TEST_SKIPS")
    if not folder:
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    descriptor, _ = tempfile.mkstemp(prefix="skip-", dir=folder)
    os.fchmod(descriptor, 0o644)  # Another user may write the report.
    with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
        file.write(f"{name}: {reason or 'no reason given'}\n")


class SkipRecorder:
    def __init__(self, config):
        self.config = config
        self.has_skipped = self.has_passed = False

    def record_if_skipped(self, report):
        if not report.skipped:
            return
        self.has_skipped = True
        if hasattr(report, "wasxfail"):
            record_skip(report.nodeid, f"expected to fail: {report.wasxfail}")
        else:
            _file, _line, reason = report.longrepr
            record_skip(report.nodeid, reason.removeprefix("Skipped").removeprefix(": "))

    def pytest_collectreport(self, report):
        self.record_if_skipped(report)

    def pytest_runtest_logreport(self, report):
        self.record_if_skipped(report)
        self.has_passed |= report.when == "call" and report.passed

    def pytest_keyboard_interrupt(self, excinfo):
        """pytest calls this for pytest.exit too, which leaves the remaining tests unreported."""
        if isinstance(excinfo.value, pytest.exit.Exception) and excinfo.value.returncode == SKIPPED:
            for argument in self.config.args:
                record_skip(
                    os.path.relpath(self.config.invocation_params.dir / argument, self.config.rootpath),
                    excinfo.value.msg,
                )

    def pytest_sessionfinish(self, session, exitstatus):
        """A file whose tests were all skipped must not count as passed."""
        has_failed = exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if self.has_skipped and not self.has_passed and not has_failed:
            session.exitstatus = SKIPPED


def pytest_configure(config):
    config.pluginmanager.register(SkipRecorder(config))

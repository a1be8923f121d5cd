"""The build backend: scikit-build-core's, but a wheel that lacks CUDA or NCCL says so.

pip hides the output of a build that succeeds. So the warning goes to the terminal itself, and the wheel's version gets
a label, as PyTorch's has "+cpu". pip prints that in its last line, which also reaches logs and those who install a
finished wheel.
"""

from __future__ import annotations

import base64
import contextlib
import copy
import hashlib
import os
import sys
import textwrap
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from scikit_build_core import build as scikit_build  # type: ignore[import-not-found]

Settings = dict[str, "list[str] | str"]

# By module: what a build without it cannot do.
CONSEQUENCES = {
    "cuda": "it works on CPU tensors, and raises an error on CUDA tensors",
    "nccl": "CUDA tensors go through host memory, which is slower",
}

build_sdist = scikit_build.build_sdist
get_requires_for_build_editable = scikit_build.get_requires_for_build_editable
get_requires_for_build_sdist = scikit_build.get_requires_for_build_sdist
get_requires_for_build_wheel = scikit_build.get_requires_for_build_wheel
prepare_metadata_for_build_editable = scikit_build.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = scikit_build.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    name = scikit_build.build_wheel(wheel_directory, config_settings, metadata_directory)
    return _report_missing_module(Path(wheel_directory, name)).name


def build_editable(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    name = scikit_build.build_editable(wheel_directory, config_settings, metadata_directory)
    return _report_missing_module(Path(wheel_directory, name)).name


def _report_missing_module(wheel: Path) -> Path:
    """CMake leaves a note with the cause and the remedy in the place of a module that it does not build."""
    with ZipFile(wheel) as files:
        notes = {Path(name).stem: files.read(name) for name in files.namelist() if name.endswith(".missing")}
    for module, consequence in CONSEQUENCES.items():
        if note := notes.get(f"ringfuse-{module}"):
            reason = note.decode(errors="replace").strip()
            _warn(f"ringfuse was built WITHOUT {module.upper()} support: {reason}.", f"Until then {consequence}.")
            return _add_label(wheel, f"no{module}")
    return wheel


def _warn(*paragraphs: str) -> None:
    lines = [line for each in paragraphs for line in textwrap.wrap(each, 76, break_on_hyphens=False)]
    text = "\n".join(["", "*" * 80, "*** WARNING", *(f"*** {line}" for line in lines), "*" * 80, ""])
    print(text, file=sys.stderr)
    # A job in the background could be stopped for writing to the terminal.
    with contextlib.suppress(OSError), open("/dev/tty", "w") as terminal:
        if not sys.stderr.isatty() and os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
            terminal.write(text)


def _add_label(wheel: Path, label: str) -> Path:
    """Replaces the wheel by one whose version ends in +LABEL."""
    project, version, tags = wheel.name.split("-", 2)
    labelled = wheel.with_name(f"{project}-{version}+{label}-{tags}")
    old_info, new_info = f"{project}-{version}.dist-info/", f"{project}-{version}+{label}.dist-info/"
    record = ""
    with ZipFile(wheel) as old, ZipFile(labelled, "w", ZIP_DEFLATED) as new:
        # RECORD lists the hashes of all other files, so it comes last.
        for entry in sorted(old.infolist(), key=lambda each: each.filename == f"{old_info}RECORD"):
            contents = old.read(entry)
            renamed = copy.copy(entry)
            renamed.filename = entry.filename.replace(old_info, new_info)
            if renamed.filename == f"{new_info}METADATA":
                contents = contents.replace(f"\nVersion: {version}".encode(), f"\nVersion: {version}+{label}".encode())
            elif renamed.filename == f"{new_info}RECORD":
                contents = f"{record}{renamed.filename},,\n".encode()
            new.writestr(renamed, contents)
            digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
            record += f"{renamed.filename},sha256={digest},{len(contents)}\n"
    wheel.unlink()
    return labelled

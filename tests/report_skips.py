#!/usr/bin/env python3
"""Lists the tests that were skipped or left out of the build, and why. tests/run.sh calls it after ctest.

Exit status: 1 if --expected does not list one of them, 2 for bad usage.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

MAX_NAMES_PER_SUITE = 3


def read_text(path):
    return path.read_text(encoding="utf-8", errors="replace")


def read_skips(build, folder):
    """Returns lines of the form "NAME: reason". Every rank of a job may have recorded the same one."""
    records = [*read_text(build / "left-out.txt").splitlines(), *map(read_text, folder.iterdir())]
    return sorted({" ".join(record.split()) for record in records} - {""})


def read_patterns(path, build):
    """Returns the patterns that apply to this build. expected-skips.txt describes the format."""
    patterns, applies = [], True
    for line in map(str.strip, read_text(path).splitlines()):
        if line.startswith("[") and line.endswith("]"):
            applies = build.resolve().name in line[1:-1].split()
        elif applies and line and not line.startswith("#"):
            patterns.append(re.compile(".*".join(map(re.escape, line.split("*")))))
    return patterns


def suite_of(name):
    """A pytest file, or a GoogleTest suite."""
    return name.partition("::" if ".py" in name else ".")[0]


def format_by_reason(skips):
    """Yields each reason with its tests below it. Many tests of one suite are counted rather than named."""
    names_by_reason = defaultdict(list)
    for skip in skips:
        name, reason = re.fullmatch(r"((?:\[.*?\]|.)*?)(?:: (.*))?", skip).groups("")  # A test's [id] may hold ": ".
        names_by_reason[reason].append(name)
    for reason, names in names_by_reason.items():
        yield f"  {reason}"
        for suite, count in Counter(map(suite_of, names)).items():
            if count > MAX_NAMES_PER_SUITE:
                yield f"      {suite} ({count} tests)"
            else:
                yield from (f"      {name}" for name in names if suite_of(name) == suite)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD_DIR", help="the build folder, which holds left-out.txt")
    parser.add_argument("skips", type=Path, metavar="SKIPS_DIR", help="the folder that RINGFUSE_TEST_SKIPS named")
    parser.add_argument("--expected", type=Path, metavar="FILE", help="the patterns of the skips that are allowed")
    args = parser.parse_args()
    try:
        skips = read_skips(args.build, args.skips)
        patterns = read_patterns(args.expected, args.build) if args.expected else None
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")

    print("Skipped tests, by reason:" if skips else "No test was skipped.", *format_by_reason(skips), sep="\n")
    if patterns is None:
        return 0
    unexpected = [skip for skip in skips if not any(pattern.fullmatch(skip) for pattern in patterns)]
    if unexpected:
        print(f"\nUnexpected skips. Provide what they need, or list them in {args.expected}:", *unexpected, sep="\n  ")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())

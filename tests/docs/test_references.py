"""The links in the documents lead somewhere, and the flags in their commands exist."""

import re
from functools import cache
from pathlib import Path

import pytest
from command import run

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
# A command ends with its line or its code span, at a shell operator, or at a comment.
COMMAND = re.compile(
    r"\bringfuse +(train|eval|predict|generate|tokenize|doctor|run|scale|report|bench \w+)\b([^\n`|;&#)]*)"
)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@cache
def flags_of(command):
    """Those that start a line of the help, since its text mentions the flags of other commands too."""
    text = run(f"{command} --help").with_status(0).output
    return {"--help", *re.findall(rf"^  ({FLAG.pattern})", text, re.MULTILINE)}


@each_page
def test_relative_links_resolve(page):
    without_code = re.sub(r"`[^`\n]*`|^    .*", "", prose_of(page), flags=re.MULTILINE)
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", without_code)
    assert [link for link in links if not resolves(link, page)] == []


@each_page
def test_commands_use_only_flags_from_their_help(page):
    unknown = [
        f"ringfuse {command} {flag}"
        for command, arguments in COMMAND.findall(page.read_text().replace("\\\n", " "))
        for flag in FLAG.findall(re.sub(r"'[^']*'| -- .*", "", arguments))  # Those are for another program.
        if flag not in flags_of(command)
    ]
    assert unknown == []

"""What the tests of `scale` and `report` share: a tiny study, a stored one, and readers for their files."""

import csv
import shlex
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from command import MPIRUN

STORED = Path(__file__).parent / "study/version-1"  # Written by that format's release, and never regenerated.
TINY = "scale --model lstm --width 8 --seq-len 8 --device cpu --batch-size 4 --steps 3 --drop-steps 1 --seconds 0"
STUDY = f"{TINY} --launcher {shlex.quote(MPIRUN)} --repeats 1 --out study"
AWKWARD = """=a b'c"d <script>&amp; $(touch hit) `touch hit`;,é"""
ALLOWED_TAGS = set(
    "html head meta title style body header h1 h2 p b div table thead tr th td svg rect text path polyline".split()
)


class Page(HTMLParser):
    """Reads a report as a browser would, and checks that it has no scripts or links."""

    def __init__(self, folder):
        super().__init__()
        self.text = ""
        html = Path(folder, "report.html").read_text()
        self.feed(html)
        self.plots = {path.stem: ElementTree.parse(path) for path in Path(folder, "plots").glob("*.svg")}
        for path in Path(folder, "plots").glob("*.svg"):
            assert path.read_text() in html
            assert "nan" not in path.read_text() and "inf" not in path.read_text()

    def handle_starttag(self, tag, attributes):
        assert tag in ALLOWED_TAGS
        assert not {"src", "href", "xlink:href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def csv_rows(folder, name="results.csv"):
    with open(Path(folder, name), newline="") as file:
        return list(csv.DictReader(file))


def runs_in(output):
    return [line.split(",")[0] for line in output.splitlines() if ": run " in line]


def contents_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}

"""Reads reports as a browser and a spreadsheet would."""

import csv
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

AWKWARD = """=a b'c"d <script>&amp; $(touch hit) `touch hit`;,é"""
HARMLESS = set(
    "html head meta title style body header h1 h2 p b div table tr th td svg rect text path polyline".split()
)


class Page(HTMLParser):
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
        assert tag in HARMLESS
        assert not {"src", "href", "xlink:href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def csv_rows(folder):
    with open(Path(folder, "results.csv"), newline="") as file:
        return list(csv.DictReader(file))

import base64
import csv
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import jttm
from jttm.analysis.filtering import filter_warnings
from jttm.analysis.report.formats import Table, as_csv, as_latex, as_markdown
from jttm.analysis.selection import Selection
from jttm.study.tracking.sqlite import sqlite_url
from tests.conftest import ODD_LABELS
from tests.support.commands import ROOT
from tests.support.data import toy_study
from tests.support.studies import prepare_folder, work_through


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def figures(self):
        return [ElementTree.fromstring(base64.b64decode(address.partition(",")[2])) for address in self.addresses]


def test_the_page_is_self_contained_with_the_verdict_first_and_labels_as_text(finished):
    html = (finished.folder / "report.html").read_text()
    page = Page(html)
    assert re.findall("<h2>(.*)</h2>", html) == [
        "Verdict",
        "Groups",
        "Winners",
        "Search",
        "Outliers of jtt-m",
        "Labels to check",
        "Provenance",
    ]
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    assert "script" not in page.tags and str(finished.folder.parent) not in html
    assert all(f"{label}/negation" in page.texts for label in ODD_LABELS)
    assert jttm.check(finished.file)["splits"]["test"]["fingerprint"] in page.texts
    drawn = [text for figure in page.figures() for text in figure.itertext()]
    assert {*ODD_LABELS, "guessing", "threshold", "front", "upweight"} <= set(drawn)


def test_the_tables_hold_the_reports_numbers_and_labels_stay_text(finished):
    report, tables = jttm.report(finished.folder), finished.folder / "tables"

    def sheet(name):
        with (tables / f"{name}.csv").open(encoding="utf-8-sig", newline="") as text:
            return list(csv.reader(text))

    worst = report["scores"]["jtt-m"]["worst_group"]
    assert sheet("scores")[1][3] == f"{100 * worst['mean']:.1f} ± {100 * worst['deviation']:.1f}"
    assert sheet("scores")[3][0] == f"'{ODD_LABELS[0]}/no negation"
    assert r"=1+1 \textless{}script\textgreater{}50\%\_\&/negation" in (tables / "scores.tex").read_text()

    winner = next(
        t for t in report["trials"] if (t["method"], t["number"]) == ("jtt-m", report["methods"]["jtt-m"]["trial"])
    )
    for kind in ("class", "group"):
        rows = [row for row in sheet("outliers-jtt-m") if row[0] == kind]
        assert [sum(int(row[column]) for row in rows) for column in (2, 3)] == [winner["errors"], winner["outliers"]]
    method = report["methods"]["erm"]
    tested = sum(run["worst_group"] for run in method["test"]) / len(method["test"])
    assert float(sheet("drop")[1][6]) == pytest.approx(100 * (tested - method["validation"]["worst_group"]), abs=0.051)


@given(st.text("a <>&|*_`\\[]()!#$%^~{}=+-@\"',1", min_size=1).map(str.strip).filter(bool))
def test_any_text_stays_text_in_every_format(text):
    table = Table("title", ["name", "x"], [[text, "1"]])
    assert Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(as_markdown(table))).texts[3:] == [
        text,
        "1",
    ]
    cell = list(csv.reader(as_csv(table).splitlines()))[1][0]
    assert cell in (text, f"'{text}") and (cell[0] not in "=+-@" or set(cell[1:]) <= {"1"})
    line = as_latex(table).splitlines()[5].removesuffix(r" & 1 \\")
    assert not set(re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", line)) & set("\\&%$#_{}^~<>|[")


def test_a_winner_near_guessing_is_pointed_out(tmp_path, tiny_bert):
    study = toy_study(
        tmp_path, tiny_bert, methods=["erm", "jtt"], training={"learning_rate": 1e-9}, search={"trials": 4}
    )
    store, _ = prepare_folder(study, tmp_path / "out")
    assert jttm.report(store.folder)["methods"]["erm"]["validation"] is None
    assert "0 of 5 trials have ended" in (store.folder / "report.html").read_text()
    work_through(store)
    report = jttm.report(store.folder)
    assert report["guessing"] == 0.5
    assert any(
        "is near guessing (50.0%)" in warning and "max_average_drop" in warning for warning in report["warnings"]
    )
    drawn = [
        text for figure in Page((store.folder / "report.html").read_text()).figures() for text in figure.itertext()
    ]
    assert "importance (%)" in drawn


@pytest.mark.parametrize(("dropped", "is_warned"), [(12, True), (2, False)])
def test_a_filter_that_falls_on_the_worst_group_is_pointed_out(dropped, is_warned):
    winner = {
        "method": "jtt-m",
        "params": {"mahalanobis_threshold": 0.8},
        "validation": {"groups": {"rare": {"correct": 1, "total": 9}, "common": {"correct": 8, "total": 9}}},
        "errors": {"total": 120, "groups": {"rare": 20, "common": 100}},
        "outliers": {"total": 10 + dropped, "groups": {"rare": dropped, "common": 10}},
    }
    expected = "jtt-m's filter falls on the worst group: it leaves out 60% of the errors in rare, and 10% of the others"
    assert filter_warnings(Selection([], None, {"jtt-m": winner}, {}, False)) == [expected] * is_warned


def test_the_examples_run(finished, tmp_path):
    def run(example, argument):
        return subprocess.check_output([sys.executable, ROOT / "examples" / example, argument], text=True, cwd=tmp_path)

    scores, group = jttm.report(finished.folder)["scores"], f"{ODD_LABELS[0]}/negation"
    gain = scores["jtt-m"][group]["mean"] - scores["erm"][group]["mean"]
    assert f"{group}: {100 * round(gain, 12):+.1f} points" in run("from_study_folder.py", finished.folder)
    worst = scores["jtt-m"]["worst_group"]
    expected = f"jtt-m: worst group {100 * worst['mean']:.1f} ± {100 * worst['deviation']:.1f}"
    assert expected in run("from_mlflow.py", sqlite_url(finished.folder / "mlflow.db"))

import csv
import re
import subprocess
import sys

import pytest

import jttm
from jttm.study.tracking.sqlite import sqlite_url
from tests.support.commands import ROOT
from tests.support.data import ODD_LABELS
from tests.support.pages import Page


def test_the_page_is_self_contained_with_the_recommendation_first_and_labels_as_text(finished):
    html = (finished.folder / "report.html").read_text()
    page = Page(html)
    assert re.findall("<h2>(.*)</h2>", html) == [
        "Recommendation",
        "What the model relies on",
        "Methods",
        "Verdict",
        "Groups",
        "Other metrics",
        "Best trials",
        "Search",
        "Outliers of jtt-m",
        "Labels to check",
        "Compute, data and settings",
    ]
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    assert "script" not in page.tags and str(finished.folder.parent) not in html
    assert all(f"{label}/negation" in page.texts for label in ODD_LABELS)
    assert jttm.check(finished.file)["splits"]["test"]["fingerprint"] in page.texts
    drawn = [text for figure in page.figures() for text in figure.itertext()]
    assert {*ODD_LABELS, "random guessing", "threshold", "Pareto front", "upweight"} <= set(drawn)


def test_the_tables_hold_the_reports_numbers_and_labels_stay_text(finished):
    report = jttm.report(finished.folder)
    tables = finished.folder / "tables"

    def sheet(name):
        with (tables / f"{name}.csv").open(encoding="utf-8-sig", newline="") as text:
            return list(csv.reader(text))

    worst = report["scores"]["jtt-m"]["worst_group"]
    assert sheet("scores")[1][3] == f"{100 * worst['mean']:.1f} ± {100 * worst['deviation']:.1f}"
    assert sheet("scores")[3][0] == f"'{ODD_LABELS[0]}/no negation"
    assert r"=1+1 \textless{}script\textgreater{}50\%\_\&/negation" in (tables / "scores.tex").read_text()

    best = next(
        t for t in report["trials"] if (t["method"], t["number"]) == ("jtt-m", report["methods"]["jtt-m"]["trial"])
    )
    for kind in ("class", "group"):
        rows = [row for row in sheet("outliers-jtt-m") if row[0] == kind]
        assert [sum(int(row[column]) for row in rows) for column in (2, 3)] == [best["errors"], best["outliers"]]
    method = report["methods"]["erm"]
    tested = sum(run["worst_group"] for run in method["test"]) / len(method["test"])
    assert float(sheet("drop")[1][6]) == pytest.approx(100 * (tested - method["validation"]["worst_group"]), abs=0.051)


def test_the_examples_run(finished, tmp_path):
    def run(example, argument):
        return subprocess.check_output([sys.executable, ROOT / "examples" / example, argument], text=True, cwd=tmp_path)

    scores = jttm.report(finished.folder)["scores"]
    group = f"{ODD_LABELS[0]}/negation"
    gain = scores["jtt-m"][group]["mean"] - scores["erm"][group]["mean"]
    assert f"{group}: {100 * round(gain, 12):+.1f} points" in run("from_study_folder.py", finished.folder)
    worst = scores["jtt-m"]["worst_group"]
    expected = f"jtt-m: worst group {100 * worst['mean']:.1f} ± {100 * worst['deviation']:.1f}"
    assert expected in run("from_mlflow.py", sqlite_url(finished.folder / "mlflow.db"))

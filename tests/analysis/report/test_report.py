import base64
import csv
import re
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

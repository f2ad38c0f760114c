import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import jttm
from jttm.analysis.filtering import filter_warnings
from jttm.analysis.report.checked import estimate_sentences
from jttm.analysis.report.formats import Table, as_csv, as_latex, as_markdown
from jttm.analysis.report.terminal import result_text
from jttm.analysis.report.wording import NO_DESCRIPTION
from jttm.analysis.selection import Selection
from jttm.study.commands.estimate.workload import stage2_runs
from jttm.trainables.methods.builtin import METHODS
from tests.support.data import toy_study
from tests.support.pages import Page
from tests.support.studies import prepare_folder, work_through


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


def test_a_best_trial_near_guessing_is_pointed_out(tmp_path, tiny_bert):
    study = toy_study(
        tmp_path, tiny_bert, methods=["erm", "jtt"], training={"learning_rate": 1e-9}, search={"trials": 4}
    )
    store, _ = prepare_folder(study, tmp_path / "out")
    assert jttm.report(store.folder)["methods"]["erm"]["validation"] is None
    assert "0 of 5 trials ended" in (store.folder / "report.html").read_text()
    work_through(store)
    report = jttm.report(store.folder)
    assert report["guessing"] == 0.5
    assert any("is near random guessing (50.0%)" in warning for warning in report["warnings"])
    drawn = [
        text for figure in Page((store.folder / "report.html").read_text()).figures() for text in figure.itertext()
    ]
    assert "importance (%)" in drawn


@pytest.mark.parametrize(("dropped", "is_warned"), [(12, True), (2, False)])
def test_outliers_that_are_concentrated_in_the_worst_group_are_pointed_out(dropped, is_warned):
    best = {
        "method": "jtt-m",
        "params": {"mahalanobis_threshold": 0.8},
        "validation": {"groups": {"rare": {"correct": 1, "total": 9}, "common": {"correct": 8, "total": 9}}},
        "errors": {"total": 120, "groups": {"rare": 20, "common": 100}},
        "outliers": {"total": 10 + dropped, "groups": {"rare": dropped, "common": 10}},
    }
    expected = (
        "jtt-m treats 60% of the stage-1 errors in the worst group, rare, as outliers, and 10% of the other errors; "
        "outliers are not upweighted, so that group may gain less than with jtt"
    )
    assert list(filter_warnings(Selection([], None, {"jtt-m": best}, {}, 1, [], {}, None))) == [expected] * is_warned


CUSTOM_METHODS = """
import jttm


class Described(jttm.Method):
    "Plain <script>alert(1)</script> *training* \\x1b[31m."

    name = "described"
    parameters = {"upweight": jttm.Choice(["low", "high"], default="low")}  # jtt has a number of this name


class Undescribed(jttm.Method):
    name = "undescribed"
"""


@pytest.fixture(scope="module")
def mixed_study(tmp_path_factory, tiny_bert):
    """A study of two built-in methods and two custom methods."""
    root = tmp_path_factory.mktemp("mixed")
    (root / "report_methods.py").write_text(CUSTOM_METHODS)
    methods = ["jtt", "group-refit", "report_methods:Described", "report_methods:Undescribed"]
    study = toy_study(root, tiny_bert, methods=methods, search={"trials": 1})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        store, _ = prepare_folder(study, root / "out")
        work_through(store)
    return store, jttm.report(store.folder)


def test_each_method_is_described_and_the_description_stays_text(mixed_study, tmp_path):
    store, report = mixed_study
    custom = "Plain <script>alert(1)</script> *training* \x1b[31m."
    descriptions = {name: METHODS[name].__doc__.splitlines()[0] for name in ("jtt", "group-refit")}
    descriptions |= {"described": custom, "undescribed": NO_DESCRIPTION}

    escaped = {name: text.replace("\x1b", r"\x1b") for name, text in descriptions.items()}
    assert "\n".join(f"{name}: {text}" for name, text in escaped.items()) in result_text("report", report).split("\n\n")

    page = Page((store.folder / "report.html").read_text())
    assert "script" not in page.tags
    for name, description in descriptions.items():
        assert page.texts[page.texts.index(name) + 1] == description
        assert page.texts.index(name) < page.texts.index("Verdict")

    jttm.export(store.folder, tmp_path / "model", method="described")
    card = Page(MarkdownIt("commonmark").render((tmp_path / "model" / "README.md").read_text()))
    assert f"Method described: {escaped['described']}" in card.texts


def test_a_custom_method_may_reuse_a_built_in_parameter_name_for_other_values(mixed_study):
    store, _ = mixed_study
    page = Page((store.folder / "report.html").read_text())
    drawn = [text for figure in page.figures() for text in figure.itertext()]
    assert drawn.count("upweight") == 2 and {"low", "high"} <= set(drawn)
    estimates = [stage2_runs(store.manifest(), name, 0.5, "search") for name in ("described", "undescribed")]
    assert estimates[0] == estimates[1]


def test_a_table_that_no_longer_has_rows_loses_its_files(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": "erm"})
    (store.folder / "tables").mkdir()
    for name in ("scores.csv", "mine.csv"):
        (store.folder / "tables" / name).write_text("earlier")
    jttm.report(store.folder)
    assert not (store.folder / "tables" / "scores.csv").exists() and (store.folder / "tables" / "mine.csv").exists()


def test_a_study_of_one_trial_says_so_in_the_singular(toy, tmp_path):
    store, _ = prepare_folder(toy, tmp_path / "out", {"methods": "erm"})
    jttm.report(store.folder)
    assert "0 of 1 trial ended" in (store.folder / "report.html").read_text()
    assert (store.folder / "tables" / "compute.csv").read_text("utf-8-sig").startswith("work,device,runs,time")


@pytest.mark.parametrize(("count", "shown", "s"), [(1, "1", ""), (2, "2", "s"), (1200, "1,200", "s")])
def test_nouns_agree_with_their_counts_in_audits_and_estimates(count, shown, s):
    audit = {"seed": 0, "epoch": 2, "threshold": 0.9, "threshold_scale": "quantile", "errors": [], "review": None}
    text = result_text("audit", audit | dict.fromkeys(("rows", "outliers", "sampled"), count))
    assert f"of {shown} training row{s} wrong, including {shown} outlier{s} (" in text
    assert f"The sheet has {shown} row{s}." in text

    estimate = {"seconds": [60, 60], "slot_seconds": [60, 60], "slots": 1, "device": "cpu"}
    sentence = next(estimate_sentences(estimate | {"trainings": count, "rows_a_second": count + 0.2}))
    assert f"for {shown} run{s}, " in sentence and f"{shown} row{s} a second" in sentence

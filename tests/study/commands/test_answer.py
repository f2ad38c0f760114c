"""What a user does with a finished study: the trade-off, extra tests, the registry and corrected labels."""

import sys

import pandas as pd
import pytest

import jttm
from jttm.analysis.selection import Selection
from jttm.analysis.trade_off import Point
from jttm.study.results.extra_tests import score_extra_tests
from jttm.study.tracking.mlflow_logger import MlflowLogger
from jttm.study.tracking.sqlite import sqlite_url
from tests.support.data import generated_rows, toy_study, write_jsonl
from tests.support.pages import Page
from tests.support.studies import prepare_folder, summary, work_through

pytestmark = pytest.mark.xdist_group("answer")
TEST_ROWS = generated_rows(60, 60)


@pytest.fixture(scope="module")
def store(tiny_bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("answer")
    study = toy_study(
        root / "data", tiny_bert, methods=["erm", "group-refit"], confirm={"seeds": 1}, search={"trials": 1}
    )
    renamed = [row | {"label": {"good": "yes", "bad": "no"}[row["label"]]} for row in TEST_ROWS]
    labels = {"good": "yes", "bad": "no"}
    study["data"]["extra_tests"] = {
        "renamed": {"file": str(write_jsonl(root / "extra.jsonl", renamed)), "labels": labels}
    }
    store, _ = prepare_folder(study, root / "out")
    work_through(store)
    return store


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_a_point_of_the_trade_off_predicts_as_its_scores_say(store, tmp_path, monkeypatch, share):
    run = Selection.read(store).exportable()["group-refit"]
    monkeypatch.setattr("jttm.study.results.export.best_point", lambda *_: Point(run, share, None))
    exported = jttm.export(store.folder, tmp_path / "model", max_average_drop=0.5)
    assert jttm.evaluate(tmp_path / "model", TEST_ROWS)["groups"] == exported["test"]["groups"]
    assert exported["test"]["groups"] != run.trial["test"]["groups"]
    assert exported["against_erm"]["average"]["accuracy"] == pytest.approx(exported["test"]["average"])
    [point] = [point for point in summary(store)["trade_off"]["group-refit"] if point["share"] == share]
    assert point["average"] == exported["validation"]["average"]


@pytest.mark.parametrize("drop", [0, 0.5])
def test_export_takes_the_best_worst_group_within_the_drop(store, tmp_path, drop):
    erm = Selection.read(store).exportable()["erm"].validation
    points = [erm, *summary(store)["trade_off"]["group-refit"]]
    best = max(point["worst_group"] for point in points if point["average"] >= erm["average"] - drop)
    assert jttm.export(store.folder, tmp_path / "model", max_average_drop=drop)["validation"]["worst_group"] == best
    with pytest.raises(jttm.InputError, match="for 2 points"):
        jttm.export(store.folder, tmp_path / "other", max_average_drop=2)


def test_an_extra_test_with_other_label_names_scores_as_the_test_split(store, toy):
    score_extra_tests(store)
    report = jttm.report(store.folder)
    for method, result in report["extra_tests"]["renamed"]["methods"].items():
        assert result["worst_group"] == report["methods"][method]["test"][0]["worst_group"]
    text = Page((store.folder / "report.html").read_text()).texts
    assert all(title in text for title in ("Extra tests", "Trade-off", "Other metrics"))
    file = store.manifest().spec.data.extra_tests["renamed"].file
    with pytest.raises(jttm.InputError, match=r"Map them in data\.extra_tests\.x\.labels"):
        jttm.check(toy, overrides={"data.extra_tests.x": file})


def test_the_registered_model_predicts_as_jttm_does(store, tmp_path, monkeypatch):
    import mlflow

    MlflowLogger(store, None).reconcile([])
    uri = jttm.export(store.folder, tmp_path / "model", register="it's mine")["registered"]["uri"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_url(store.folder / "mlflow.db"))
    frame = pd.DataFrame(TEST_ROWS, range(100, 160)).assign(claim=lambda rows: rows["claim"] + " very long" * 50)
    theirs = mlflow.pyfunc.load_model(uri).predict(frame[["claim", "evidence"]])
    ours = jttm.predict(tmp_path / "model", frame, probabilities=True, as_dataframe=True, progress=False)
    pd.testing.assert_frame_equal(theirs, ours[theirs.columns], check_dtype=False, atol=1e-5)


def test_a_result_shows_as_escaped_html_in_a_notebook(toy, monkeypatch):
    overrides = {"data.label_map": {"good": "<b>good"}}
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert type(jttm.check(toy, overrides=overrides)) is dict
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    html = jttm.check(toy, overrides=overrides)._repr_html_()
    assert "<table" in html and "&lt;b&gt;good" in html and "<b>" not in html


def test_corrections_keep_the_drawn_splits_and_compare_pairs_the_studies(toy, tmp_path):
    toy["data"] = {"train": toy["data"]["train"], "text": toy["data"]["text"]}
    overrides = {"methods": ["erm", "jtt"], "search.trials": 1, "confirm.seeds": 2, "training.epochs": 1}
    before, _ = prepare_folder(toy, tmp_path / "before", overrides)
    work_through(before)
    sheet = tmp_path / "sheet.csv"
    jttm.audit(before.folder, sheet)
    rows = pd.read_csv(sheet)
    assert rows["score"].is_monotonic_increasing
    rows.loc[0, "label"], rows.loc[1, "label"] = rows.loc[0, "predicted"].upper(), None
    rows.to_csv(sheet, sep=";", index=False)
    after, _ = prepare_folder(toy, tmp_path / "after", overrides | {"data.corrections": sheet, "methods": "erm"})
    old, new = (
        dict(zip(each.split("train").rows, each.split("train").labels, strict=True)) for each in (before, after)
    )
    del old[rows.loc[1, "row"]]
    assert new == old | {rows.loc[0, "row"]: 1 - old[rows.loc[0, "row"]]}
    work_through(after)
    assert {(each["a"], each["b"]) for each in jttm.compare(before.folder, after.folder)["comparisons"]} == {
        ("after:erm", "before:erm")
    }

    rows.loc[0, "claim"] = "another text"
    rows.to_csv(sheet, index=False)
    with pytest.raises(jttm.InputError, match="the data has changed since the audit"):
        jttm.check(toy, overrides={"data.corrections": sheet})


def test_init_on_a_dataframe_gives_small_groups_more_test_rows_and_weights_them_back(tiny_bert, tmp_path):
    rows = pd.DataFrame(generated_rows(3000, 0)).assign(claim=lambda rows: rows["claim"] + rows.index.map(" {}".format))
    rows["genre"] = ["news"] * 2500 + ["blog"] * 420 + ["poem"] * 40 + ["song"] * 40
    study = jttm.init(rows, text=["claim", "evidence"])
    study["groups"] = {"genre": {"column": "genre", "values": ["blog", "news"]}}
    changes = {"model": {"name": str(tiny_bert), "max_length": 16}, "data.split.min_group_rows": 50}
    test = prepare_folder(study, tmp_path / "out", changes)[0].split("test")
    assert test.groups.count_rows()["good/blog"] == 50
    is_blog = test.groups.rows_by_value()["blog"]
    assert test.weights[is_blog].sum() / test.weights.sum() == pytest.approx(420 / 3000)

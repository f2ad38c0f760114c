"""What the report says about JTT-m's filter, and about methods that trained the same models."""

import pytest

import jttm
from jttm.analysis.report.outlier_filter import filter_sentences
from jttm.analysis.report.terminal import result_text
from jttm.study.tracking.mlflow_settings import outcome_tags
from jttm.trainables.store.records import activity
from tests.support.studies import prepare_folder, work_through


def report_with(comparisons=(), filter_gain=None, state="finished"):
    return {
        "state": state,
        "methods": {"jtt-m": {"trial": 1, "race": {"filter_gain": filter_gain}}},
        "trials": [{"method": "jtt-m", "number": number, "outliers": 9 * number} for number in (0, 1)],
        "comparisons": comparisons,
        "objective": {"metric": "worst_group", "direction": "maximize"},
    }


@pytest.mark.parametrize(
    ("mean", "finding"), [(0.1, "helps"), (-0.1, "does harm"), (0.05, "has no clear"), (-0.05, "has no clear")]
)
def test_without_test_results_the_filter_helps_only_if_the_races_interval_excludes_zero(mean, finding):
    [sentence] = filter_sentences(report_with(filter_gain={"mean": mean, "deviation": 0.03}))
    assert f"jtt-m {finding}" in sentence and "on validation" in sentence


@pytest.mark.parametrize(
    ("a", "b", "verdict", "expected"),
    [
        ("jtt-m", "jtt", "better", ["helps", "+5.0 points (95% interval +1.0 to +9.0)"]),
        ("jtt", "jtt-m", "better", ["does harm", "-5.0 points (95% interval -9.0 to -1.0)"]),
        ("jtt-m", "jtt", "inconclusive", ["has no clear effect", "+5.0 points"]),
    ],
)
def test_the_test_splits_verdict_comes_before_the_races_estimate(a, b, verdict, expected):
    comparison = {"a": a, "b": b, "metric": "worst_group", "difference": 0.05, "interval": [0.01, 0.09]}
    report = report_with([comparison | {"verdict": verdict}], {"mean": -0.3, "deviation": 0.01})
    [sentence] = filter_sentences(report)
    assert all(part in sentence for part in expected)
    assert filter_sentences(report | {"state": "running"}) == []


@pytest.mark.slow
@pytest.mark.parametrize(("threshold", "is_same"), [(0, True), (0.4, False)])
def test_a_model_is_not_compared_with_itself(toy, tmp_path, threshold, is_same):
    space = {"erm_epochs": 1, "upweight": 3, "mahalanobis_threshold": threshold}
    keys = {"search.space": space, "search.threshold_scale": "error_share", "confirm.seeds": 2}
    store, _ = prepare_folder(toy, tmp_path / "out", keys)
    work_through(store)
    store.write_activity(activity("finished"))
    report = jttm.report(store.folder)
    assert [(each["a"], each["b"]) for each in report["comparisons"] if each["same_runs"]] == [
        ("jtt-m", "jtt")
    ] * 2 * is_same

    page = (store.folder / "report.html").read_text()
    description = "".join(outcome_tags(report).values()).replace("\\", "")
    for text in (result_text("report", report), page, description):
        assert text.count("The outlier filter of jtt-m") == 1
        assert ("the same as JTT" in text) == is_same
    for text in (result_text("report", report), page, result_text("compare", jttm.compare(store.folder))):
        assert "jtt-m vs erm" in text
        assert ("jtt-m vs jtt" not in text) == ("jtt-m trained the same models as jtt" in text) == is_same

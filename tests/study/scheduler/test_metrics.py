"""Objectives, constraints and a user's metrics, against the stored predictions."""

import numpy as np
import pytest

import jttm
from jttm.analysis.selection import Selection
from jttm.study.tracking.mlflow_metrics import final_points
from tests.support.studies import prepare_folder, summary, work_through

CODE = """
def flagged(labels, predicted, probabilities):
    assert probabilities.shape == (len(labels), 2)
    return (predicted == "good").mean()

def broken(labels, predicted):
    return "much"

def raising(labels, predicted):
    return 1 / (len(set(predicted)) - 1) / 2

def undefined(labels, predicted):
    return float("nan") if (labels == predicted).all() else 0.5

def percent(labels, predicted):
    return 100 * (labels == predicted).mean()

def late(labels, predicted):
    import pathlib
    return float("nan") if pathlib.Path(__file__).with_name("armed").exists() else 0.5
"""
SEARCH = {"methods": ["erm", "jtt"], "search.trials": 3}
RATE = "false_positive_rate/good"


@pytest.fixture
def module(tmp_path):
    (tmp_path / "my_metrics.py").write_text(CODE)
    return tmp_path / "my_metrics"


def false_positives(store, trial, split="validation", rows=slice(None)):
    predicted = store.stage2(trial["runs"][0]).predicted(split)[rows]
    return predicted[store.split(split).labels[rows] == 0].mean()


def test_the_objective_chooses_epochs_and_trials_and_all_metrics_are_logged(toy, tmp_path, module):
    overrides = SEARCH | {"search.objective": RATE, "metrics": f"{module}:flagged", "confirm.seeds": 1}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    work_through(store)
    selection = Selection.read(store)
    rates = [false_positives(store, trial) for trial in selection.trials if trial["method"] == "jtt"]
    best = selection.best_trials["jtt"]
    assert len(set(rates)) > 1 and false_positives(store, best) == min(rates)
    objectives = [each["validation"]["objective"] for each in store.stage2(best["runs"][0]).run()["evaluations"]]
    assert max(objectives) == pytest.approx(1 - min(rates))

    [run] = selection.confirmed("jtt")
    logged = {point.name: point.value for point in final_points(run, store.manifest().splits, 0, 0)}
    test = store.split("test")
    has_negation = test.groups.mask[:, [1, 3]].any(axis=1)
    by_value = [false_positives(store, run, "test", rows) for rows in (has_negation, ~has_negation)]
    assert logged[f"test/metrics/{RATE} in negation"] == pytest.approx(by_value[0])
    assert logged["test/metrics/false_positive_gap/good"] == pytest.approx(np.ptp(by_value))
    assert logged["test/metrics/flagged"] == store.stage2(run["runs"][0]).predicted("test").mean()
    assert run["started"] <= run["left_queue"] < run["ended"]
    module.with_suffix(".py").unlink()
    report = jttm.report(store.folder)
    assert report["metrics"]["methods"]["jtt"]["flagged"] == logged["test/metrics/flagged"]
    assert f"chosen by {RATE}" in report["recommendation"]["summary"]


def test_a_constraint_added_later_trains_nothing_for_the_search(toy, tmp_path, module):
    store, _ = prepare_folder(toy, tmp_path / "out", SEARCH)
    work_through(store)
    erm, *trials = store.trials()
    rates = [false_positives(store, trial) - false_positives(store, erm) for trial in trials]
    for slack in (0.0, 1.0):
        constraints = {RATE: {"max_above_erm": slack}, "flagged in negation": {"max": 1}}
        changes = {"search.constraints": constraints, "metrics": f"{module}:flagged"}
        prepare_folder(toy, store.folder, SEARCH | changes)
        assert all(job.for_weights for job in work_through(store))
        allowed = [
            trial["validation"]["worst_group"] for trial, rate in zip(trials, rates, strict=True) if rate <= slack
        ]
        best = summary(store)["methods"]["jtt"]["validation"]
        assert (best and best["worst_group"]) == max(allowed, default=None)
    prepare_folder(toy, store.folder, SEARCH | {"search.constraints": {"macro_f1": {"min": 1}}})
    work_through(store)
    assert "no trial has macro_f1 of at least 100.0%" in " ".join(summary(store)["warnings"])


@pytest.mark.parametrize("objective", ["late", "worst_group"])
def test_a_metric_that_goes_wrong_later_stops_the_study_without_a_winner(toy, tmp_path, module, objective):
    overrides = {"methods": ["erm"], "training.epochs": 1, "metrics": f"{module}:late", "search.objective": objective}
    store, _ = prepare_folder(toy, tmp_path / "out", overrides)
    (tmp_path / "armed").touch()
    with pytest.raises((jttm.InputError, jttm.StudyFailed), match="the metric late returned nan"):
        work_through(store)
    assert not any(Selection.read(store).best_trials.values())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"search.objective": "macro-f1"}, "did you mean 'macro_f1'"),
        ({"search.objective": "confusion/bad/bad"}, "between 0 and 1"),
        ({"search.constraints": {RATE: {"max_above_erm": 5}}}, "write 0.05"),
        ({"search.constraints": {RATE: {"maximum": 0.5}}}, "did you mean 'max"),
        ({"search.constraints": {RATE: {}}}, "needs min, max"),
        ({"metrics": "MODULE:broken"}, "must return a number"),
        ({"metrics": "MODULE:raising"}, "the metric raising failed: ZeroDivisionError"),
        ({"metrics": "MODULE:undefined"}, "the metric undefined returned nan"),
        ({"metrics": "MODULE:percent"}, "the metric percent returned .* between 0 and 1"),
        ({"metrics": "MODULE:absent"}, "has no function"),
    ],
)
def test_a_bad_metric_is_refused_before_training(toy, module, overrides, cause):
    if "metrics" in overrides:
        overrides = {"metrics": overrides["metrics"].replace("MODULE", str(module))}
    with pytest.raises(jttm.InputError, match=cause):
        jttm.check(toy, overrides=overrides)

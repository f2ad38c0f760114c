"""Measure a method against ERM: what it gains, whether that is confirmed, and which groups and classes lose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jttm.analysis.confirmed import results_of, scored_rows, why_untested
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.primary import verdict_after_selection
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, ScoredRows, group_metric
from jttm.trainables.data.split import GroupKey, Groups
from jttm.trainables.store.store import Store

BASELINE = "erm"
MIN_LOSS = 0.01  # a group or class that loses less is not listed


def against_erm(store: Store, selection: Selection, method: str, share: float = 1) -> dict[str, Any]:
    """Return the figures of the report's `recommendation`, for this method. docs/reference.md lists the keys.

    Without test results they come from the validation split. They then have no intervals, as selection biases them.
    `share` selects a point of the method's trade-off.
    """
    manifest = store.manifest()
    methods = [name for name in dict.fromkeys([method, BASELINE]) if name in selection.best_trials]
    is_tested = why_untested(manifest, selection) is None and all(map(selection.confirmed, methods))
    split_name = "test" if is_tested else "validation"
    split = store.split(split_name)
    rows = scored_rows(split)
    results = [
        results_of(
            store, name, selection.final_runs(name), split_name, split.labels, rows, share if name == method else 1
        )
        for name in methods
    ]
    figures: dict[str, Any] = {
        "method": method,
        "confirmed": False,
        "split": split_name,
        "seeds": len(results[0].seeds),
        **{metric: _change(results, metric, None) for metric in HEADLINE_METRICS},
        "test": None,
        "losers": [],
        "losing_classes": [],
    }
    if len(results) == 1:
        return figures

    losers = _losing(results)
    comparisons = _compare(results, [*HEADLINE_METRICS, *map(group_metric, losers)], is_tested)
    figures |= {metric: _change(results, metric, comparisons.get(metric)) for metric in HEADLINE_METRICS}
    figures["losers"] = _describe_losers("group", losers, results, comparisons)
    if is_tested:
        primary = verdict_after_selection(comparisons["worst_group"], candidates=len(manifest.searches) - 1)
        figures["test"] = {key: primary[key] for key in ("p_value", "p_adjusted", "verdict", "more")}
        figures["confirmed"] = primary["verdict"] == "better"

    labels = manifest.labels
    if split.groups.names != labels:
        keys = [GroupKey(label, ()) for label in labels]
        classes = Groups(keys, labels, split.labels[:, None] == np.arange(len(labels)), min_size=1)
        results = _regrouped(results, scored_rows(replace(split, groups=classes)))
        losers = _losing(results)
        comparisons = _compare(results, list(map(group_metric, losers)), is_tested)
        figures["losing_classes"] = _describe_losers("class", losers, results, comparisons)
    return figures


def _regrouped(results: Sequence[Results], rows: ScoredRows) -> list[Results]:
    return [
        Results.of_predictions(result.method, result.seeds, rows, result.correct)
        for result in results
        if result.correct is not None
    ]


def _losing(results: Sequence[Results]) -> list[str]:
    """Return the groups in which the first result is below the second, the largest loss first."""
    assert results[0].rows
    differences = {group: _change(results, group_metric(group), None)["difference"] for group in results[0].rows.groups}
    return sorted((group for group in differences if differences[group] <= -MIN_LOSS), key=differences.__getitem__)


def _compare(results: Sequence[Results], metrics: list[str], is_tested: bool) -> dict[str, Any]:
    if not is_tested or not metrics:
        return {}
    pair = [result.method for result in results]
    return {comparison["metric"]: comparison for comparison in compare(results, [pair], metrics)["comparisons"]}


def _describe_losers(
    kind: str, names: Sequence[str], results: Sequence[Results], comparisons: dict[str, Any]
) -> list[dict[str, Any]]:
    metrics = {name: group_metric(name) for name in names}
    return [
        {kind: name, "rows": results[0].count_rows(metric), **_change(results, metric, comparisons.get(metric))}
        for name, metric in metrics.items()
    ]


def _change(results: Sequence[Results], metric: str, comparison: dict[str, Any] | None) -> dict[str, Any]:
    """Return the first result's mean accuracy and, if there is a second, that of ERM and the difference."""
    accuracy, *others = (float(result.metrics[metric].mean()) for result in results)
    return {
        "accuracy": accuracy,
        "erm": others[0] if others else None,
        "difference": round(accuracy - others[0], 12) if others else None,
        "interval": comparison["interval"] if comparison else None,
    }

"""Measure a method against ERM: what it gains, whether that is confirmed, and which groups and classes lose."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from jttm.analysis.confirmed import results_of, scored_rows, why_untested
from jttm.analysis.results import AgainstErm, Alternative, Change, ClassChange, Comparison, MissedClass
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.primary import verdict_after_selection
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.analysis.trade_off import GENTLE_DROP, best_point
from jttm.trainables.data.split import GroupKey, Groups, Split
from jttm.trainables.store.store import Store

BASELINE = "erm"
MIN_LOSS = 0.01  # a group or class that loses less is not listed
MIN_RECALL = 0.1  # a class with less is almost never predicted


class Outcome(NamedTuple):
    """What one model scores by itself, as means over its seeds."""

    split: Literal["test", "validation"]
    worst_group: float
    worst_group_name: str
    average: float
    missed_classes: list[MissedClass]


def against_erm(store: Store, selection: Selection, method: str, share: float = 1) -> AgainstErm:
    """Return the method's figures against ERM's.

    Without test results they come from the validation split. They then have no intervals, as selection biases them.
    `share` selects a point of the method's trade-off.
    """
    manifest = store.manifest()
    methods = [name for name in dict.fromkeys([method, BASELINE]) if name in selection.best_trials]
    split_name = _reported_split(store, selection, method)
    is_tested = split_name == "test"
    split = store.split(split_name)
    rows = scored_rows(split)
    results = [
        results_of(
            store, name, selection.final_runs(name), split_name, split.labels, rows, share if name == method else 1
        )
        for name in methods
    ]
    losers = _losing_groups(results)
    changes, comparisons = _changes(results, [*HEADLINE_METRICS, *map(group_metric, losers)], is_tested)
    test = verdict_after_selection(comparisons[0], candidates=len(manifest.searches) - 1) if comparisons else None
    return {
        "method": method,
        "confirmed": test is not None and test["verdict"] == "better",
        "split": split_name,
        "seeds": len(results[0].seeds),
        "worst_group": changes["worst_group"],
        "average": changes["average"],
        "test": test,
        "losers": [{"group": name, "rows": size, **changes[group_metric(name)]} for name, size in losers.items()],
        "losing_classes": _losing_classes(results, split, manifest.labels, is_tested),
    }


def outcome_of(store: Store, selection: Selection, method: str, share: float = 1) -> Outcome:
    """Return the method's scores, on the split that `against_erm` uses."""
    split_name = _reported_split(store, selection, method)
    split = store.split(split_name)
    rows = scored_rows(split)
    runs = selection.final_runs(method)
    results = results_of(store, method, runs, split_name, split.labels, rows, share)
    assert results.correct is not None
    means = {metric: float(values.mean()) for metric, values in results.metrics.items()}
    counted = [name for name, counts in zip(rows.groups, rows.counted, strict=True) if counts]
    exported = runs.index(selection.exportable()[method])
    labels = store.manifest().labels
    missed: list[MissedClass] = []
    for label in np.unique(split.labels):
        correct = results.correct[:, split.labels == label]
        recall = float(min(correct.mean(), correct[exported].mean()))
        if recall < MIN_RECALL:
            missed.append({"class": labels[label], "recall": recall, "rows": correct.shape[1]})
    return Outcome(
        split=split_name,
        worst_group=means["worst_group"],
        worst_group_name=min(counted, key=lambda name: means[group_metric(name)]),
        average=means["average"],
        missed_classes=sorted(missed, key=lambda each: (each["recall"], -each["rows"])),
    )


def alternative_to(store: Store, selection: Selection, method: str) -> Alternative | None:
    """Return the gentler model to offer beside `method`, or None if that keeps close to ERM's average."""
    if BASELINE not in selection.best_trials:
        return None
    cost = round(selection.mean_validation(BASELINE)["average"] - selection.mean_validation(method)["average"], 12)
    if cost <= GENTLE_DROP:
        return None
    point = best_point(store, selection, None, GENTLE_DROP)
    outcome = outcome_of(store, selection, point.run.trial["method"], point.share)
    return Alternative(
        method=point.run.trial["method"],
        share=point.share,
        split=outcome.split,
        worst_group=outcome.worst_group,
        worst_group_name=outcome.worst_group_name,
        average=outcome.average,
        missed_classes=outcome.missed_classes,
        default_cost=cost,
        command=alternative_command("DIR"),
    )


def alternative_command(folder: str) -> str:
    return f"jttm export {shlex.quote(folder)} --to model --max-average-drop {GENTLE_DROP}"


def _reported_split(store: Store, selection: Selection, method: str) -> Literal["test", "validation"]:
    methods = [name for name in (method, BASELINE) if name in selection.best_trials]
    is_tested = why_untested(store.manifest(), selection) is None and all(map(selection.confirmed, methods))
    return "test" if is_tested else "validation"


def _losing_classes(results: Sequence[Results], split: Split, labels: list[str], is_tested: bool) -> list[ClassChange]:
    """Return the classes that lose, unless the classes are the groups."""
    if split.groups.names == labels:
        return []
    keys = [GroupKey(label, ()) for label in labels]
    classes = Groups(keys, labels, split.labels[:, None] == np.arange(len(labels)), min_size=1)
    results = [result.scored_on(scored_rows(replace(split, groups=classes))) for result in results]
    losers = _losing_groups(results)
    changes, _ = _changes(results, list(map(group_metric, losers)), is_tested)
    return [{"class": name, "rows": size, **changes[group_metric(name)]} for name, size in losers.items()]


def _losing_groups(results: Sequence[Results]) -> dict[str, int]:
    """Return the size of each group in which the first result is below the second, the largest loss first."""
    assert results[0].rows
    differences = {name: _change(results, group_metric(name))["difference"] or 0 for name in results[0].rows.groups}
    losers = sorted((name for name in differences if differences[name] <= -MIN_LOSS), key=differences.__getitem__)
    return {name: results[0].count_rows(group_metric(name)) for name in losers}


def _changes(
    results: Sequence[Results], metrics: list[str], is_tested: bool
) -> tuple[dict[str, Change], list[Comparison]]:
    """Return the change in each metric, and the comparisons on the test split that gave their intervals."""
    changes = {metric: _change(results, metric) for metric in metrics}
    pair = [result.method for result in results]
    comparisons = compare(results, [pair], metrics)["comparisons"] if is_tested and metrics and len(pair) == 2 else []
    for comparison in comparisons:
        changes[comparison["metric"]]["interval"] = comparison["interval"]
    return changes, comparisons


def _change(results: Sequence[Results], metric: str) -> Change:
    """Return the first result's mean accuracy and, if there is a second, that of ERM and the difference."""
    accuracy, *others = (float(result.metrics[metric].mean()) for result in results)
    if not others:
        return Change(accuracy=accuracy, erm=None, difference=None, interval=None)
    return Change(accuracy=accuracy, erm=others[0], difference=round(accuracy - others[0], 12), interval=None)

"""Measure a method against ERM: what it gains, whether that is confirmed, and which groups and classes lose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from jttm.analysis.confirmed import results_of, scored_rows, why_untested
from jttm.analysis.results import AgainstErm, Change, ClassChange, Comparison
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.primary import verdict_after_selection
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import GroupKey, Groups, Split
from jttm.trainables.store.store import Store

BASELINE = "erm"
MIN_LOSS = 0.01  # a group or class that loses less is not listed


def against_erm(store: Store, selection: Selection, method: str, share: float = 1) -> AgainstErm:
    """Return the method's figures against ERM's.

    Without test results they come from the validation split. They then have no intervals, as selection biases them.
    `share` selects a point of the method's trade-off.
    """
    manifest = store.manifest()
    methods = [name for name in dict.fromkeys([method, BASELINE]) if name in selection.best_trials]
    is_tested = why_untested(manifest, selection) is None and all(map(selection.confirmed, methods))
    split_name: Literal["test", "validation"] = "test" if is_tested else "validation"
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

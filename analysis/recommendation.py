"""Measure a method against ERM: what it gains, whether that is confirmed, and which groups and classes lose."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from jttm.analysis.calibration import training_mix_weights
from jttm.analysis.confirmed import predictions_of, results_of, scored_rows, why_untested
from jttm.analysis.discovery.reliance import CandidateSlices, find_reliance
from jttm.analysis.results import (
    Addition,
    AgainstErm,
    Alternative,
    Change,
    ClassChange,
    Comparison,
    MissedClass,
    OverOffsets,
    Reliance,
)
from jttm.analysis.selection import Selection
from jttm.analysis.significance.comparison import compare
from jttm.analysis.significance.guessing import against_guessing
from jttm.analysis.significance.primary import verdict_after_selection
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.analysis.trade_off import GENTLE_DROP, best_point
from jttm.trainables.data.split import Split
from jttm.trainables.store.store import Store

BASELINE = "erm"
CLASS_OFFSETS = "class-offsets"
MIN_MIX_DIFFERENCE = 0.02  # mixes that differ in a smaller share of the rows give averages at most this far apart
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
    test = verdict_after_selection(comparisons[0], len(manifest.searches) - 1, selection.looks) if comparisons else None
    guessing = None
    if is_tested:
        predicted = predictions_of(store, selection.final_runs(method), split_name, share)
        guessing = against_guessing(predicted, split.labels, split.weights, selection.looks, split.families)
    return {
        "method": method,
        "confirmed": bool(test and test["verdict"] == "better" and guessing and guessing["learnt"]),
        "split": split_name,
        "seeds": len(results[0].seeds),
        "looks": selection.looks,
        "worst_group": changes["worst_group"],
        "average": changes["average"],
        "average_at_training_mix": _average_at_training_mix(store, results, split, is_tested),
        "test": test,
        "against_guessing": guessing,
        "losers": [{"group": name, "rows": size, **changes[group_metric(name)]} for name, size in losers.items()],
        "losing_classes": _losing_classes(results, split, manifest.labels, is_tested),
    }


def learnt_nothing(figures: AgainstErm) -> bool:
    """Return whether the method was tested, and was not shown to beat guessing."""
    guessing = figures["against_guessing"]
    return guessing is not None and not guessing["learnt"]


def over_class_offsets(store: Store, selection: Selection, method: str) -> OverOffsets | None:
    """Return what the method adds to class-offsets, if that has results on the split that `against_erm` uses."""
    split_name = _reported_split(store, selection, method)
    is_tested = split_name == "test"
    has_results = selection.confirmed(CLASS_OFFSETS) if is_tested else CLASS_OFFSETS in selection.best_trials
    if method == CLASS_OFFSETS or not has_results:
        return None
    split = store.split(split_name)
    results = [
        results_of(store, name, selection.final_runs(name), split_name, split.labels, scored_rows(split))
        for name in (method, CLASS_OFFSETS)
    ]
    changes, _ = _changes(results, list(HEADLINE_METRICS), is_tested)

    def addition(change: Change) -> Addition:
        assert change["erm"] is not None and change["difference"] is not None
        return Addition(class_offsets=change["erm"], difference=change["difference"], interval=change["interval"])

    return OverOffsets(worst_group=addition(changes["worst_group"]), average=addition(changes["average"]))


def reliance_of(store: Store, selection: Selection, method: str) -> Reliance | None:
    """Return the rules and slices on which the method's exportable model fails in the validation split."""
    run = selection.exportable().get(method)
    if run is None or not store.discovery().exists():
        return None
    manifest = store.manifest()
    split = store.split("validation")
    columns = (column.to_pylist() for column in store.texts("validation").columns)
    texts = dict(zip(manifest.spec.data.text, columns, strict=True))
    is_correct = store.stage2(run.key).predicted("validation") == split.labels
    candidates = CandidateSlices.read(store.discovery())
    return find_reliance(candidates, manifest.labels, split.labels, is_correct, texts, split.weights, split.families)


def failures_below(store: Store, selection: Selection, method: str, accuracy: float) -> Reliance | None:
    """Return the part of the method's reliance that scores below `accuracy`, or None if there is none."""
    reliance = reliance_of(store, selection, method)
    if reliance is None:
        return None
    rules = [rule for rule in reliance["rules"] if round(rule["accuracy"] - accuracy, 12) < 0]
    slices = [each for each in reliance["slices"] if round(each["accuracy"] - accuracy, 12) < 0]
    return Reliance(rules=rules, slices=slices) if rules or slices else None


def outcome_of(store: Store, selection: Selection, method: str, share: float = 1) -> Outcome:
    """Return the method's scores, on the split that `against_erm` uses."""
    split_name = _reported_split(store, selection, method)
    split = store.split(split_name)
    rows = scored_rows(split)
    runs = selection.final_runs(method)
    results = results_of(store, method, runs, split_name, split.labels, rows, share)
    means = {metric: float(values.mean()) for metric, values in results.metrics.items()}
    counted = [name for name, counts in zip(rows.groups, rows.counted, strict=True) if counts]
    exported = runs.index(selection.exportable()[method])
    labels = store.manifest().labels
    missed: list[MissedClass] = []
    for label in np.unique(split.labels):
        in_class = split.labels == label
        recalls = results.among(in_class).metrics["average"]
        recall = float(min(recalls.mean(), recalls[exported]))
        if recall < MIN_RECALL:
            missed.append({"class": labels[label], "recall": recall, "rows": int(in_class.sum())})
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
    losers: list[ClassChange] = []
    for label in np.unique(split.labels):
        in_class = split.labels == label
        of_class = [result.among(in_class) for result in results]
        if (_change(of_class, "average")["difference"] or 0) <= -MIN_LOSS:
            changes, _ = _changes(of_class, ["average"], is_tested)
            losers.append({"class": labels[label], "rows": int(in_class.sum()), **changes["average"]})
    return sorted(losers, key=lambda loser: loser["difference"] or 0)


def _average_at_training_mix(store: Store, results: Sequence[Results], split: Split, is_tested: bool) -> Change | None:
    """Return the average with the rows weighted to the training split's mix, or None if they have that mix."""
    weights = training_mix_weights(store.split("train"), split, len(store.manifest().labels))
    own = np.ones(len(split)) if split.weights is None else split.weights
    if np.abs(weights - own / own.sum()).sum() / 2 < MIN_MIX_DIFFERENCE:
        return None
    rows = scored_rows(replace(split, weights=weights))
    changes, _ = _changes([result.scored_on(rows) for result in results], ["average"], is_tested)
    return changes["average"]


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

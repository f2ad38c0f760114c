"""The models between ordinary training and a method that refits the last layer. Only validation rows are used."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np

from jttm.analysis.selection import Selection, Trained, method_rank
from jttm.trainables.data.split import Floats, Split
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.classification import false_positive_rates
from jttm.trainables.metrics.named import Objective, SplitMetrics
from jttm.trainables.metrics.scores import mean_scores, score
from jttm.trainables.store.records import Manifest, Scores
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import can_mix, mixed_probabilities

SHARES = [step / 20 for step in range(21)]
GENTLE_DROP = 0.02  # the most that the report's alternative gives up of ERM's average


class Point(NamedTuple):
    """A run, or the mix in which its refitted last layer has this share."""

    run: Trained
    share: float
    validation: Scores  # the mean over the method's final runs, each mixed in this way


class _CachedRun(RunFolder):
    """A run whose probabilities are read once, for all of its mixes."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run.location)
        self._probabilities = cache(run.probabilities)

    def probabilities(self, split: str) -> Floats:
        return self._probabilities(split)


class TradeOffPoint(TypedDict):
    """The validation scores of one mix of a method's refitted last layer and its old one."""

    share: float  # of the refitted layer
    worst_group: float
    average: float
    false_positive_rate: dict[str, float | None]  # by class


def trade_off(store: Store, selection: Selection) -> dict[str, list[TradeOffPoint]]:
    """Return the report's `trade_off`: for each method with a refit, the points from share 0 to 1."""
    split = store.split("validation")
    labels = store.manifest().labels

    def point(run: Trained, share: float) -> TradeOffPoint:
        predicted = mixed_probabilities(store.stage2(run.key), "validation", share).argmax(axis=1)
        scores = score(split, predicted)
        rates = false_positive_rates(labels, split, predicted)
        return TradeOffPoint(
            share=share, worst_group=scores["worst_group"], average=scores["average"], false_positive_rate=rates
        )

    return {
        method: [point(run, share) for share in SHARES]
        for method, run in selection.exportable().items()
        if can_mix(store.stage2(run.key))
    }


def best_point(store: Store, selection: Selection, method: str | None, max_average_drop: float) -> Point:
    """Return the model with the best objective among those whose average is at most that far below ERM's.

    Both are means over the seeds of each method's final runs.
    """
    if (
        isinstance(max_average_drop, bool)
        or not isinstance(max_average_drop, int | float)
        or not 0 <= max_average_drop < 1
    ):
        raise InputError(f"--max-average-drop takes a fraction, such as 0.02 for 2 points, not {max_average_drop!r}")
    runs = selection.exportable()
    if "erm" not in runs:
        raise InputError(f"--max-average-drop is measured against erm, and the study in {store} has no result of it")
    erm_average = selection.mean_validation("erm")["average"]
    floor = erm_average - max_average_drop
    points = [point for name in runs if method in (None, name) for point in _points(store, selection, runs[name])]
    allowed = [point for point in points if round(point.validation["average"] - floor, 12) >= 0]
    if not allowed:
        needed = erm_average - max(point.validation["average"] for point in points)
        raise InputError(
            f"no model of {method} has a validation average of at least {floor:.1%}; raise --max-average-drop to "
            f"{np.ceil(needed * 1000) / 1000:g}, or leave out --method"
        )
    return max(allowed, key=lambda point: method_rank(point.run, point.validation))


def _points(store: Store, selection: Selection, run: Trained) -> Iterator[Point]:
    """Yield the points of the method of `run`. If its mixes cannot have the objective, none of the points has it."""
    method = run.trial["method"]
    manifest = store.manifest()
    split = store.split("validation")
    objective = _built_in_objective(manifest, split)
    whole = selection.mean_validation(method)
    if objective is None:
        whole.pop("objective", None)
    yield Point(run, 1.0, whole)

    def scores_of(folder: RunFolder, share: float) -> Scores:
        probabilities = mixed_probabilities(folder, "validation", share)
        scores = score(split, probabilities.argmax(axis=1))
        if objective:
            scores["objective"] = objective(probabilities)
        return scores

    folders = [store.stage2(final.key) for final in selection.final_runs(method)]
    if all(map(can_mix, folders)):
        by_seed = [[scores_of(folder, share) for share in SHARES[:-1]] for folder in map(_CachedRun, folders)]
        for share, seeds in zip(SHARES[:-1], zip(*by_seed, strict=True), strict=True):
            yield Point(run, share, mean_scores(seeds))


def _built_in_objective(manifest: Manifest, split: Split) -> Objective | None:
    """Return None for worst-group accuracy, and for a user's metric, because reading results runs no user's code."""
    search = manifest.spec.search
    user_metrics = [source.rpartition(":")[2] for source in manifest.spec.metrics]
    if search.maximises_worst_group or search.objective.partition(" in ")[0] in user_metrics:
        return None
    return Objective(SplitMetrics(manifest.labels, split, {}), search.objective, search.direction)

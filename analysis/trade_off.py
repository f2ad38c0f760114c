"""The models between ordinary training and a method that refits the last layer. Only validation rows are used."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from jttm.analysis.selection import Selection, Trained
from jttm.trainables.errors import InputError
from jttm.trainables.metrics.classification import false_positive_rates
from jttm.trainables.metrics.scores import score
from jttm.trainables.store.records import Scores
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import can_mix, mixed_probabilities

SHARES = [step / 20 for step in range(21)]


class Point(NamedTuple):
    """A run, or the mix in which its refitted last layer has this share."""

    run: Trained
    share: float
    validation: Scores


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
    """Return the model with the best worst group among those whose average is at most that far below ERM's."""
    if (
        isinstance(max_average_drop, bool)
        or not isinstance(max_average_drop, int | float)
        or not 0 <= max_average_drop < 1
    ):
        raise InputError(f"--max-average-drop takes a fraction, such as 0.02 for 2 points, not {max_average_drop!r}")
    runs = selection.exportable()
    if "erm" not in runs:
        raise InputError(f"--max-average-drop is measured against erm, and the study in {store} has no result of it")
    floor = runs["erm"].validation["average"] - max_average_drop
    points = [point for name, run in runs.items() if method in (None, name) for point in _points(store, run)]
    allowed = [point for point in points if round(point.validation["average"] - floor, 12) >= 0]
    if not allowed:
        needed = runs["erm"].validation["average"] - max(point.validation["average"] for point in points)
        raise InputError(
            f"no model of {method} has a validation average of at least {floor:.1%}; raise --max-average-drop to "
            f"{np.ceil(needed * 1000) / 1000:g}, or leave out --method"
        )
    return max(allowed, key=lambda point: (point.validation["worst_group"], point.validation["average"]))


def _points(store: Store, run: Trained) -> Iterator[Point]:
    yield Point(run, 1.0, run.validation)
    folder = store.stage2(run.key)
    if can_mix(folder):
        split = store.split("validation")
        for share in SHARES[:-1]:
            yield Point(run, share, score(split, mixed_probabilities(folder, "validation", share).argmax(axis=1)))

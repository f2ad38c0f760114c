"""Find a metric by its name, such as `macro_f1`, `false_positive_rate/SPAM` or `auc in negation`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from jttm.trainables.data.split import Flags, Floats, Split
from jttm.trainables.errors import InputError, summarise_error, unknown_name
from jttm.trainables.metrics.classification import classification_metrics, error_rate_gaps
from jttm.trainables.metrics.scores import score, worst_quarter
from jttm.trainables.store.records import Scores

HEADLINE: dict[str, Callable[[Scores], float]] = {
    "worst_group": lambda scores: scores["worst_group"],
    "worst_quarter": worst_quarter,
    "average": lambda scores: scores["average"],
}
OVERALL = ("macro_f1", "macro_precision", "macro_recall", "auc", "calibration_error")
BY_CLASS = ("precision", "recall", "f1", "false_positive_rate", "false_negative_rate", "auc")
GAPS = {"false_positive_gap": "false_positive_rate", "false_negative_gap": "false_negative_rate"}
LOWER_IS_BETTER = ("calibration_error", *GAPS, *GAPS.values())
ROUNDING = 1e-9  # A user's metric may leave 0 to 1 by this much.
MAX_CLASSES_IN_CONFUSION = 10
MAX_GROUPS_BY_VALUE = 100  # With more groups, `values` leaves out the metrics of each attribute value.

UserMetric = Callable[..., Any]
Values = dict[str, float | None]


class SplitMetrics:
    """Computes the metrics of a model's class probabilities [rows, classes] on one split. An undefined one is None."""

    def __init__(self, labels: Sequence[str], split: Split, user_metrics: Mapping[str, UserMetric]) -> None:
        self._labels = labels
        self._split = split
        self._user_metrics = user_metrics
        self._by_value = split.groups.rows_by_value()

    def values(self, probabilities: Floats, by_value: bool, required: Iterable[str] = ()) -> Values:
        """Return every metric of all rows, with `by_value` those of each attribute value too, and any `required`."""
        values = self._of_all_rows(probabilities)
        if by_value and len(self._split.groups.keys) <= MAX_GROUPS_BY_VALUE:
            for value, rows in self._by_value.items():
                values |= {f"{name} in {value}": each for name, each in self._of_rows(probabilities, rows).items()}
        return values | {name: self.value(name, probabilities) for name in required if name not in values}

    def value(self, name: str, probabilities: Floats) -> float | None:
        """Return one metric. Raise InputError if the split has none of that name."""
        if name in HEADLINE:
            return HEADLINE[name](score(self._split, probabilities.argmax(axis=1)))
        for value, rows in self._by_value.items():
            if name.endswith(f" in {value}"):
                with suppress(KeyError):
                    return self._of_rows(probabilities, rows)[name.removesuffix(f" in {value}")]
        values = self._of_all_rows(probabilities)
        if name not in values:
            examples = [f"{metric} in {value}" for value in list(self._by_value)[:20] for metric in values]
            raise InputError(unknown_name("metric", name, [*HEADLINE, *values, *examples]))
        return values[name]

    def _of_all_rows(self, probabilities: Floats) -> Values:
        values = self._of_rows(probabilities, np.ones(len(self._split), bool))
        if self._by_value:
            gaps = error_rate_gaps(self._labels, self._split, probabilities.argmax(axis=1), self._by_value)
            values |= {f"{gap}/{label}": gaps[label][rate] for gap, rate in GAPS.items() for label in self._labels}
        return values

    def _of_rows(self, probabilities: Floats, rows: Flags) -> Values:
        names = self._labels
        labels = self._split.labels[rows]
        probabilities = probabilities[rows]
        predicted = probabilities.argmax(axis=1)
        weights = None if self._split.weights is None else self._split.weights[rows]
        metrics = classification_metrics(names, labels, predicted, probabilities, weights)
        values: Values = {"accuracy": float(np.average(predicted == labels, weights=weights))}
        values |= {name: metrics[name] for name in OVERALL}
        values |= {f"{name}/{label}": metrics["classes"][label][name] for name in BY_CLASS for label in names}
        if len(names) <= MAX_CLASSES_IN_CONFUSION:
            for label, counts in zip(names, metrics["confusion"], strict=True):
                values |= {f"confusion/{label}/{other}": count for other, count in zip(names, counts, strict=True)}
        by_name = np.array(names, object)
        for name, function in self._user_metrics.items():
            values[name] = _call(name, function, by_name[labels], by_name[predicted], probabilities)
        return values


class Objective:
    """`search.objective`, as a number from 0 to 1 of which more is better."""

    def __init__(self, metrics: SplitMetrics, name: str, direction: str) -> None:
        self._metrics = metrics
        self._name = name
        self._direction = direction

    def __call__(self, probabilities: Floats) -> float:
        value = self._metrics.value(self._name, probabilities)
        if value is None:
            return 0.0
        if not 0 <= value <= 1:
            raise InputError(f"search.objective must lie between 0 and 1, but {self._name} is {value:g}; rescale it")
        return 1 - value if self._direction == "minimize" else value


def default_direction(name: str) -> str:
    return "minimize" if name.partition("/")[0].partition(" in ")[0] in LOWER_IS_BETTER else "maximize"


def _call(name: str, function: UserMetric, labels: Any, predicted: Any, probabilities: Floats) -> float | None:
    """Call a user's metric. It gets the probabilities if it has a parameter of that name."""
    try:
        wants_probabilities = "probabilities" in inspect.signature(function).parameters
        value = function(labels, predicted, **({"probabilities": probabilities} if wants_probabilities else {}))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the metric {name} failed: {summarise_error(error)}. Where it is undefined, return None"
        ) from error
    if value is None:
        return None
    if not isinstance(value, Real):
        raise InputError(f"the metric {name} must return a number or None, not a {type(value).__name__}")
    if not -ROUNDING <= float(value) <= 1 + ROUNDING:
        raise InputError(
            f"the metric {name} returned {float(value):g}, but it must lie between 0 and 1; rescale it, and return "
            "None where it is undefined"
        )
    return min(1.0, max(0.0, float(value)))

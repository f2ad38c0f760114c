"""Score one model's predictions on a labelled table, and compare two models on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import scipy

from jttm.analysis.confirmed import scored_rows
from jttm.analysis.results import Reliance, Verdict
from jttm.analysis.significance.inference import ALPHA, MIN_ERROR_IN_ROWS, Estimate, holm, wilson_interval
from jttm.analysis.significance.resampling import independent_rows, resample_rows
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import Flags, Floats, Ints, Split
from jttm.trainables.metrics.classification import classification_metrics, error_rate_gaps
from jttm.trainables.metrics.scores import accuracy, counted_groups, score
from jttm.trainables.store.records import Scores

MAX_MISTAKES = 20
MIN_ERRORS_TO_REMATCH = 20


class ModelOutputs(NamedTuple):
    predicted: Ints  # [rows], the model's decision, which need not be the most probable class
    probabilities: Floats | None  # [rows, classes]; None for a model that gives only labels


class Intervals(TypedDict):
    """The 95% intervals of a model's accuracies."""

    average: list[float]
    groups: dict[str, list[float]]


class AttributeMetrics(TypedDict):
    """A model's metrics on the rows that have each value of one attribute."""

    values: dict[str, dict[str, Any]]  # the metrics of each value's rows
    gaps: dict[str, dict[str, float | None]]  # by class and error rate, the highest value's rate minus the lowest


class ModelScores(Scores):
    """One model's scores on a labelled table."""

    worst_group_name: str
    intervals: Intervals
    metrics: dict[str, Any]  # F1, AUC, calibration, each class's rates and the confusion matrix
    attributes: dict[str, AttributeMetrics]


class Mistake(TypedDict):
    row: int  # its index in the table, from 0
    texts: dict[str, str]  # by column
    label: str
    predicted: str
    probability: float | None  # of the predicted label


class ModelDifference(TypedDict):
    """One model's accuracy minus another's, on the same rows."""

    metric: str  # worst_group, average or a group's name
    difference: float
    interval: list[float]
    p_value: float
    p_adjusted: float
    verdict: Verdict


class ModelReading(TypedDict):
    """A model, and how it read the table."""

    model: str  # its folder's name, its name on the hub, or the columns that it is made of
    columns: list[str]  # those that it read, in order
    label_map: dict[str, str]  # the class that each of its labels counts as
    truncated_rows: int  # those with more tokens than it read


class RequirementResult(TypedDict):
    requirement: str  # as it was given
    metric: str
    value: float | None  # None if the metric is undefined on these rows, which fails the requirement
    passed: bool


class SecondModel(Scores, ModelReading):
    """The scores of the model given as `against`, and the first model's differences from them."""

    comparisons: list[ModelDifference]


class Evaluated(ModelScores, ModelReading):
    """The result of `jttm evaluate`."""

    label_column: str
    labels: list[str]  # the table's, and then those that only a model has
    mistakes: list[Mistake]  # the most confident ones in the worst group
    reliance: Reliance
    against: SecondModel | None
    requirements: list[RequirementResult]
    passed: bool  # whether every requirement holds
    warnings: list[str]


def evaluate_model(
    names: Sequence[str], split: Split, outputs: ModelOutputs, by_value: Mapping[str, Mapping[str, Flags]]
) -> ModelScores:
    """Return the scores, their intervals and the other metrics. `by_value` has the rows of each attribute's values."""
    scores = score(split, outputs.predicted)
    counts = scores["groups"]
    is_correct = outputs.predicted == split.labels
    attributes = {}
    for attribute, values in by_value.items():
        metrics = {value: _metrics(names, split, outputs, np.flatnonzero(rows)) for value, rows in values.items()}
        gaps = error_rate_gaps(names, split, outputs.predicted, values)
        attributes[attribute] = AttributeMetrics(values=metrics, gaps=gaps)
    return {
        **scores,
        "worst_group_name": min(counted_groups(scores), key=lambda group: accuracy(counts[group])),
        "intervals": {
            "average": _interval(split, is_correct, np.arange(len(split))),
            "groups": {name: _interval(split, is_correct, rows) for name, rows in _members(split).items()},
        },
        "metrics": _metrics(names, split, outputs, np.arange(len(split))),
        "attributes": attributes,
    }


def _members(split: Split) -> dict[str, Ints]:
    """Return the rows of each group that has any."""
    rows_of, groups_of = split.groups.mask.nonzero()
    by_group = np.split(rows_of[np.argsort(groups_of, kind="stable")], np.cumsum(split.groups.sizes)[:-1])
    return {name: rows for name, rows in zip(split.groups.names, by_group, strict=True) if len(rows)}


def _metrics(names: Sequence[str], split: Split, outputs: ModelOutputs, rows: Ints) -> dict[str, Any]:
    predicted = outputs.predicted[rows]
    if outputs.probabilities is not None:
        return classification_metrics(names, split.labels[rows], predicted, outputs.probabilities[rows])
    metrics = classification_metrics(names, split.labels[rows], predicted, np.eye(len(names))[predicted])
    classes = {name: values | {"auc": None} for name, values in metrics["classes"].items()}
    return metrics | {"auc": None, "calibration_error": None, "classes": classes}


def _interval(split: Split, is_correct: Flags, rows: Ints) -> list[float]:
    """Return Wilson's interval for as many independent rows as would give the accuracy of these its variance."""
    share = float(is_correct[rows].mean())
    count = float(len(rows))
    if split.families is not None:
        families = np.unique(split.families[rows], return_inverse=True)[1]
        variance = float((np.bincount(families, is_correct[rows] - share) ** 2).sum()) / len(rows) ** 2
        count = min(count, share * (1 - share) / variance) if variance > 1e-18 else independent_rows(families)
    return list(wilson_interval(share, max(1, round(count))))


def better_matching(names: Sequence[str], labels: Ints, predicted: Ints) -> dict[str, str]:
    """Return another class for some of the predicted ones, if that would remove most of the errors. Else return {}."""
    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (predicted, labels), 1)
    old, new = scipy.optimize.linear_sum_assignment(confusion, maximize=True)
    # Each renamed class must be mostly right afterwards, in both directions, which a mere bias to one class is not.
    moved = [(a, b) for a, b in zip(old, new, strict=True) if a != b and confusion[a].any()]
    is_clear = all(2 * confusion[a, b] > max(confusion[a].sum(), confusion[:, b].sum()) for a, b in moved)
    errors, errors_left = len(labels) - confusion.trace(), len(labels) - confusion[old, new].sum()
    is_large = errors >= MIN_ERRORS_TO_REMATCH and 2 * errors_left < errors
    return {names[a]: names[b] for a, b in moved} if is_clear and is_large else {}


def worst_group_mistakes(
    names: Sequence[str], split: Split, outputs: ModelOutputs, group: str, texts: Mapping[str, Sequence[str]]
) -> list[Mistake]:
    """Return the group's most confident mistakes."""
    in_group = split.groups.mask[:, split.groups.names.index(group)]
    wrong = np.flatnonzero(in_group & (outputs.predicted != split.labels))
    confidence: Floats = np.ones(len(split))
    if outputs.probabilities is not None:
        confidence = outputs.probabilities[np.arange(len(split)), outputs.predicted]
    return [
        {
            "row": int(split.rows[row]),
            "texts": {name: column[row] for name, column in texts.items()},
            "label": names[split.labels[row]],
            "predicted": names[outputs.predicted[row]],
            "probability": None if outputs.probabilities is None else float(confidence[row]),
        }
        for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MAX_MISTAKES]]
    ]


def compare_models(split: Split, first: ModelOutputs, second: ModelOutputs) -> list[ModelDifference]:
    """Return the first model's accuracy minus the second's: in the worst group, on average, and in each group.

    These two models are what is compared, and not the methods that trained them, so only the rows are resampled, in
    their families. Holm's adjustment runs over the two headline metrics, and separately over the groups.
    """
    rows = scored_rows(split)
    correct = np.stack([first.predicted, second.predicted]) == split.labels
    results = Results.of_predictions("", ["first", "second"], rows, correct)
    groups = range(len(rows.groups))
    generator = np.random.default_rng(0)
    draws = resample_rows(correct, rows.group_mask, groups, generator, counted=rows.counted, families=rows.families)
    estimates = {}
    families = np.arange(len(split)) if split.families is None else split.families
    counts: dict[str, float] = {metric: results.independent_rows(metric) for metric in HEADLINE_METRICS}
    counts |= {group_metric(name): independent_rows(families[members]) for name, members in _members(split).items()}
    for (metric, count), drawn in zip(counts.items(), draws, strict=True):
        variance = max(float((drawn[:, 0] - drawn[:, 1]).var()), (MIN_ERROR_IN_ROWS / count) ** 2)
        difference = round(float(np.subtract(*results.metrics[metric])), 12)
        estimates[metric] = Estimate(difference, 0.0, variance, np.inf)
    p_values = [estimate.p_value() for estimate in estimates.values()]
    adjusted = [*holm(p_values[: len(HEADLINE_METRICS)]), *holm(p_values[len(HEADLINE_METRICS) :])]
    return [
        ModelDifference(
            metric=metric,
            difference=estimate.difference,
            interval=estimate.interval(),
            p_value=estimate.p_value(),
            p_adjusted=p_adjusted,
            verdict="inconclusive" if p_adjusted >= ALPHA else "better" if estimate.difference > 0 else "worse",
        )
        for (metric, estimate), p_adjusted in zip(estimates.items(), adjusted, strict=True)
    ]

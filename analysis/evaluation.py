"""Score one model's predictions on a labelled table, and compare two models on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from jttm.analysis.confirmed import scored_rows
from jttm.analysis.results import Reliance, Verdict
from jttm.analysis.significance.inference import ALPHA, MIN_ERROR_IN_ROWS, Estimate, holm, wilson_interval
from jttm.analysis.significance.resampling import resample_rows
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import Flags, Floats, Ints, Split
from jttm.trainables.metrics.classification import classification_metrics, error_rate_gaps
from jttm.trainables.metrics.scores import accuracy, counted_groups, score
from jttm.trainables.store.records import Scores

MAX_MISTAKES = 20


class ModelOutputs(NamedTuple):
    predicted: Ints  # [rows], the model's decision, which need not be the most probable class
    probabilities: Floats  # [rows, classes]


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
    probability: float  # of the predicted label


class ModelDifference(TypedDict):
    """One model's accuracy minus another's, on the same rows."""

    metric: str  # worst_group, average or a group's name
    difference: float
    interval: list[float]
    p_value: float
    p_adjusted: float
    verdict: Verdict


class SecondModel(Scores):
    """The scores of the model given as `against`, and the first model's differences from them."""

    model: str
    comparisons: list[ModelDifference]


class Evaluated(ModelScores):
    """The result of `jttm evaluate`."""

    model: str  # its folder's name, or its name on the hub
    labels: list[str]  # the table's, and then those that only a model has
    mistakes: list[Mistake]  # the most confident ones in the worst group
    reliance: Reliance
    against: SecondModel | None
    warnings: list[str]


def evaluate_model(
    names: Sequence[str], split: Split, outputs: ModelOutputs, by_value: Mapping[str, Mapping[str, Flags]]
) -> ModelScores:
    """Return the scores, their intervals and the other metrics. `by_value` has the rows of each attribute's values."""
    scores = score(split, outputs.predicted)
    counts = scores["groups"]
    attributes = {}
    for attribute, values in by_value.items():
        metrics = {
            value: classification_metrics(
                names, split.labels[rows], outputs.predicted[rows], outputs.probabilities[rows]
            )
            for value, rows in values.items()
        }
        gaps = error_rate_gaps(names, split, outputs.predicted, values)
        attributes[attribute] = AttributeMetrics(values=metrics, gaps=gaps)
    return {
        **scores,
        "worst_group_name": min(counted_groups(scores), key=lambda group: accuracy(counts[group])),
        "intervals": {
            "average": list(wilson_interval(scores["average"], len(split))),
            "groups": {name: list(wilson_interval(accuracy(count), count["total"])) for name, count in counts.items()},
        },
        "metrics": classification_metrics(names, split.labels, *outputs),
        "attributes": attributes,
    }


def worst_group_mistakes(
    names: Sequence[str], split: Split, outputs: ModelOutputs, group: str, texts: Mapping[str, Sequence[str]]
) -> list[Mistake]:
    """Return the group's most confident mistakes."""
    in_group = split.groups.mask[:, split.groups.names.index(group)]
    wrong = np.flatnonzero(in_group & (outputs.predicted != split.labels))
    confidence = outputs.probabilities[np.arange(len(split)), outputs.predicted]
    return [
        {
            "row": int(split.rows[row]),
            "texts": {name: column[row] for name, column in texts.items()},
            "label": names[split.labels[row]],
            "predicted": names[outputs.predicted[row]],
            "probability": float(confidence[row]),
        }
        for row in wrong[np.argsort(-confidence[wrong], kind="stable")[:MAX_MISTAKES]]
    ]


def compare_models(split: Split, first: ModelOutputs, second: ModelOutputs) -> list[ModelDifference]:
    """Return the first model's accuracy minus the second's: in the worst group, on average, and in each group.

    These two models are what is compared, and not the methods that trained them, so only the rows are resampled. Holm's
    adjustment runs over the two headline metrics, and separately over the groups.
    """
    rows = scored_rows(split)
    correct = np.stack([first.predicted, second.predicted]) == split.labels
    results = Results.of_predictions("", ["first", "second"], rows, correct)
    groups = range(len(rows.groups))
    draws = resample_rows(correct, rows.group_mask, groups, np.random.default_rng(0), counted=rows.counted)
    estimates = {}
    for metric, drawn in zip([*HEADLINE_METRICS, *map(group_metric, rows.groups)], draws, strict=True):
        variance = max(float((drawn[:, 0] - drawn[:, 1]).var()), (MIN_ERROR_IN_ROWS / results.count_rows(metric)) ** 2)
        estimates[metric] = Estimate(round(float(np.subtract(*results.metrics[metric])), 12), 0.0, variance, np.inf)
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

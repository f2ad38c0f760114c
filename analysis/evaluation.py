"""Score one model's predictions on a labelled table, and compare two models on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jttm.analysis.confirmed import scored_rows
from jttm.analysis.significance.inference import ALPHA, MIN_ERROR_IN_ROWS, Estimate, holm, wilson_interval
from jttm.analysis.significance.resampling import resample_rows
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import Flags, Floats, Ints, Split
from jttm.trainables.metrics.classification import classification_metrics, error_rate_gaps
from jttm.trainables.metrics.scores import accuracy, counted_groups, score

MAX_MISTAKES = 20


class ModelOutputs(NamedTuple):
    predicted: Ints  # [rows]
    probabilities: Floats  # [rows, classes]


def evaluate_model(
    names: Sequence[str], split: Split, outputs: ModelOutputs, by_value: Mapping[str, Mapping[str, Flags]]
) -> dict[str, Any]:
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
        attributes[attribute] = {"values": metrics, "gaps": error_rate_gaps(names, split, outputs.predicted, values)}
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
) -> list[dict[str, Any]]:
    """Return the group's most confident mistakes."""
    wrong = np.flatnonzero(split.group_mask[:, split.groups.index(group)] & (outputs.predicted != split.labels))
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


def compare_models(split: Split, first: ModelOutputs, second: ModelOutputs) -> dict[str, Any]:
    """Return the second model's scores, and the first minus the second on each metric.

    These two models are what is compared, and not the methods that trained them, so only the rows are resampled. Holm's
    adjustment runs over the two headline metrics, and separately over the groups.
    """
    rows = scored_rows(split)
    correct = np.stack([first.predicted, second.predicted]) == split.labels
    results = Results.of_predictions("", ["first", "second"], rows, correct)
    groups = range(len(rows.groups))
    draws = resample_rows(
        correct, rows.group_mask, groups, np.random.default_rng(0), min_group_size=rows.min_group_size
    )
    comparisons: list[dict[str, Any]] = []
    for metric, drawn in zip([*HEADLINE_METRICS, *map(group_metric, rows.groups)], draws, strict=True):
        variance = max(float((drawn[:, 0] - drawn[:, 1]).var()), (MIN_ERROR_IN_ROWS / results.count_rows(metric)) ** 2)
        estimate = Estimate(round(float(np.subtract(*results.metrics[metric])), 12), 0.0, variance, np.inf)
        figures = {"difference": estimate.difference, "interval": estimate.interval(), "p_value": estimate.p_value()}
        comparisons.append({"metric": metric, **figures})
    for family in (comparisons[: len(HEADLINE_METRICS)], comparisons[len(HEADLINE_METRICS) :]):
        for comparison, p_adjusted in zip(family, holm([each["p_value"] for each in family]), strict=True):
            direction = "better" if comparison["difference"] > 0 else "worse"
            comparison |= {"p_adjusted": p_adjusted, "verdict": direction if p_adjusted < ALPHA else "inconclusive"}
    return {**score(split, second.predicted), "comparisons": comparisons}

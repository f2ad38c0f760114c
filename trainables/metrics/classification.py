"""Metrics beyond accuracy: error rates, precision, recall, F1, AUC, calibration and the confusion matrix."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from jttm.trainables.data.split import MISSING, Flags, Floats, Ints, Split

CALIBRATION_BINS = 15


def classification_metrics(
    names: Sequence[str], labels: Ints, predicted: Ints, probabilities: Floats, weights: Floats | None = None
) -> dict[str, Any]:
    """Return the metrics of some rows. Each class is taken against all others, and an undefined value is None.

    The macro averages are over the classes that have rows. In them, a class that is never predicted has precision 0.
    `weights` applies to every rate, but not to the counts.
    Every trial needs these, and scikit-learn's functions took a quarter of a small study's time to check their input.
    """
    shape = len(names), len(names)
    cells = np.ravel_multi_index((labels, predicted), shape)
    confusion = np.bincount(cells, minlength=len(names) ** 2).reshape(shape)
    weighted = np.bincount(cells, weights, len(names) ** 2).reshape(shape)
    sizes = confusion.sum(axis=1)
    hits, true_totals, predicted_totals = weighted.diagonal(), weighted.sum(axis=1), weighted.sum(axis=0)
    precision, recall, f1 = (
        np.divide(hits, totals, out=np.zeros(len(names)), where=totals > 0)
        for totals in (predicted_totals, true_totals, (true_totals + predicted_totals) / 2)
    )
    by_class: dict[str, dict[str, Any]] = {}
    for index, name in enumerate(names):
        rows = int(sizes[index])
        others = len(labels) - rows
        is_class = labels == index
        by_class[name] = {
            "rows": rows,
            "other_rows": others,
            "precision": float(precision[index]) if confusion[:, index].any() else None,
            "recall": float(recall[index]) if rows else None,
            "f1": float(f1[index]) if rows else None,
            "false_positive_rate": _share(predicted == index, ~is_class, weights) if others else None,
            "false_negative_rate": float(1 - recall[index]) if rows else None,
            "auc": None,
        }
        if rows and others:
            by_class[name]["auc"] = _auc(is_class, probabilities[:, index], weights)
    aucs = [metrics["auc"] for metrics in by_class.values() if metrics["auc"] is not None]
    confidence = probabilities[np.arange(len(labels)), predicted]
    return {
        "macro_f1": float(f1[sizes > 0].mean()),
        "macro_precision": float(precision[sizes > 0].mean()),
        "macro_recall": float(recall[sizes > 0].mean()),
        "auc": fmean(aucs) if aucs else None,
        "calibration_error": calibration_error(confidence, predicted == labels, weights),
        "classes": by_class,
        "confusion": confusion.tolist(),
    }


def _auc(is_class: Flags, scores: Floats, weights: Floats | None) -> float:
    """Return the chance that a row of the class scores above another row. A tie counts as half."""
    rank = np.unique(scores, return_inverse=True)[1]
    weights = np.ones(len(scores)) if weights is None else weights
    own, others = np.bincount(rank, weights * is_class), np.bincount(rank, weights * ~is_class)
    return min(1.0, float(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum())))


def calibration_error(confidence: Floats, is_correct: Flags, weights: Floats | None) -> float:
    """Return the expected calibration error: how far confidence is from accuracy, within bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    weights = np.ones(len(bins)) if weights is None else weights
    return float(np.abs(np.bincount(bins, weights * (confidence - is_correct))).sum() / weights.sum())


def error_rate_gaps(
    names: Sequence[str], split: Split, predicted: Ints, by_value: Mapping[str, Flags]
) -> dict[str, dict[str, float | None]]:
    """Return, for each class and error rate, the highest rate minus the lowest among the rows of `by_value`.

    A rate from fewer than `split.groups.min_size` rows is left out, and so is that of the rows without a value, unless
    the groups count those.
    """
    compared = [
        rows for name, rows in by_value.items() if split.groups.counts_missing or MISSING not in name.split("/")
    ]

    def gap(is_error: Flags, among: Flags) -> float | None:
        parts = [among & rows for rows in compared]
        rates = [_share(is_error, rows, split.weights) for rows in parts if rows.sum() >= split.groups.min_size]
        return float(np.ptp(rates)) if len(rates) > 1 else None

    return {
        name: {
            "false_positive_rate": gap(predicted == index, split.labels != index),
            "false_negative_rate": gap(predicted != index, split.labels == index),
        }
        for index, name in enumerate(names)
    }


def false_positive_rates(names: Sequence[str], split: Split, predicted: Ints) -> dict[str, float | None]:
    others = {name: split.labels != index for index, name in enumerate(names)}
    return {
        name: _share(predicted == index, rows, split.weights) if rows.any() else None
        for index, (name, rows) in enumerate(others.items())
    }


def _share(flags: Flags, among: Flags, weights: Floats | None) -> float:
    return float(np.average(flags[among], weights=None if weights is None else weights[among]))

"""Metrics beyond accuracy: error rates, precision, recall, F1, AUC, calibration and the confusion matrix."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from jttm.trainables.data.split import Floats, Ints

CALIBRATION_BINS = 15
ERROR_RATES = {"false_positive_rate": "other_rows", "false_negative_rate": "rows"}  # each with its denominator


def classification_metrics(
    names: Sequence[str], labels: Ints, predicted: Ints, probabilities: Floats
) -> dict[str, Any]:
    """Return the metrics of some rows. Each class is taken against all others, and an undefined value is None.

    The macro averages are over the classes that have rows. In them, a class that is never predicted has precision 0.
    """
    classes = np.arange(len(names))
    confusion = confusion_matrix(labels, predicted, labels=classes)
    precision, recall, f1, sizes = precision_recall_fscore_support(labels, predicted, labels=classes, zero_division=0)
    false_positives = confusion.sum(axis=0) - confusion.diagonal()
    by_class: dict[str, dict[str, Any]] = {}
    for index, name in enumerate(names):
        rows = int(sizes[index])
        others = len(labels) - rows
        by_class[name] = {
            "rows": rows,
            "other_rows": others,
            "precision": float(precision[index]) if confusion[:, index].any() else None,
            "recall": float(recall[index]) if rows else None,
            "f1": float(f1[index]) if rows else None,
            "false_positive_rate": float(false_positives[index] / others) if others else None,
            "false_negative_rate": float(1 - recall[index]) if rows else None,
            "auc": float(roc_auc_score(labels == index, probabilities[:, index])) if rows and others else None,
        }
    aucs = [metrics["auc"] for metrics in by_class.values() if metrics["auc"] is not None]
    confidence = probabilities[np.arange(len(labels)), predicted]
    return {
        "macro_f1": float(f1[sizes > 0].mean()),
        "macro_precision": float(precision[sizes > 0].mean()),
        "macro_recall": float(recall[sizes > 0].mean()),
        "auc": fmean(aucs) if aucs else None,
        "calibration_error": calibration_error(confidence, predicted == labels),
        "classes": by_class,
        "confusion": confusion.tolist(),
    }


def calibration_error(confidence: Floats, is_correct: Any) -> float:
    """Return the expected calibration error: how far confidence is from accuracy, within bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins))


def error_rate_gaps(by_value: Mapping[str, Mapping[str, Any]], min_rows: int) -> dict[str, dict[str, float | None]]:
    """Return, for each class and error rate, the highest rate minus the lowest among an attribute's values.

    `by_value` holds each value's `classification_metrics`. A rate from fewer than `min_rows` rows is left out.
    """

    def gap(name: str, rate: str) -> float | None:
        of_class = [metrics["classes"][name] for metrics in by_value.values()]
        rates = [metrics[rate] for metrics in of_class if metrics[ERROR_RATES[rate]] >= min_rows]
        return float(np.ptp(rates)) if len(rates) > 1 else None

    return {name: {rate: gap(name, rate) for rate in ERROR_RATES} for name in next(iter(by_value.values()))["classes"]}

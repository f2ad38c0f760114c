"""Turn a model's outputs into probabilities that hold at the training split's mix of groups.

A model that serves its worst group favours rare classes, so its softmax gives the decision but is no probability. The
probabilities are softmax(logits / temperature + offsets).
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import scipy

from jttm.trainables.data.split import Floats, Split

# These are the standard deviations of the normal priors.
LOG_TEMPERATURE_SPREAD = 1.0
OFFSET_SPREAD = 3.0
MAX_LOG_TEMPERATURE = 10.0
MIN_CLASS_ROWS = 0.5  # A class without training rows counts as this many.


class Calibration(TypedDict):
    """A model's probabilities are softmax(logits / temperature + offsets)."""

    temperature: float
    offsets: dict[str, float]  # by label; the largest is 0


def calibrate(calibration: Calibration, labels: Sequence[str], outputs: Floats) -> Floats:
    """Return the probabilities [rows, classes]. `outputs` is the softmax of the model's logits."""
    offsets = [calibration["offsets"][label] for label in labels]
    return np.asarray(scipy.special.softmax(_logits(outputs) / calibration["temperature"] + offsets, axis=1))


def decision_factors(calibration: Calibration) -> dict[str, float]:
    """Return each label's factor. The model decides for the label whose probability times its factor is largest."""
    return {label: float(np.exp(-offset)) for label, offset in calibration["offsets"].items()}


def fit_calibration(labels: Sequence[str], train: Split, validation: Split, outputs: Floats) -> Calibration:
    """Minimise the log loss of the validation rows at the training mix. `outputs` is the model's softmax on them.

    The temperature's prior is centred on 1. An offset's prior is centred on the correction of the class's mean output
    to its share, which is 0 for a calibrated model, and the log of the share for one that treats all classes alike.
    """
    logits = scipy.special.log_softmax(_logits(outputs), axis=1)
    shares = _class_shares(train, len(labels))
    weights = training_mix_weights(train, validation, len(labels))
    mean_outputs = weights @ np.exp(logits)

    # A class without validation rows keeps the model's outputs as its target, scaled down to its share if they exceed
    # it. The log loss alone would give it no probability at all.
    is_absent = np.bincount(validation.labels, minlength=len(labels)) == 0
    targets = np.exp(logits) * np.minimum(1, shares / mean_outputs) * is_absent
    targets[np.arange(len(validation)), validation.labels] = np.maximum(0, 1 - targets.sum(axis=1))
    centres = np.log(np.clip(weights @ targets / mean_outputs, shares.min(), 1 / shares.min()))

    # Unequal weights leave the evidence of fewer rows, which is Kish's effective sample size.
    row_weights = (weights / (weights @ weights))[:, None]
    prior_means = np.append(0.0, centres)
    precisions = np.append(LOG_TEMPERATURE_SPREAD, np.full(len(labels), OFFSET_SPREAD)) ** -2

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        scaled = logits / np.exp(values[0])
        log_probabilities = scipy.special.log_softmax(scaled + values[1:], axis=1)
        errors = row_weights * (np.exp(log_probabilities) * targets.sum(axis=1, keepdims=True) - targets)
        distances = values - prior_means
        loss = -(row_weights * targets * log_probabilities).sum() + precisions @ distances**2 / 2
        return float(loss), np.append(-(errors * scaled).sum(), errors.sum(axis=0)) + precisions * distances

    bounds = [(-MAX_LOG_TEMPERATURE, MAX_LOG_TEMPERATURE), *[(-np.inf, np.inf)] * len(labels)]
    fitted = scipy.optimize.minimize(
        loss_and_gradient, prior_means, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12
    ).x
    offsets = np.round(fitted[1:] - fitted[1:].max(), 6)
    return {
        "temperature": float(f"{np.exp(fitted[0]):.6g}"),
        "offsets": dict(zip(labels, offsets.tolist(), strict=True)),
    }


def training_mix_weights(train: Split, validation: Split, classes: int) -> Floats:
    """Return weights [rows] that sum to 1, and give the validation rows the training split's mix.

    Each class gets its share. Within a class, the groups that both splits have get theirs, and other rows keep their
    weight. A row in several groups is divided equally among them, so overlapping groups are matched only roughly.
    """
    weights = _row_weights(validation)
    train_columns = {key: index for index, key in enumerate(train.groups.keys) if train.groups.sizes[index]}
    for label, share in enumerate(_class_shares(train, classes)):
        in_class = validation.labels == label
        columns = np.flatnonzero(validation.groups.mask[in_class].any(axis=0))
        shared = [index for index in columns if validation.groups.keys[index] in train_columns]
        if shared:
            in_train = train.groups.mask[:, [train_columns[validation.groups.keys[index]] for index in shared]]
            wanted = _row_weights(train) @ (in_train / np.maximum(1, in_train.sum(axis=1, keepdims=True)))
            members = validation.groups.mask[:, shared]
            rows = members.any(axis=1)
            parts = members[rows] * (weights[rows] / members[rows].sum(axis=1))[:, None]
            weights[rows] = parts / parts.sum(axis=0) @ (wanted / wanted.sum()) * parts.sum()
        if in_class.any():
            weights[in_class] *= share / weights[in_class].sum()
    return np.asarray(weights / weights.sum())


def _class_shares(train: Split, classes: int) -> Floats:
    weights = _row_weights(train)
    totals = np.bincount(train.labels, weights, minlength=classes)
    totals[totals == 0] = MIN_CLASS_ROWS * weights.mean()
    return np.asarray(totals / totals.sum())


def _row_weights(split: Split) -> Floats:
    return np.ones(len(split)) if split.weights is None else split.weights.astype(float)


def _logits(outputs: Floats) -> Floats:
    """Return the logits, up to a constant in each row."""
    return np.asarray(np.log(np.maximum(outputs, np.finfo(np.float32).smallest_subnormal), dtype=float))

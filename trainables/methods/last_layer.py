"""Fit a classifier's last linear layer on frozen embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from jttm.trainables.data.split import Flags, Floats, Ints

# A feature that hardly varies is not scaled up to the others, because that would amplify its rounding errors.
MIN_RELATIVE_SCALE = 1e-3
MAX_ITERATIONS = 500


class LastLayer(NamedTuple):
    weight: Floats  # [classes, width]
    bias: Floats  # [classes]

    @classmethod
    def zeros(cls, classes: int, width: int) -> Self:
        return cls(np.zeros((classes, width)), np.zeros(classes))

    @classmethod
    def mean_of(cls, layers: list[Self]) -> Self:
        weight = np.mean([layer.weight for layer in layers], axis=0)
        bias = np.mean([layer.bias for layer in layers], axis=0)
        return cls(weight, bias)

    def logits(self, embeddings: Floats) -> Floats:
        return embeddings @ self.weight.T + self.bias

    def probabilities(self, embeddings: Floats) -> Floats:
        return np.asarray(scipy.special.softmax(self.logits(embeddings), axis=1), np.float32)


@dataclass(frozen=True)
class Embedded:
    """The rows that a layer is fitted on."""

    embeddings: Floats  # [rows, width]
    labels: Ints
    group_mask: Flags  # [rows, groups of at least min_group_size]; training rows come without columns

    def take(self, rows: Ints | Flags) -> Self:
        """Return these rows, without the groups that are then empty."""
        group_mask = self.group_mask[rows]
        return type(self)(self.embeddings[rows], self.labels[rows], group_mask[:, group_mask.any(axis=0)])


def standardisation(embeddings: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the scale that give each feature a mean of 0 and a deviation of 1."""
    largest = max(embeddings.max(), -embeddings.min())
    return embeddings.mean(axis=0), np.maximum(embeddings.std(axis=0), MIN_RELATIVE_SCALE * (largest or 1.0))


def logistic_regression(
    embeddings: Floats, labels: Ints, weights: Floats, penalty: float, anchor: LastLayer
) -> LastLayer:
    """Minimise the weighted sum of cross-entropies plus `penalty` times the squared distance from `anchor`.

    scikit-learn's regression does not serve here: it only penalises the distance from zero, and it leaves out the
    classes that the rows lack.
    """
    rows = np.arange(len(labels))

    def flatten(layer: LastLayer) -> Floats:
        return np.column_stack([layer.weight, layer.bias]).ravel()

    def unflatten(values: Floats) -> LastLayer:
        matrix = values.reshape(len(anchor.bias), -1)
        return LastLayer(matrix[:, :-1], matrix[:, -1])

    centre = flatten(anchor)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        log_probabilities = scipy.special.log_softmax(unflatten(values).logits(embeddings), axis=1)
        offset = values - centre
        residuals = np.exp(log_probabilities)
        residuals[rows, labels] -= 1
        residuals *= weights[:, None]
        gradient = flatten(LastLayer(residuals.T @ embeddings, residuals.sum(axis=0)))
        loss = penalty * offset @ offset - weights @ log_probabilities[rows, labels]
        return float(loss), gradient + 2 * penalty * offset

    options = {"maxiter": MAX_ITERATIONS}
    result = scipy.optimize.minimize(loss_and_gradient, centre, jac=True, method="L-BFGS-B", options=options)
    return unflatten(result.x)


def stratified_folds(strata: Ints, folds: int, rng: np.random.Generator, families: Ints | None = None) -> Ints:
    """Assign each row to a random fold, with every stratum spread evenly over the folds.

    A family then goes to the fold of its first row, unless that would leave only one fold.
    """
    order = np.lexsort((rng.random(len(strata)), strata))
    fold_of_row = np.empty(len(strata), np.int64)
    fold_of_row[order] = np.arange(len(strata)) % folds
    if families is None:
        return fold_of_row
    _, first_rows, family_of_row = np.unique(families, return_index=True, return_inverse=True)
    by_family: Ints = fold_of_row[first_rows[family_of_row]]
    return by_family if np.ptp(by_family) else fold_of_row


def cross_fitted_logits(
    rows: Embedded,
    folds: int,
    rng: np.random.Generator,
    fit: Callable[[list[Flags]], list[LastLayer]],
    families: Ints | None = None,
) -> Floats:
    """Return each row's logits from a layer fitted on the other folds. `fit` returns a layer for each mask."""
    label_and_groups = np.column_stack([rows.labels, np.packbits(rows.group_mask, axis=1)])
    strata = np.unique(label_and_groups, axis=0, return_inverse=True)[1].ravel()
    fold_of_row = stratified_folds(strata, folds, rng, families)
    parts = [fold_of_row != fold for fold in np.unique(fold_of_row)]
    by_fold = [layer.logits(rows.embeddings[~part]) for part, layer in zip(parts, fit(parts), strict=True)]
    logits = np.empty((len(fold_of_row), by_fold[0].shape[1]))
    logits[np.argsort(fold_of_row, kind="stable")] = np.concatenate(by_fold)
    return logits

"""A classifier's last linear layer, fitted anew on frozen embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from jttm.trainables.data.split import Flags, Floats, Ints

# A unit that hardly varies is not scaled up to the others, or the layer would read its rounding errors.
LEAST_RELATIVE_SCALE = 1e-3
MOST_ITERATIONS = 500


@dataclass(frozen=True)
class LastLayer:
    weight: Floats  # [classes, width]
    bias: Floats

    @classmethod
    def zeros(cls, classes: int, width: int) -> Self:
        return cls(np.zeros((classes, width)), np.zeros(classes))

    @classmethod
    def mean_of(cls, layers: list[Self]) -> Self:
        return cls(np.mean([own.weight for own in layers], axis=0), np.mean([own.bias for own in layers], axis=0))

    def logits(self, embeddings: Floats) -> Floats:
        return embeddings @ self.weight.T + self.bias


@dataclass(frozen=True)
class Embedded:
    """The rows that a layer is fitted on."""

    embeddings: Floats  # [rows, width]
    labels: Ints
    group_mask: Flags  # [rows, groups], of the groups that count; no columns where the method may not read them

    def take(self, rows: Ints | Flags) -> Self:
        group_mask = self.group_mask[rows]
        return type(self)(self.embeddings[rows], self.labels[rows], group_mask[:, group_mask.any(axis=0)])


def on_standardised(embeddings: Floats, fit: Callable[[Floats], LastLayer]) -> LastLayer:
    """Fit on units of mean 0 and deviation 1, and return the same layer for the embeddings as they are."""
    mean, deviation = embeddings.mean(axis=0), embeddings.std(axis=0)
    scale = np.maximum(deviation, LEAST_RELATIVE_SCALE * (np.abs(embeddings).max() or 1.0))
    layer = fit((embeddings - mean) / scale)
    weight = layer.weight / scale
    return LastLayer(weight, layer.bias - weight @ mean)


def logistic_regression(
    embeddings: Floats,
    labels: Ints,
    weights: Floats,
    penalty: float,
    anchor: LastLayer,
    start: LastLayer | None = None,
    free_bias: bool = False,
) -> LastLayer:
    """Minimise the weighted sum of cross-entropies plus `penalty` times the squared distance from `anchor`.

    scikit-learn's can only be held near zero, and only for the classes that the rows have.
    """
    rows = np.arange(len(labels))

    def flat(layer: LastLayer) -> Floats:
        return np.column_stack([layer.weight, layer.bias]).ravel()

    def layer_of(values: Floats) -> LastLayer:
        matrix = values.reshape(len(anchor.bias), -1)
        return LastLayer(matrix[:, :-1], matrix[:, -1])

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        logs, moved = log_softmax(layer_of(values).logits(embeddings), axis=1), (values - centre) * is_held
        residuals = np.exp(logs)
        residuals[rows, labels] -= 1
        residuals *= weights[:, None]
        gradient = flat(LastLayer(residuals.T @ embeddings, residuals.sum(axis=0)))
        return float(penalty * moved @ moved - weights @ logs[rows, labels]), gradient + 2 * penalty * moved

    centre = flat(anchor)
    is_held = flat(LastLayer(np.ones_like(anchor.weight), np.full_like(anchor.bias, not free_bias)))
    options = {"maxiter": MOST_ITERATIONS}
    return layer_of(minimize(loss_and_gradient, flat(start or anchor), jac=True, method="L-BFGS-B", options=options).x)


def deal(strata: Ints, parts: int, generator: np.random.Generator) -> Ints:
    """Each row's part, at random, with every stratum spread evenly over the parts."""
    order = np.lexsort((generator.random(len(strata)), strata))
    part = np.empty(len(strata), np.int64)
    part[order] = np.arange(len(strata)) % parts
    return part


def cross_fitted_logits(
    rows: Embedded, folds: int, generator: np.random.Generator, fit: Callable[[Embedded], LastLayer]
) -> Floats:
    """Each row's logits, from a layer that was fitted on the other folds."""
    kinds = np.column_stack([rows.labels, np.packbits(rows.group_mask, axis=1)])
    fold = deal(np.unique(kinds, axis=0, return_inverse=True)[1].ravel(), folds, generator)
    by_fold = [fit(rows.take(fold != own)).logits(rows.embeddings[fold == own]) for own in np.unique(fold)]
    logits = np.empty((len(fold), by_fold[0].shape[1]))
    logits[np.argsort(fold, kind="stable")] = np.concatenate(by_fold)
    return logits

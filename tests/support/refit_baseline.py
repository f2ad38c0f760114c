"""The refits as commit 77d2e8e computes them: one fold at a time, in float64, with SciPy and scikit-learn."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods import dfr, group_refit
from jttm.trainables.methods.last_layer import Embedded, LastLayer, standardisation
from jttm.trainables.parameters import Params


class GroupRefitBaseline(group_refit.GroupRefit):
    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        def fit(features: Floats) -> LastLayer:
            weight_in_group = rows.group_mask / rows.group_mask.sum(axis=0)
            weight_if_ungrouped = ~rows.group_mask.any(axis=1) / len(features)
            log_group_weights = np.zeros(weight_in_group.shape[1])
            layers = [LastLayer.zeros(*layer.weight.shape)]
            for index in range(group_refit.ROUNDS):
                weights = weight_in_group @ softmax(log_group_weights) + weight_if_ungrouped
                layers.append(
                    _l2_regression(features, rows.labels, weights, float(params["refit_penalty"]), layers[-1])
                )
                accuracies = (layers[-1].logits(features).argmax(axis=1) == rows.labels) @ weight_in_group
                log_group_weights -= group_refit.FIRST_STEP / np.sqrt(1 + index / 3) * accuracies
            return LastLayer.mean_of(layers[1 + group_refit.ROUNDS // 2 :])

        return _fit_standardised(rows.embeddings, fit)


class DFRBaseline(dfr.DFR):
    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        drawn = [dfr.balanced_subsample(rows, rng) for _ in range(dfr.SUBSAMPLES)]
        regression = LogisticRegression(C=params["dfr_c"], l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0)

        def fit_one_vs_rest(features: Floats, labels: Ints) -> LastLayer:
            fitted = LastLayer.zeros(*layer.weight.shape)
            for label in range(len(layer.bias)):
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    regression.fit(features, labels == label)
                fitted.weight[label], fitted.bias[label] = regression.coef_[0], regression.intercept_[0]
            return fitted

        def fit(features: Floats) -> LastLayer:
            subsamples = {subsample.tobytes(): subsample for subsample in drawn}.values()
            return LastLayer.mean_of([fit_one_vs_rest(features[chosen], rows.labels[chosen]) for chosen in subsamples])

        return _fit_standardised(rows.embeddings, fit)


def _fit_standardised(embeddings: Floats, fit: Callable[[Floats], LastLayer]) -> LastLayer:
    mean, scale = standardisation(embeddings)
    layer = fit((embeddings - mean) / scale)
    return LastLayer(layer.weight / scale, layer.bias - layer.weight / scale @ mean)


def _l2_regression(features: Floats, labels: Ints, weights: Floats, penalty: float, start: LastLayer) -> LastLayer:
    rows = np.arange(len(labels))

    def unflatten(values: Floats) -> LastLayer:
        matrix = values.reshape(len(start.bias), -1)
        return LastLayer(matrix[:, :-1], matrix[:, -1])

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        layer = unflatten(values)
        log_probabilities = log_softmax(layer.logits(features), axis=1)
        residuals = np.exp(log_probabilities)
        residuals[rows, labels] -= 1
        residuals *= weights[:, None]
        gradient = np.column_stack([residuals.T @ features + 2 * penalty * layer.weight, residuals.sum(axis=0)])
        return penalty * np.square(layer.weight).sum() - weights @ log_probabilities[rows, labels], gradient.ravel()

    first = np.column_stack(start).ravel()
    return unflatten(minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options={"maxiter": 500}).x)

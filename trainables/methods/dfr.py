import warnings
from collections.abc import Mapping

import numpy as np

from jttm.trainables.config.parameters import Float, Parameter, Params
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods.base import BuiltInRefit
from jttm.trainables.methods.last_layer import Embedded, LastLayer, fit_standardised

SUBSAMPLES = 20
UNSEEN_CLASS_LOGIT = -100.0


class DFR(BuiltInRefit):
    """Deep feature reweighting: train as usual, then refit the last layer on group-balanced validation rows.

    Kirichenko et al. 2023. The layer is the mean of L1 logistic regressions on several balanced subsamples. `dfr_c` is
    the inverse of the penalty, like scikit-learn's `C`.
    """

    name = "dfr"
    parameters: Mapping[str, Parameter] = {"dfr_c": Float(0.01, 30, log=True, default=3, minimum=1e-6, maximum=1e6)}
    refit_parameters = ("dfr_c",)
    validation_folds = 2
    refits_best_epoch = True

    def refit_last_layer(self, params: Params, rows: Embedded, layer: LastLayer, rng: np.random.Generator) -> LastLayer:
        drawn = [balanced_subsample(rows, rng) for _ in range(SUBSAMPLES)]
        # If the groups are of one size and do not overlap, every subsample is the same, and one fit is enough.
        subsamples = {subsample.tobytes(): subsample for subsample in drawn}.values()

        def fit(features: Floats) -> LastLayer:
            layers = [
                _fit_one_vs_rest(features[subsample], rows.labels[subsample], len(layer.bias), float(params["dfr_c"]))
                for subsample in subsamples
            ]
            return LastLayer.mean_of(layers)

        return fit_standardised(rows.embeddings, fit)


def balanced_subsample(rows: Embedded, rng: np.random.Generator) -> Ints:
    """Draw as many rows from each group as the smallest group has."""
    size = rows.group_mask.sum(axis=0).min()
    drawn = [rng.choice(np.flatnonzero(members), size, replace=False) for members in rows.group_mask.T]
    return np.sort(np.concatenate(drawn))


def _fit_one_vs_rest(features: Floats, labels: Ints, classes: int, c: float) -> LastLayer:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    layer = LastLayer.zeros(classes, features.shape[1])
    for label in range(classes):
        in_class = labels == label
        if not in_class.any():
            layer.bias[label] = UNSEEN_CLASS_LOGIT
        elif not in_class.all():
            regression = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                regression.fit(features, in_class)
            layer.weight[label] = regression.coef_[0]
            layer.bias[label] = regression.intercept_[0]
    return layer

"""DFR (Kirichenko et al. 2023): freeze ERM, and average L1 logistic regressions on balanced samples of validation."""

import warnings

import numpy as np

from jttm.trainables.config.parameters import Number, Params, Rule
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods.base import Method, Refit
from jttm.trainables.methods.erm import ERM
from jttm.trainables.methods.last_layer import Embedded, LastLayer, on_standardised

RULES: dict[str, Rule] = {"dfr_c": Number(1e-6, 1e6)}  # the inverse of the penalty, as in scikit-learn

SUBSAMPLES = 20
UNSEEN_CLASS_LOGIT = -100.0


def balanced_subsample(rows: Embedded, generator: np.random.Generator) -> Ints:
    """As many rows of each group as the smallest has."""
    size = rows.group_mask.sum(axis=0).min()
    drawn = [generator.choice(np.flatnonzero(members), size, replace=False) for members in rows.group_mask.T]
    return np.sort(np.concatenate(drawn))


def _each_against_the_rest(embeddings: Floats, labels: Ints, classes: int, c: float) -> LastLayer:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    layer = LastLayer.zeros(classes, embeddings.shape[1])
    for label in range(classes):
        is_own = labels == label
        if not is_own.any():
            layer.bias[label] = UNSEEN_CLASS_LOGIT
        elif not is_own.all():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0)
                fitted.fit(embeddings, is_own)
            layer.weight[label], layer.bias[label] = fitted.coef_[0], fitted.intercept_[0]
    return layer


def _fit(params: Params, rows: Embedded, old: LastLayer, generator: np.random.Generator) -> LastLayer:
    # Where the groups are of one size and do not overlap, every subsample is the same.
    subsamples = {(own := balanced_subsample(rows, generator)).tobytes(): own for _ in range(SUBSAMPLES)}.values()
    classes, c = len(old.bias), float(params["dfr_c"])
    return on_standardised(
        rows.embeddings,
        lambda units: LastLayer.mean_of(
            [_each_against_the_rest(units[own], rows.labels[own], classes, c) for own in subsamples]
        ),
    )


DFR = Method(
    "dfr",
    rules=lambda scale: RULES,
    weigh=ERM.weigh,
    needs_stage1=False,
    refit=Refit(RULES, _fit, validation_folds=2, on_chosen_epoch=True),
)

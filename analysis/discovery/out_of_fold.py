"""Predict rows with small models that were not trained on them, nor on their families."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jttm.trainables.data.split import Floats, Ints

FOLDS = 3
# In a bag of words, a rule's column has this value. It is penalised less than a word's, as a network learns it first.
RULE_WEIGHT = 3.0

# Given training inputs, their labels, the number of classes and new inputs, it returns probabilities [rows, classes].
Fit = Callable[[Any, Ints, int, Any], Floats]


def out_of_fold(fit: Fit, inputs: Any, labels: Ints, classes: int, families: Ints, training_rows: int) -> Floats:
    """Return every row's probabilities. Only the first `training_rows` rows are ever trained on."""
    distinct, families = np.unique(families, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[families] % FOLDS
    probabilities = np.full((len(labels), classes), 1 / classes)
    for fold in np.unique(folds):
        trained = np.flatnonzero(folds[:training_rows] != fold)
        if len(np.unique(labels[trained])) > 1:
            probabilities[folds == fold] = fit(inputs[trained], labels[trained], classes, inputs[folds == fold])
    return probabilities


def fit_bag_of_words(inputs: Any, labels: Ints, classes: int, new_inputs: Any) -> Floats:
    """Fit a logistic regression on sparse 0/1 columns."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        model = LogisticRegression(C=0.3, max_iter=60).fit(inputs, labels)
    probabilities = np.zeros((new_inputs.shape[0], classes))
    probabilities[:, model.classes_] = model.predict_proba(new_inputs)
    return probabilities

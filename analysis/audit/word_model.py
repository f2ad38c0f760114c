"""A second opinion on the labels of text pairs, from the words in which the two texts differ."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods.last_layer import stratified_folds

FOLDS = 5
MOST_FITTED_ROWS = 30_000
_WORD = re.compile(r"\w+")


def label_probabilities(first: Sequence[str], second: Sequence[str], labels: Ints, rows: Ints) -> Floats:
    """For each of `rows`, how probable its label is to a logistic regression that was not fitted on it."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    generator = np.random.default_rng(0)
    sample = generator.permutation(len(labels))[:MOST_FITTED_ROWS]
    used = np.union1d(sample, rows)
    features, labels = _features([first[row] for row in used], [second[row] for row in used]), labels[used]
    fold, in_sample, is_asked = stratified_folds(labels, FOLDS, generator), np.isin(used, sample), np.isin(used, rows)
    probabilities = np.ones(len(used))
    for own in range(FOLDS):
        fitted, asked = in_sample & (fold != own), np.flatnonzero(is_asked & (fold == own))
        if len(asked) and len(np.unique(labels[fitted])) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = LogisticRegression().fit(features[fitted], labels[fitted])
            is_label = model.classes_ == labels[asked, None]
            probabilities[asked] = (model.predict_proba(features[asked]) * is_label).sum(axis=1)
    return probabilities[np.searchsorted(used, rows)]


def _features(first: Sequence[str], second: Sequence[str]) -> Any:
    """TF-IDF of the words that each text has alone, and curves of how much the two share."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import SplineTransformer, normalize

    # The empty word keeps the vocabulary from being empty.
    words = TfidfVectorizer(analyzer=lambda text: ["", *_WORD.findall(text.lower())], binary=True, norm=None)
    both = words.fit_transform([*first, *second])
    sides = both[: len(first)], both[len(first) :]
    shared = sides[0].minimum(sides[1])
    covered = [np.asarray(shared.sum(axis=1) / side.sum(axis=1)) for side in sides]
    cosine = np.asarray(normalize(sides[0]).multiply(normalize(sides[1])).sum(axis=1))
    curves = SplineTransformer(knots=np.linspace([0] * 3, [1] * 3, 4)).fit_transform(np.hstack([*covered, cosine]))
    return sparse.hstack([*(normalize(side - shared) for side in sides), curves], format="csr")

"""Score the labels of text pairs with a logistic regression on the words in which the two texts differ."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.methods.last_layer import stratified_folds

FOLDS = 5
MAX_FITTED_ROWS = 30_000
_WORD = re.compile(r"\w+")


def label_probabilities(first: Sequence[str], second: Sequence[str], labels: Ints, rows: Ints) -> Floats:
    """Return the probability of the label of each of `rows`, from a model that was not fitted on that row."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    generator = np.random.default_rng(0)
    sample = generator.permutation(len(labels))[:MAX_FITTED_ROWS]
    used = np.union1d(sample, rows)
    features = _build_features([first[row] for row in used], [second[row] for row in used])
    labels = labels[used]
    folds = stratified_folds(labels, FOLDS, generator)
    in_sample = np.isin(used, sample)
    is_requested = np.isin(used, rows)
    probabilities = np.ones(len(used))
    for fold in range(FOLDS):
        to_fit = in_sample & (folds != fold)
        to_score = np.flatnonzero(is_requested & (folds == fold))
        if len(to_score) and len(np.unique(labels[to_fit])) > 1:
            # The products are small, so more threads would only wait for each other.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
                model = LogisticRegression(solver="newton-cg").fit(features[to_fit], labels[to_fit])
            is_label = model.classes_ == labels[to_score, None]
            probabilities[to_score] = (model.predict_proba(features[to_score]) * is_label).sum(axis=1)
    return probabilities[np.searchsorted(used, rows)]


def _build_features(first: Sequence[str], second: Sequence[str]) -> Any:
    """Return the TF-IDF of the words that only one text has, and splines of three measures of the texts' overlap."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import SplineTransformer, normalize

    # Every text gets the empty word, because scikit-learn rejects an empty vocabulary.
    vectorizer = TfidfVectorizer(analyzer=lambda text: ["", *_WORD.findall(text.lower())], binary=True, norm=None)
    words = vectorizer.fit_transform([*first, *second])
    first_words = words[: len(first)]
    second_words = words[len(first) :]
    shared = first_words.minimum(second_words)
    overlaps = [np.asarray(shared.sum(axis=1) / side.sum(axis=1)) for side in (first_words, second_words)]
    cosine = np.asarray(normalize(first_words).multiply(normalize(second_words)).sum(axis=1))
    splines = SplineTransformer(knots=np.linspace([0] * 3, [1] * 3, 4)).fit_transform(np.hstack([*overlaps, cosine]))
    return sparse.hstack([normalize(first_words - shared), normalize(second_words - shared), splines], format="csr")

"""Flip a share of each class's labels, at random or where the text suggests another label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.public_sets import Record
from jttm.trainables.data.split import Floats


class Noise(NamedTuple):
    share: float = 0.0
    by_text: bool = False

    def __str__(self) -> str:
        return f"{100 * self.share:.0f}-{'text' if self.by_text else 'random'}" if self.share else "clean"


NOISES = {str(noise): noise for noise in [Noise(), Noise(0.1), Noise(0.2), Noise(0.1, True), Noise(0.2, True)]}


def flipped(rows: Sequence[Record], text: Sequence[str], noise: Noise, seed: int = 0) -> list[Record]:
    """Return the rows with wrong labels.

    With `by_text`, a row and its new label are drawn in proportion to the probability that a word model, which was not
    trained on that row, gives that label. So hard rows are flipped most often, as people would.
    """
    names, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    chances = _word_model(rows, text) if noise.by_text else np.ones((len(rows), len(names)))
    chances[np.arange(len(rows)), labels] = 0
    generator = np.random.default_rng([seed, round(100 * noise.share), noise.by_text])
    given = labels.copy()
    for label in range(len(names)):
        members = np.flatnonzero(labels == label)
        weights = chances[members].sum(axis=1)
        for row in generator.choice(members, round(noise.share * len(members)), False, weights / weights.sum()):
            given[row] = generator.choice(len(names), p=chances[row] / chances[row].sum())
    return [row | {"label": str(names[label])} for row, label in zip(rows, given, strict=True)]


def _word_model(rows: Sequence[Record], text: Sequence[str]) -> Floats:
    counts = TfidfVectorizer(sublinear_tf=True).fit_transform(" ".join(row[name] for name in text) for row in rows)
    model = LogisticRegression(max_iter=1000)
    return np.asarray(cross_val_predict(model, counts, [row["label"] for row in rows], method="predict_proba"))

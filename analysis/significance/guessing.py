"""Test whether predictions tell anything about the labels. If not, a better worst group is only a fairer guess."""

import numpy as np

from jttm.analysis.results import GuessingTest
from jttm.analysis.significance.inference import ALPHA, TOLERANCE
from jttm.trainables.data.split import Floats, Ints

SHUFFLES = 999


def against_guessing(predicted: Ints, labels: Ints, weights: Floats | None = None, looks: int = 1) -> GuessingTest:
    """Return the one-sided permutation test of the mean balanced accuracy of `predicted` [seeds, rows].

    The seeds share the rows, so each shuffle of the labels is the same for all of them.
    """
    classes, class_of_row = np.unique(labels, return_inverse=True)
    weights = np.ones(len(labels)) if weights is None else weights
    shares = weights / np.bincount(class_of_row, weights)[class_of_row] / len(classes)

    def balanced_accuracy(order: Ints) -> float:
        return float(((predicted == labels[order]).mean(axis=0) * shares[order]).sum())

    observed = balanced_accuracy(np.arange(len(labels)))
    generator = np.random.default_rng(0)
    as_good = sum(balanced_accuracy(generator.permutation(len(labels))) > observed - TOLERANCE for _ in range(SHUFFLES))
    p_adjusted = min(1.0, looks * (1 + as_good) / (1 + SHUFFLES))
    return GuessingTest(
        balanced_accuracy=observed,
        guessing=float(np.isin(predicted, classes).mean() / len(classes)),
        p_adjusted=p_adjusted,
        learnt=p_adjusted < ALPHA,
    )

"""Test whether predictions tell anything about the labels. If not, a better worst group is only a fairer guess."""

import numpy as np

from jttm.analysis.results import GuessingTest
from jttm.analysis.significance.inference import ALPHA, TOLERANCE
from jttm.trainables.data.split import Floats, Ints

DRAWS = 999


def against_guessing(
    predicted: Ints, labels: Ints, weights: Floats | None = None, looks: int = 1, families: Ints | None = None
) -> GuessingTest:
    """Return the one-sided test of the mean balanced accuracy of `predicted` [seeds, rows].

    Its lead over guessing is a sum over the rows. If predictions and labels are unrelated, a family's part of that sum
    is as likely to be negative, so the sum is compared with sums in which each family has a random sign.
    """
    classes, class_of_row = np.unique(labels, return_inverse=True)
    weights = np.ones(len(labels)) if weights is None else weights
    shares = weights / weights.sum()
    balanced_shares = weights / np.bincount(class_of_row, weights)[class_of_row] / len(classes)
    is_correct = (predicted == labels).mean(axis=0)
    is_known_class = np.isin(predicted, classes).mean(axis=0)
    predicted_shares = np.bincount(predicted.ravel(), np.tile(shares, len(predicted)), classes.max() + 1)
    guessing = float(shares @ is_known_class) / len(classes)

    lead = balanced_shares * (is_correct - predicted_shares[labels] / len(predicted))
    lead -= shares * (is_known_class / len(classes) - guessing)
    by_family = lead if families is None else np.bincount(np.unique(families, return_inverse=True)[1], lead)
    generator = np.random.default_rng(0)
    # A sum is as large as the observed one if the families whose signs were turned add up to 0 or less.
    as_good = sum(by_family @ generator.integers(2, size=len(by_family)) < TOLERANCE for _ in range(DRAWS))
    p_adjusted = min(1.0, looks * (1 + int(as_good)) / (1 + DRAWS))
    return GuessingTest(
        balanced_accuracy=float(balanced_shares @ is_correct),
        guessing=guessing,
        p_adjusted=p_adjusted,
        learnt=p_adjusted < ALPHA,
    )

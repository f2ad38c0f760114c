"""Decide which training rows are Mahalanobis outliers, on each scale of `mahalanobis_threshold`."""

import math

import numpy as np
import scipy

from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.data.stage1_rows import Stage1Rows
from jttm.trainables.parameters import POSITIVE, Number, Rule
from jttm.trainables.spec import ThresholdScale

THRESHOLD_RULES: dict[ThresholdScale, Rule] = {
    "quantile": Number(0, 1),
    "error_share": Number(0, 1),
    "distance": Number(0),
    "paper": POSITIVE,
}

# The authors' rule: a row is an outlier if the chi-square tail of (squared distance) ** 0.33 is below 0.001.
PAPER_EXPONENT = 0.33
PAPER_TAIL = 0.001
# Duplicates, and the rows of a class of two, are equally far. Rounding must not pick outliers among them.
TIE_TOLERANCE = 1e-5


def cutoffs(rows: Stage1Rows, labels: Ints, threshold: float, scale: ThresholdScale) -> tuple[Floats, Floats]:
    """Return each row's distance on this scale, and for each class the distance above which a row is an outlier."""
    limits = np.full(labels.max() + 1, threshold, dtype=float)
    if scale == "paper":
        limits[:] = scipy.special.chdtri(threshold, PAPER_TAIL) ** (1 / PAPER_EXPONENT / 2)
        return rows.paper_distance, limits
    if scale == "quantile":
        for label in np.unique(labels):
            limits[label] = np.quantile(rows.distance[labels == label], threshold) * (1 + TIE_TOLERANCE)
    if scale == "error_share":
        for label in range(len(limits)):
            errors = rows.distance[(labels == label) & (rows.predicted != labels)]
            limits[label] = _limit_for_share(errors, threshold)
    return rows.distance, limits


def _limit_for_share(distances: Floats, share: float) -> float:
    """Return the distance that the farthest `share` of these errors exceed. Their number is rounded down."""
    count = math.floor(round(share * len(distances), 9))
    if count == 0:
        return math.inf
    return 0.0 if count == len(distances) else float(np.sort(distances)[-count - 1]) * (1 + TIE_TOLERANCE)


def is_outlier(rows: Stage1Rows, labels: Ints, threshold: float, scale: ThresholdScale) -> Flags:
    distances, limits = cutoffs(rows, labels, threshold, scale)
    return distances > limits[labels]

"""What stage 1 saw in each training row, and which rows are outliers on each threshold scale."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from jttm.trainables.corpus import Flags, Floats, Ints
from jttm.trainables.parameters import POSITIVE, Number, Rule
from jttm.trainables.recipe import ThresholdScale

THRESHOLD_RULES: dict[ThresholdScale, Rule] = {"quantile": Number(0, 1), "distance": Number(0), "paper": POSITIVE}

PAPER_EXPONENT = 0.33
PAPER_TAIL = 0.001
# In a class with no more rows than dimensions every row is equally far. Rounding must not pick outliers there.
TIE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Stage1Rows:
    """Every training row after one epoch of stage 1, in eval mode."""

    predicted: Ints
    probability: Floats  # of the row's given label
    distance: Floats
    paper_distance: Floats


def is_outlier(rows: Stage1Rows, labels: Ints, threshold: float, scale: ThresholdScale) -> Flags:
    if scale == "distance":
        return rows.distance > threshold
    if scale == "paper":
        return np.asarray(chdtrc(threshold, (rows.paper_distance**2) ** PAPER_EXPONENT) < PAPER_TAIL)
    limits = np.zeros(labels.max() + 1)
    for label in np.unique(labels):
        limits[label] = np.quantile(rows.distance[labels == label], threshold)
    return rows.distance > limits[labels] * (1 + TIE_TOLERANCE)

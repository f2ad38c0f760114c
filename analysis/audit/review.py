"""The paper's blind review, which tests whether outliers have wrong labels more often than other errors do."""

from collections.abc import Mapping

import numpy as np
import scipy

from jttm.analysis.filtering import Distances
from jttm.analysis.results import Review, WrongLabelRate
from jttm.analysis.significance.inference import wilson_interval
from jttm.trainables.data.split import Ints
from jttm.trainables.errors import InputError

MAX_ROWS_PER_KIND = 100


def blind_sample(rows: Distances, seed: int) -> Ints:
    """Return the indices of up to 100 outliers and 100 other errors, shuffled together."""
    generator = np.random.default_rng(seed)
    drawn = []
    for kind, mask in {"outliers": rows.outliers, "other errors": rows.errors & ~rows.outliers}.items():
        if not mask.any():
            raise InputError(f"stage 1 has no {kind} to sample at this threshold; try another --threshold")
        drawn.append(generator.permutation(np.flatnonzero(mask))[:MAX_ROWS_PER_KIND])
    return generator.permutation(np.concatenate(drawn))


def review_rates(rows: Distances, is_wrong: Mapping[int, bool]) -> Review:
    """Return the rate of wrong labels among outliers and among other errors, and the p-value of their difference.

    `is_wrong` holds the answer for each reviewed error, by its index in the training split.
    """
    is_outlier = rows.outliers
    outliers = _rate([wrong for index, wrong in is_wrong.items() if is_outlier[index]])
    others = _rate([wrong for index, wrong in is_wrong.items() if not is_outlier[index]])
    counts = [[rate["wrong"], rate["reviewed"] - rate["wrong"]] for rate in (outliers, others)]
    p_value = float(scipy.stats.fisher_exact(counts).pvalue) if outliers["reviewed"] and others["reviewed"] else None
    return {"outliers": outliers, "other_errors": others, "p_value": p_value}


def _rate(answers: list[bool]) -> WrongLabelRate:
    rate = sum(answers) / len(answers) if answers else None
    interval = None if rate is None else list(wilson_interval(rate, len(answers)))
    return {"reviewed": len(answers), "wrong": sum(answers), "rate": rate, "interval": interval}

"""The paper's blind review, which tests whether outliers have wrong labels more often than other errors do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import fisher_exact

from jttm.analysis.filtering import Distances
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


def review_rates(rows: Distances, is_wrong: Mapping[int, bool]) -> dict[str, Any]:
    """Return the rate of wrong labels among outliers and among other errors, and the p-value of their difference.

    `is_wrong` holds the answer for each reviewed error, by its index in the training split.
    """
    rates: dict[str, Any] = {}
    outliers = rows.outliers
    for kind, is_outlier in (("outliers", True), ("other_errors", False)):
        answers = [wrong for index, wrong in is_wrong.items() if outliers[index] == is_outlier]
        rate = sum(answers) / len(answers) if answers else None
        interval = None if rate is None else list(wilson_interval(rate, len(answers)))
        rates[kind] = {"reviewed": len(answers), "wrong": sum(answers), "rate": rate, "interval": interval}
    counts = [[result["wrong"], result["reviewed"] - result["wrong"]] for result in rates.values()]
    has_both_kinds = all(map(sum, counts))
    return rates | {"p_value": float(fisher_exact(counts).pvalue) if has_both_kinds else None}

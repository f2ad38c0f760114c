"""The paper's blind review: are an outlier's labels wrong more often than other errors'?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import fisher_exact

from jttm.analysis.filtering import Distances
from jttm.analysis.significance.inference import wilson_interval
from jttm.trainables.data.split import Ints
from jttm.trainables.errors import InputError

ROWS_OF_EACH_KIND = 100


def blind_sample(seen: Distances, seed: int) -> Ints:
    """Up to 100 outliers and 100 other errors, in an order that does not tell which is which."""
    generator, drawn = np.random.default_rng(seed), []
    for kind, members in {"outliers": seen.outliers, "other errors": seen.errors & ~seen.outliers}.items():
        if not members.any():
            raise InputError(f"stage 1 has no {kind} to sample at this threshold; give another --threshold")
        drawn.append(generator.permutation(np.flatnonzero(members))[:ROWS_OF_EACH_KIND])
    return generator.permutation(np.concatenate(drawn))


def review_rates(seen: Distances, is_wrong: Mapping[int, bool]) -> dict[str, Any]:
    """`is_wrong` holds the reviewed errors, by their place among the training rows."""
    rates: dict[str, Any] = {}
    outliers = seen.outliers
    for kind, is_outlier in (("outliers", True), ("other_errors", False)):
        answers = [wrong for place, wrong in is_wrong.items() if outliers[place] == is_outlier]
        rate = sum(answers) / len(answers) if answers else None
        interval = None if rate is None else list(wilson_interval(rate, len(answers)))
        rates[kind] = {"reviewed": len(answers), "wrong": sum(answers), "rate": rate, "interval": interval}
    counts = [[own["wrong"], own["reviewed"] - own["wrong"]] for own in rates.values()]
    return rates | {"p_value": float(fisher_exact(counts).pvalue) if all(map(sum, counts)) else None}

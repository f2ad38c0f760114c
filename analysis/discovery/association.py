"""Measure and test whether a feature goes with an outcome, within strata of rows."""

from typing import Any

import numpy as np
from scipy import sparse, stats

from jttm.trainables.data.split import Flags, Floats, Ints

MAX_EXACT_VARIANCE = 400  # Above this variance, the normal approximation is close.


def z_scores(features: Any, targets: Ints, classes: int, strata: Ints) -> Floats:
    """Return the Cochran-Mantel-Haenszel z of each column of the sparse 0/1 matrix [rows, features] and each class."""
    in_stratum = _one_hot(strata, strata.max() + 1)
    in_class = _one_hot(targets, classes)
    sizes = np.maximum(np.bincount(strata), 1)
    shares = (in_stratum.T @ in_class).toarray() / sizes[:, None]
    counts = sparse.csr_array(features.T @ in_stratum)
    excess = (features.T @ in_class).toarray() - counts @ shares
    size = sizes[counts.indices]
    counts.data *= (size - counts.data) / np.maximum(size - 1, 1)
    return np.asarray(excess / np.sqrt(counts @ (shares * (1 - shares)) + 1e-9))


def z_score(feature: Flags, outcome: Flags, strata: Ints) -> float:
    return float(z_scores(sparse.csc_array(feature[:, None], dtype=float), outcome.astype(np.int64), 2, strata)[0, 1])


def one_sided_p(feature: Flags, outcome: Flags, strata: Ints) -> float:
    """Return the chance of this many rows with both or more, if the outcome were shuffled within each stratum."""
    size, with_feature, with_outcome = (np.bincount(strata, each) for each in (np.ones(len(strata)), feature, outcome))
    varies = (with_feature % np.maximum(size, 1) > 0) & (with_outcome % np.maximum(size, 1) > 0)
    if not varies.any():
        return 1.0
    observed = int((feature & outcome & varies[strata]).sum())
    size, with_feature, with_outcome = size[varies], with_feature[varies], with_outcome[varies]
    means = with_feature * with_outcome / size
    variance = (means * (1 - with_outcome / size) * (size - with_feature) / (size - 1)).sum()
    if variance > MAX_EXACT_VARIANCE:
        return float(stats.norm.sf((observed - 0.5 - means.sum()) / np.sqrt(variance)))
    chances = np.ones(1)
    for rows, features, outcomes in zip(size, with_feature, with_outcome, strict=True):
        counts = np.arange(min(features, outcomes) + 1)
        of_stratum = np.exp(stats.hypergeom.logpmf(counts, rows, features, outcomes))
        observed -= int(np.argmax(of_stratum > 0))
        chances = np.convolve(chances, np.trim_zeros(of_stratum))
    return min(1.0, float(chances[max(0, observed) :].sum()))


def refined(strata: Ints, feature: Flags) -> Ints:
    """Return the strata, each divided by the feature."""
    return np.asarray(np.unique(2 * strata + feature, return_inverse=True)[1])


def _one_hot(codes: Ints, width: int) -> Any:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), width))

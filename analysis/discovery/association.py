"""Measure and test whether a feature goes with an outcome, within strata of rows."""

from typing import Any

import numpy as np
import scipy
from scipy import sparse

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


def design_effects(features: Any, clusters: Ints) -> Floats:
    """Return, for each column of the sparse 0/1 matrix, by what factor clusters of rows raise its sum's variance."""
    in_cluster = _one_hot(clusters, clusters.max() + 1)
    counts, sizes = features.T @ in_cluster, np.bincount(clusters)
    shares = np.asarray(features.mean(axis=0))
    between = counts.power(2).sum(axis=1) - 2 * shares * (counts @ sizes) + shares**2 * (sizes @ sizes)
    return np.asarray(np.maximum(between / np.maximum(len(clusters) * shares * (1 - shares), 1e-9), 1))


def one_sided_p(feature: Flags, outcome: Flags, strata: Ints, families: Ints | None = None) -> float:
    """Return the chance of this many rows with both or more, if the outcome were shuffled within each stratum.

    The rows of a family count as one, unless they differ among themselves as independent rows do.
    """
    if not len(strata):
        return 1.0
    weights = None if families is None else _independent_shares(feature, outcome, strata, families)
    cells = np.bincount(4 * strata + 2 * feature + outcome, weights, 4 * (strata.max() + 1))
    neither, outcome_alone, feature_alone, both = np.rint(cells).reshape(-1, 4).T
    with_feature, with_outcome = feature_alone + both, outcome_alone + both
    size = neither + outcome_alone + with_feature
    varies = (with_feature % np.maximum(size, 1) > 0) & (with_outcome % np.maximum(size, 1) > 0)
    if not varies.any():
        return 1.0
    observed = int(both[varies].sum())
    size, with_feature, with_outcome = size[varies], with_feature[varies], with_outcome[varies]
    means = with_feature * with_outcome / size
    variance = (means * (1 - with_outcome / size) * (size - with_feature) / (size - 1)).sum()
    if variance > MAX_EXACT_VARIANCE:
        return float(scipy.stats.norm.sf((observed - 0.5 - means.sum()) / np.sqrt(variance)))
    chances = np.ones(1)
    for rows, features, outcomes in zip(size, with_feature, with_outcome, strict=True):
        counts = np.arange(min(features, outcomes) + 1)
        of_stratum = np.exp(scipy.stats.hypergeom.logpmf(counts, rows, features, outcomes))
        observed -= int(np.argmax(of_stratum > 0))
        chances = np.convolve(chances, np.trim_zeros(of_stratum))
    return min(1.0, float(chances[max(0, observed) :].sum()))


def _independent_shares(feature: Flags, outcome: Flags, strata: Ints, families: Ints) -> Floats:
    """Return how much of an independent row each row is worth, by Rao and Scott's first-order correction.

    Each family first gets a weight of 1. All weights then rise by the factor by which the rows' contributions to the
    covariance cancel within families.
    """
    _, families, sizes = np.unique(families, return_inverse=True, return_counts=True)
    weights = 1 / sizes[families]

    def centred(flags: Flags) -> Floats:
        return np.asarray(flags - np.bincount(strata, weights * flags)[strata] / np.bincount(strata, weights)[strata])

    products = centred(feature) * centred(outcome)
    between = (np.bincount(families, weights * products) ** 2).sum()
    return np.asarray(weights * np.clip(weights @ products**2 / max(between, 1e-12), 1, sizes.mean()))


def refined(strata: Ints, feature: Flags) -> Ints:
    """Return the strata, each divided by the feature."""
    return np.asarray(np.unique(2 * strata + feature, return_inverse=True)[1])


def _one_hot(codes: Ints, width: int) -> Any:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), width))

"""Bootstrap the test rows within their groups."""

from collections.abc import Sequence

import numpy as np

from jttm.trainables.data.split import Flags, Floats, Ints

DRAWS = 2000
MAX_CELLS_PER_BLOCK = 2_000_000


def resample_rows(
    correct: Flags,
    group_mask: Flags,
    groups: Sequence[int],
    generator: np.random.Generator,
    draws: int = DRAWS,
    counted: Flags | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Return worst-group accuracy, average accuracy and the accuracy of each of `groups`, on resampled rows.

    `correct` is [runs, rows], and the result is [2 + len(groups), draws, runs]. Within a draw, all runs get the same
    rows, and each run's worst group is determined again. A row is replaced only by a row in exactly the same groups, so
    each group keeps its size even if groups overlap. `weights` apply to the average.

    Resampling n rows shows only (n - 1)/n of their mean's variance, so the draws are spread out to make up for that.
    A row that is alone in its groups shows none. It varies by its distance from the mean that it is part of.
    """
    runs, rows = correct.shape
    patterns, stratum_of = np.unique(group_mask, axis=0, return_inverse=True)
    strata = [correct[:, stratum_of.ravel() == index].T.astype(np.float32) for index in range(len(patterns))]
    sizes = group_mask.sum(axis=0)[:, None, None]
    group_means = (group_mask.T.astype(np.float32) @ correct.T)[:, None] / sizes  # [groups, 1, runs]
    overall_mean = np.average(correct, 1, weights)
    weights = np.ones(rows) if weights is None else weights / weights.mean()
    stratum_weights = [weights[stratum_of.ravel() == index] for index in range(len(patterns))]
    block = max(1, MAX_CELLS_PER_BLOCK // max(*map(len, strata), runs * len(sizes)))
    result = np.empty((2 + len(groups), draws, runs))
    for start in range(0, draws, block):
        count = min(block, draws - start)
        by_group = np.zeros((len(sizes), count, runs))
        overall = np.zeros((count, runs))
        for pattern, stratum, row_weights in zip(patterns, strata, stratum_weights, strict=True):
            size = len(stratum)
            weight = row_weights.mean()
            observed = stratum.sum(axis=0)
            if size == 1:
                signs = generator.choice([-1.0, 1.0], (count, 1))
                by_group[pattern] += observed + signs * (observed - group_means[pattern])
                overall += weight * (observed + signs * (observed - overall_mean))
            else:
                times = _times_drawn(size, count, generator).astype(np.float32)
                spread = np.sqrt(size / (size - 1))
                correct_counts = observed + (times @ stratum - observed) * spread
                by_group[pattern] += correct_counts
                overall += weight * correct_counts
                if np.ptp(row_weights):  # A row's extra weight moves the average by its distance from it.
                    overall += (1 + (times - 1) * spread) * (row_weights - weight) @ (stratum - overall_mean)
        by_group /= sizes
        worst = (by_group if counted is None else by_group[counted]).min(axis=0)
        result[:, start : start + count] = [worst, overall / rows, *by_group[list(groups)]]
    return result


def _times_drawn(rows: int, draws: int, generator: np.random.Generator) -> Ints:
    """Return how many times each row is picked in each draw [draws, rows]."""
    drawn = generator.integers(rows, size=(draws, rows)) + rows * np.arange(draws)[:, None]
    return np.bincount(drawn.ravel(), minlength=draws * rows).reshape(draws, rows)

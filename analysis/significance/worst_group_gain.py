"""Test whether a change to one model raises its worst group, on the rows that the change was cross-fitted on.

The gain in the lowest observed accuracy is no test of that. A group that is low by chance is low in every fold, so
every fold's fit raises it, and the lowest observed accuracy rises although the lowest true one falls.

The worst group gains if, and only if, every group afterwards scores above some group before. So each group's accuracy
after is tested against every group's accuracy before, and all groups must pass (an intersection-union test, Berger
1982). A group's p-value is Bonferroni's bound on the chance that any of its comparisons is as good as its best one. A
comparison that it loses keeps its negative mean there, so groups that were far ahead cost no power.
"""

import numpy as np
import scipy

from jttm.analysis.significance.inference import MIN_ERROR_IN_ROWS
from jttm.analysis.significance.resampling import independent_rows, resample_rows
from jttm.trainables.data.split import Flags, Ints


def worst_group_gain_p(before: Flags, after: Flags, group_mask: Flags, families: Ints | None = None) -> float:
    """Return the one-sided p-value. `before` and `after` say which rows are correct, and every group counts."""
    correct = np.stack([before, after])
    members = list(map(np.flatnonzero, group_mask.T))
    old, new = np.transpose([correct[:, rows].mean(axis=1) for rows in members])
    counts = np.array([len(rows) if families is None else independent_rows(families[rows]) for rows in members])
    draws = resample_rows(correct, group_mask, range(len(members)), np.random.default_rng(0), families=families)[2:]
    old_errors, new_errors = np.moveaxis(draws - draws.mean(axis=1, keepdims=True), 2, 0)  # each [groups, draws]

    # These are [groups after, groups before].
    covariances = new_errors @ old_errors.T / draws.shape[1]
    variances = new_errors.var(axis=1)[:, None] + old_errors.var(axis=1) - 2 * covariances
    fewest = np.minimum(counts[:, None], counts)
    t = (new[:, None] - old) / np.sqrt(np.maximum(variances, (MIN_ERROR_IN_ROWS / fewest) ** 2))
    chances = scipy.stats.t.sf(t.max(axis=1, keepdims=True) - np.minimum(t, 0), np.maximum(1, fewest - 1))
    return float(np.clip(chances.sum(axis=1).max(), np.finfo(float).tiny, 1))

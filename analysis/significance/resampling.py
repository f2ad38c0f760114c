"""Bootstrap accuracies over families of test rows. A row without near-duplicates is a family of one."""

from collections.abc import Sequence

import numpy as np
import scipy

from jttm.trainables.data.split import Flags, Floats, Ints

DRAWS = 2000
MAX_CELLS_PER_BLOCK = 4_000_000


def resample_rows(
    correct: Flags,
    group_mask: Flags,
    groups: Sequence[int],
    generator: np.random.Generator,
    draws: int = DRAWS,
    counted: Flags | None = None,
    weights: Floats | None = None,
    families: Ints | None = None,
) -> Floats:
    """Return worst-group accuracy, average accuracy and the accuracy of each of `groups`, on resampled rows.

    `correct` is [runs, rows], and the result is [2 + len(groups), draws, runs]. `weights` apply to the average.

    This is the wild cluster bootstrap: a draw gives each family a random sign, and moves each accuracy by the signed
    residuals of its families. All runs and groups get the same signs, and each run's worst group is determined again.
    """
    runs, rows = correct.shape
    family_of_row = np.arange(rows) if families is None else np.unique(families, return_inverse=True)[1]
    family_count = int(family_of_row.max()) + 1
    row_weights = np.ones(rows) if weights is None else weights
    strata = np.unique(np.packbits(group_mask, axis=1), axis=0, return_inverse=True)[1].ravel()
    average = _Mean(correct, row_weights, family_of_row, strata)
    members = map(np.flatnonzero, group_mask.T)
    by_group = [_Mean(correct[:, chosen], np.ones(len(chosen)), family_of_row[chosen]) for chosen in members]
    is_counted = np.ones(len(by_group), bool) if counted is None else counted

    result = np.empty((2 + len(groups), draws, runs))
    block = max(1, MAX_CELLS_PER_BLOCK // max(family_count, runs * len(by_group)))
    for start in range(0, draws, block):
        shape = family_count, min(block, draws - start)
        signs = generator.integers(2, size=shape, dtype=np.int8).astype(np.float32) * 2 - 1
        accuracies = np.stack([mean.moved_by(signs) for mean in by_group])
        worst = accuracies[is_counted].min(axis=0)
        result[:, start : start + block] = [worst, average.moved_by(signs), *accuracies[list(groups)]]
    return result


def independent_rows(families: Ints) -> float:
    """Return how many equal families would give a mean as little variance as these do (Kish's effective size)."""
    sizes = np.unique(families, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


class _Mean:
    """A weighted mean of each run's rows, and how much of its error each family holds."""

    def __init__(self, correct: Flags, weights: Floats, families: Ints, strata: Ints | None = None) -> None:
        """A row's residual is its distance from its stratum's mean, because the strata keep their sizes."""
        rows = np.arange(len(weights))
        strata = np.zeros(len(rows), np.int64) if strata is None else strata
        self._mean = np.average(correct, 1, weights)
        self._families, position = np.unique(families, return_inverse=True)
        in_stratum = weights / np.bincount(strata, weights)[strata]
        centres = (scipy.sparse.csr_array((in_stratum, (strata, rows))) @ correct.T)[strata]
        # A family pulls its stratum's mean towards itself, which hides part of its residual. The CR2 correction undoes
        # that. A family that is alone in its stratum would show none, so it is measured from the mean of all rows.
        cell = np.unique(position * len(rows) + strata, return_inverse=True)[1]
        shown = (1 - np.bincount(cell, in_stratum)[cell])[:, None]
        is_alone = shown < 1e-9
        residuals = (correct.T - np.where(is_alone, self._mean, centres)) / np.sqrt(np.where(is_alone, 1, shown))
        self._residuals = (scipy.sparse.csr_array((weights / weights.sum(), (position, rows))) @ residuals).astype(
            np.float32
        )

    def moved_by(self, signs: Floats) -> Floats:
        """Return the mean in each draw [draws, runs], given the signs [families, draws]."""
        return np.asarray(self._mean + signs[self._families].T @ self._residuals)

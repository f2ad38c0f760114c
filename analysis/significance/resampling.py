"""Test rows drawn again within their groups."""

from collections.abc import Sequence

import numpy as np

from jttm.trainables.data.split import Flags, Floats, Ints

DRAWS = 2000
CELLS_PER_BLOCK = 2_000_000


def resample_rows(
    correct: Flags,
    group_mask: Flags,
    groups: Sequence[int],
    generator: np.random.Generator,
    draws: int = DRAWS,
    min_group_size: int = 1,
) -> Floats:
    """[runs, rows] -> [2 + len(groups), draws, runs]: worst group, average, then the accuracy of each of `groups`.

    Every run gets the same rows in a draw, and the worst group is found anew in each. Rows are drawn among those of
    the same groups, so each group keeps its size even where groups overlap.
    """
    runs, rows = correct.shape
    patterns, stratum_of = np.unique(group_mask, axis=0, return_inverse=True)
    strata = [correct[:, stratum_of.ravel() == index].T.astype(np.float32) for index in range(len(patterns))]
    sizes = group_mask.sum(axis=0)[:, None, None]
    block = max(1, CELLS_PER_BLOCK // max(*map(len, strata), runs * len(sizes)))
    result = np.empty((2 + len(groups), draws, runs))
    for start in range(0, draws, block):
        count = min(block, draws - start)
        by_group, overall = np.zeros((len(sizes), count, runs)), np.zeros((count, runs))
        for pattern, stratum in zip(patterns, strata, strict=True):
            right = _times_drawn(len(stratum), count, generator).astype(np.float32) @ stratum
            by_group[pattern] += right
            overall += right
        by_group /= sizes
        worst = by_group[sizes.ravel() >= min_group_size].min(axis=0)
        result[:, start : start + count] = [worst, overall / rows, *by_group[list(groups)]]
    return result


def _times_drawn(rows: int, draws: int, generator: np.random.Generator) -> Ints:
    """[draws, rows]"""
    drawn = generator.integers(rows, size=(draws, rows)) + rows * np.arange(draws)[:, None]
    return np.bincount(drawn.ravel(), minlength=draws * rows).reshape(draws, rows)

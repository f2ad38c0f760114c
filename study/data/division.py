"""Seeded samples and splits, stratified by group.

Their order comes from hashes, not from NumPy's generators, whose streams may change with its version: a study that
is resumed must find the same rows.
"""

from collections.abc import Sequence

import numpy as np

from jttm.study.data.texts import Keys
from jttm.trainables.data.split import Ints


def sample(strata: Ints, count: int, seed: int) -> Ints:
    """`count` rows, in their order: one of each stratum, and the rest in proportion. A larger sample holds them too."""
    luck = _scrambled(np.arange(len(strata), dtype=np.uint64), seed)
    order, sizes = np.lexsort((luck, strata)), np.bincount(strata)
    rank = np.empty(len(strata))
    rank[order] = np.arange(len(strata)) - (sizes.cumsum() - sizes)[strata[order]]
    turn = np.where(rank == 0, 0, (rank + 0.5) / sizes[strata])
    return np.sort(np.lexsort((luck, turn))[:count])


def divide(strata: Ints, keys: Keys, ties: Sequence[Ints], shares: Sequence[float], seed: int) -> Ints:
    """Each row's part, as an index into `shares`. Rows with one key, or one value in any of `ties`, stay together."""
    cluster_of = _clusters([np.unique(keys, return_inverse=True)[1], *ties])
    clusters, sizes = cluster_of.max() + 1, np.bincount(strata)
    luck = np.full(clusters, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(luck, cluster_of, _scrambled(keys, seed))
    rows_of = np.split(np.argsort(strata, kind="stable"), sizes.cumsum()[:-1])
    part_of = np.full(clusters, -1)
    # Small strata choose first, since large ones can make up for what their clusters bring along.
    for stratum in np.argsort(sizes, kind="stable"):
        own, rows = np.unique(cluster_of[rows_of[stratum]], return_counts=True)
        is_free = part_of[own] < 0
        if is_free.any():
            placed = np.bincount(part_of[own[~is_free]], rows[~is_free], len(shares))
            lacking = np.maximum(_quotas(sizes[stratum], shares) - placed, 0)
            order = np.argsort(luck[own[is_free]], kind="stable")
            free, rows = own[is_free][order], rows[is_free][order]
            middles = rows.cumsum() - rows / 2
            part_of[free] = np.searchsorted(lacking.cumsum()[:-1] * rows.sum() / lacking.sum(), middles)
    return part_of[cluster_of]


def _quotas(size: int, shares: Sequence[float]) -> Ints:
    """Each part gets a row of a stratum that has enough. The first part takes what is left, and never nothing."""
    quotas: Ints = np.maximum(np.floor(size * np.array(shares) + 0.5), size >= len(shares)).astype(np.int64)
    quotas[0] = max(1, size - quotas[1:].sum())
    return quotas


def _clusters(ties: Sequence[Ints]) -> Ints:
    """Each of `ties` numbers the rows from 0. Rows that a chain of equal numbers links get one cluster."""
    if len(ties) == 1:
        return ties[0]
    from scipy.sparse import coo_array, csgraph

    starts = np.cumsum([0, *(own.max() + 1 for own in ties)])
    others = np.concatenate([own + start for own, start in zip(ties[1:], starts[1:], strict=False)])
    links = coo_array((np.ones(len(others), bool), (np.tile(ties[0], len(ties) - 1), others)), (starts[-1],) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][ties[0]], np.int64)


def _scrambled(keys: Keys, seed: int) -> Keys:
    """SplitMix64's finaliser."""
    mixed: Keys = keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))

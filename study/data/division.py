"""Seeded samples and splits, stratified by group.

The random order comes from hashes, because NumPy's random streams may change between versions and a resumed study must
get the same rows.
"""

from collections.abc import Sequence

import numpy as np

from jttm.study.data.texts import Keys
from jttm.trainables.data.split import Floats, Ints

MAX_ENRICHED_SHARE = 0.25  # To reach `min_rows`, a drawn split takes at most this share of a stratum.
_UNASSIGNED = -1


def stratified_sample(strata: Ints, count: int, seed: int) -> Ints:
    """Return the sorted indices of `count` rows: one from each stratum first, and the rest in proportion.

    With the same seed, a larger sample contains a smaller one.
    """
    hashes = hash_keys(np.arange(len(strata), dtype=np.uint64), seed)
    order = np.lexsort((hashes, strata))
    sizes = np.bincount(strata)
    starts = sizes.cumsum() - sizes
    rank_in_stratum = np.empty(len(strata))
    rank_in_stratum[order] = np.arange(len(strata)) - starts[strata[order]]
    # Rows are taken by their quantile within their stratum, except that each stratum's first row comes first.
    quantiles = np.where(rank_in_stratum == 0, 0, (rank_in_stratum + 0.5) / sizes[strata])
    return np.sort(np.lexsort((hashes, quantiles))[:count])


def stratified_split(
    strata: Ints, keys: Keys, ties: Sequence[Ints], shares: Sequence[float], seed: int, min_rows: int = 0
) -> Ints:
    """Return each row's split, as an index into `shares`.

    Rows with the same key, or the same value in any array of `ties`, form a cluster, which goes to one split.
    Every split but the first gets `min_rows` rows of each stratum, up to MAX_ENRICHED_SHARE of the stratum.
    """
    _, key_codes = np.unique(keys, return_inverse=True)
    cluster_of_row = join_clusters([key_codes, *ties])
    cluster_count = cluster_of_row.max() + 1
    # A cluster's hash is the smallest among its rows, so it does not depend on the order of the rows.
    cluster_hashes = np.full(cluster_count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(cluster_hashes, cluster_of_row, hash_keys(keys, seed))

    sizes = np.bincount(strata)
    rows_of_stratum = np.split(np.argsort(strata, kind="stable"), sizes.cumsum()[:-1])
    split_of_cluster = np.full(cluster_count, _UNASSIGNED)
    # A cluster can span strata. Small strata go first, because large ones can compensate for rows assigned earlier.
    for stratum in np.argsort(sizes, kind="stable"):
        clusters, row_counts = np.unique(cluster_of_row[rows_of_stratum[stratum]], return_counts=True)
        is_free = split_of_cluster[clusters] == _UNASSIGNED
        if not is_free.any():
            continue
        assigned = np.bincount(split_of_cluster[clusters[~is_free]], row_counts[~is_free], len(shares))
        needed = np.maximum(_quotas(sizes[stratum], shares, min_rows) - assigned, 0)

        # Line up the free clusters in hash order, and cut the line in proportion to the rows that each split needs.
        order = np.argsort(cluster_hashes[clusters[is_free]], kind="stable")
        free_clusters = clusters[is_free][order]
        free_counts = row_counts[is_free][order]
        midpoints = free_counts.cumsum() - free_counts / 2
        cuts = needed.cumsum()[:-1] * free_counts.sum() / needed.sum()
        split_of_cluster[free_clusters] = np.searchsorted(cuts, midpoints)
    return split_of_cluster[cluster_of_row]


def population_weights(strata: Ints, chosen: Ints) -> Floats:
    """Return weights with a mean of 1 for the chosen rows, which give each stratum its share among all rows."""
    of_chosen = strata[chosen]
    weights = np.bincount(strata)[of_chosen] / np.bincount(of_chosen)[of_chosen]
    return np.asarray(weights / weights.mean())


def _quotas(size: int, shares: Sequence[float], min_rows: int) -> Ints:
    """Return how many of a stratum's `size` rows each split should get.

    Every split gets a row if there are enough. The first split gets the remainder, and always at least one row.
    """
    min_quota = max(1 if size >= len(shares) else 0, min(min_rows, int(size * MAX_ENRICHED_SHARE)))
    rounded = np.floor(size * np.array(shares) + 0.5)
    quotas: Ints = np.maximum(rounded, min_quota).astype(np.int64)
    quotas[0] = max(1, size - quotas[1:].sum())
    return quotas


def join_clusters(ties: Sequence[Ints]) -> Ints:
    """Return each row's cluster. Rows that share a code in any array, directly or through other rows, get the same.

    Each array of `ties` has a code for every row, counted from 0.
    """
    if len(ties) == 1:
        return ties[0]
    # The graph has a node for each code of each array. Every row links its code in the first array to its other codes.
    offsets = np.cumsum([0, *(codes.max() + 1 for codes in ties)])
    sources = np.tile(ties[0], len(ties) - 1)
    targets = np.concatenate([codes + offset for codes, offset in zip(ties[1:], offsets[1:], strict=False)])
    return connected_components(sources, targets, offsets[-1])[ties[0]]


def connected_components(sources: Ints, targets: Ints, node_count: int) -> Ints:
    """Return each node's component, as codes from 0, in the graph that has these edges."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(targets), bool), (sources, targets)), (node_count, node_count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def hash_keys(keys: Keys, seed: int) -> Keys:
    """Return a seeded hash of each key, by SplitMix64's finaliser."""
    mixed: Keys = keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))

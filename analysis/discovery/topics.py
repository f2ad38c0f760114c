"""Cluster rows by the mean of their words' pretrained vectors, and describe each cluster by its typical words."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from jttm.analysis.discovery.association import z_scores
from jttm.analysis.discovery.forming import WordVectors, unit_vectors
from jttm.trainables.data.split import Ints

MAX_TOPICS = 16
ROWS_PER_SLICE = 40  # A slice is a topic's rows of one label.
MAX_WORDS = 5000
TYPICAL_WORDS = 6


def find_topics(
    forming: Sequence[Sequence[str]], held_out: Sequence[Sequence[str]], classes: int, vectors: WordVectors
) -> tuple[Ints, list[list[str]]]:
    """Cluster the forming rows, each a list of words. Return each held-out row's topic, and each topic's words."""
    counts = Counter(word for row in forming for word in dict.fromkeys(row))
    words = [word for word, count in counts.most_common(MAX_WORDS) if count > 2]
    topics = min(MAX_TOPICS, min(len(forming), len(held_out)) // (ROWS_PER_SLICE * classes), len(words))
    if topics < 2:
        return np.zeros(len(held_out), np.int64), [[]]
    rarity = np.log(len(forming) / np.array([counts[word] for word in words]))
    word_vectors = vectors(words)
    weighted = unit_vectors(word_vectors, word_vectors.mean(axis=0)) * rarity[:, None]
    bags = [_bag_of_words(rows, words) for rows in (forming, held_out)]
    sums = [bag @ weighted for bag in bags]
    points, new_points = (unit_vectors(each, sums[0].mean(axis=0)) for each in sums)
    with warnings.catch_warnings(action="ignore"):  # A cluster may be empty.
        centres, assigned = scipy.cluster.vq.kmeans2(points, points[:topics], minit="matrix")
    z = z_scores(bags[0], assigned.astype(np.int64), topics, np.zeros(len(points), np.int64))
    typical = [[words[index] for index in np.argsort(-column, kind="stable")[:TYPICAL_WORDS]] for column in z.T]
    return scipy.cluster.vq.vq(new_points, centres)[0].astype(np.int64), typical


def _bag_of_words(rows: Sequence[Sequence[str]], words: Sequence[str]) -> Any:
    index_of = {word: index for index, word in enumerate(words)}
    indices = [sorted({index_of[word] for word in row if word in index_of}) for row in rows]
    offsets = np.cumsum([0, *map(len, indices)])
    flat = np.array([index for row in indices for index in row], np.int64)
    return sparse.csr_array((np.ones(len(flat)), flat, offsets), (len(rows), len(words)))

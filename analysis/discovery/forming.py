"""Form rules from features: the strongest first, and each later one by what it adds to those before it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jttm.analysis.discovery.association import refined, z_scores
from jttm.trainables.data.split import Flags, Floats, Ints

MAX_RULES = 10
MIN_Z = 3.0  # of a rule, and of a word that joins one
MAX_WORDS = 12
WORDS_CONSIDERED = 60
# Two words play the same part if their vectors' cosine is this many deviations above that of two common words.
MIN_SIMILARITY = 3.0
REFERENCE_WORDS = 500

WordVectors = Callable[[Sequence[str]], Floats]  # pretrained, [words, width]


class Feature(NamedTuple):
    """A property that a row has or lacks. `kind` is the key that expresses it under `groups`."""

    kind: str
    columns: tuple[str, ...]
    value: str | float  # the word, the column's value, or the bound of a number
    is_below: bool = False  # for a bound


@dataclass(frozen=True)
class Features:
    all: list[Feature]
    matrix: Any  # sparse by column, 0/1, [rows, features]
    is_term: Flags  # a word or a phrase; in text without spaces, a few characters
    is_word: Flags  # a term of one token

    def rows_with(self, indices: Sequence[int]) -> Flags:
        return np.asarray(self.matrix[:, list(indices)].sum(axis=1) > 0)

    def terms_in(self, columns: tuple[str, ...]) -> Flags:
        return np.asarray(self.is_term & [feature.columns == columns for feature in self.all])


class Formed(NamedTuple):
    """A rule: a row that has any of these features tends to have the class `target`."""

    indices: list[int]
    target: int


def form_rules(features: Features, targets: Ints, classes: int, strata: Ints, vectors: WordVectors) -> Iterator[Formed]:
    is_free = np.ones(len(features.all), bool)
    for _ in range(MAX_RULES):
        z = z_scores(features.matrix, targets, classes, strata) * is_free[:, None]
        if not z.size or z.max() < MIN_Z:
            return
        # Of features that mark the same rows, take the last, which is the longest phrase.
        leader = int(np.flatnonzero(z.max(axis=1) > z.max() - 1e-9)[-1])
        rule = Formed([leader], int(z[leader].argmax()))
        first = features.all[leader]
        if features.is_term[leader]:
            _add_similar_terms(rule, features, is_free, targets == rule.target, strata, vectors)
        elif not isinstance(first.value, str):  # the other bounds of the same number
            is_free &= [feature[:2] != first[:2] for feature in features.all]
        is_free[rule.indices] = False
        strata = refined(strata, features.rows_with(rule.indices))
        yield rule


def _add_similar_terms(
    rule: Formed, features: Features, is_free: Flags, is_target: Flags, strata: Ints, vectors: WordVectors
) -> None:
    """Add the terms that point to the same class, resemble one of the rule's, and make the rule stronger."""

    def z_of(matrix: Any, within: Ints) -> Floats:
        return z_scores(matrix, is_target.astype(np.int64), 2, within)[:, 1]

    def strength(indices: Sequence[int]) -> float:
        return float(z_of(sparse.csc_array(features.rows_with(indices)[:, None], dtype=float), strata)[0])

    in_column = features.terms_in(features.all[rule.indices[0]].columns)
    # Words join words, and phrases join phrases. A phrase's vector resembles that of each of its words.
    pool = np.flatnonzero(in_column & is_free & (features.is_word == features.is_word[rule.indices[0]]))
    z = z_of(features.matrix[:, pool], refined(strata, features.rows_with(rule.indices)))
    strongest = np.argsort(-z, kind="stable")[:WORDS_CONSIDERED]
    terms = [rule.indices[0], *pool[strongest[z[strongest] >= MIN_Z]].tolist()]
    words = np.flatnonzero(in_column & features.is_word)
    common = words[np.argsort(-features.matrix[:, words].sum(axis=0), kind="stable")[:REFERENCE_WORDS]]
    if len(terms) == 1 or len(common) < 3:
        return
    similarity = _similarity(*(vectors([str(features.all[index].value) for index in each]) for each in (terms, common)))
    members = [0]
    for _ in range(MAX_WORDS - 1):
        similar = np.flatnonzero(similarity[members].max(axis=0) >= MIN_SIMILARITY).tolist()
        gains = {index: strength([*rule.indices, terms[index]]) for index in similar if index not in members}
        if not gains or max(gains.values()) <= strength(rule.indices):
            return
        members.append(max(gains, key=gains.__getitem__))
        rule.indices.append(terms[members[-1]])


def unit_vectors(vectors: Floats, centre: Floats) -> Floats:
    centred = vectors - centre
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9))


def _similarity(vectors: Floats, reference: Floats) -> Floats:
    """Return the cosines between `vectors`, in standard deviations of those between the reference vectors."""
    vectors, reference = (unit_vectors(each, reference.mean(axis=0)) for each in (vectors, reference))
    usual = (reference @ reference.T)[np.triu_indices(len(reference), 1)]
    return np.asarray((vectors @ vectors.T - usual.mean()) / max(usual.std(), 1e-9))

"""Form rules from features: the strongest first, and each later one by what it adds to those before it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from jttm.analysis.discovery.association import refined, z_score, z_scores
from jttm.trainables.data.split import Flags, Floats, Ints

MAX_RULES = 10
MIN_Z = 3.0  # A rule needs this z-score, and so does a word that joins one.
NEARLY_AS_STRONG = 0.95
MAX_TERMS = 12
TERMS_CONSIDERED = 100
# Two words play the same part if their vectors' cosine is this many standard deviations of that of common words.
MIN_SIMILARITY = 3.0
MIN_SIMILARITY_TO_FAMILY = 2.0  # This is enough against the mean vector of a rule of FAMILY_SIZE words or more.
FAMILY_SIZE = 3
REFERENCE_WORDS = 500
# With fewer common words than this, their cosines' deviation is taken as USUAL_DEVIATION times that of random vectors.
MIN_REFERENCE_WORDS = 200
USUAL_DEVIATION = 1.4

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
    discounts: Floats  # A z-score is multiplied by this, since the rows of a family are not independent.

    def rows_with(self, indices: Sequence[int]) -> Flags:
        return np.asarray(self.matrix[:, list(indices)].sum(axis=1) > 0)

    def terms_in(self, columns: tuple[str, ...]) -> Flags:
        return np.asarray(self.is_term & [feature.columns == columns for feature in self.all])


class FormedRule(NamedTuple):
    """A rule: a row that has any of these features tends to have the class `target`."""

    indices: list[int]
    target: int


def form_rules(features: Features, targets: Ints, classes: int, strata: Ints, vectors: WordVectors) -> list[FormedRule]:
    is_free = np.ones(len(features.all), bool)
    meanings = cache(partial(_Meanings, features, vectors))
    rules: list[FormedRule] = []
    for _ in range(MAX_RULES):
        within = reduce(refined, [features.rows_with(rule.indices) for rule in rules], strata)
        z = z_scores(features.matrix, targets, classes, within) * (is_free * features.discounts)[:, None]
        if not z.size or z.max() < MIN_Z:
            break
        rule = _leader(features, z)
        first = features.all[rule.indices[0]]
        relative = None
        if features.is_term[rule.indices[0]]:
            _add_similar_terms(rule, features, is_free, targets == rule.target, within, meanings(first.columns))
            relative = next((earlier for earlier in rules if meanings(first.columns).are_related(earlier, rule)), None)
        elif not isinstance(first.value, str):  # the other bounds of the same number
            is_free &= [feature[:2] != first[:2] for feature in features.all]
        is_free[rule.indices] = False
        if relative:
            relative.indices.extend(rule.indices)
        else:
            rules.append(rule)
    return rules


def _leader(features: Features, z: Floats) -> FormedRule:
    """Return the strongest feature. A phrase goes before a part of it that is hardly stronger."""
    best, target = map(int, np.unravel_index(z.argmax(), z.shape))
    if features.is_term[best]:
        close = np.flatnonzero(
            (z[:, target] >= NEARLY_AS_STRONG * z.max()) & features.terms_in(features.all[best].columns)
        )
        best = max(index for index in close.tolist() if str(features.all[best].value) in str(features.all[index].value))
    return FormedRule([best], target)


class _Meanings:
    """Compares the terms of one text column by their pretrained vectors. A phrase has that of its rarest word."""

    def __init__(self, features: Features, vectors: WordVectors, columns: tuple[str, ...]) -> None:
        self.is_term = features.terms_in(columns)
        self._features = features
        self._vectors = vectors
        words = np.flatnonzero(self.is_term & features.is_word)
        counts = features.matrix[:, words].sum(axis=0)
        self._counts = Counter(
            {str(features.all[index].value): count for index, count in zip(words, counts, strict=True)}
        )
        common = vectors([word for word, _ in self._counts.most_common(REFERENCE_WORDS)])
        self._centre = common.mean(axis=0)
        common = unit_vectors(common, self._centre)
        self.deviation = USUAL_DEVIATION / common.shape[1] ** 0.5
        if len(common) >= MIN_REFERENCE_WORDS:
            self.deviation = (common @ common.T)[np.triu_indices(len(common), 1)].std()

    def of(self, indices: Sequence[int]) -> Floats:
        terms = [str(self._features.all[index].value) for index in indices]
        words = [min(term.split() or [term], key=self._counts.__getitem__) for term in terms]
        return unit_vectors(self._vectors(words), self._centre)

    def fit_family(self, vectors: Floats, family: Floats) -> Flags:
        """Return which of the unit vectors resemble the mean of a rule's vectors."""
        centre = family.mean(axis=0)
        is_close = vectors @ centre >= MIN_SIMILARITY_TO_FAMILY * self.deviation * np.linalg.norm(centre)
        return np.asarray(is_close & (len(family) >= FAMILY_SIZE))

    def are_related(self, earlier: FormedRule, later: FormedRule) -> bool:
        are_words = self._features.is_word[[earlier.indices[0], later.indices[0]]].all()
        if earlier.target != later.target or not self.is_term[earlier.indices[0]] or not are_words:
            return False
        centre = unit_vectors(self.of(later.indices).mean(axis=0, keepdims=True), np.zeros(1))
        return bool(self.fit_family(centre, self.of(earlier.indices))[0])


def _add_similar_terms(
    rule: FormedRule, features: Features, is_free: Flags, is_target: Flags, strata: Ints, meanings: _Meanings
) -> None:
    """Add the terms that point to the same class, resemble the rule's, and make the rule stronger."""

    def strength(indices: Sequence[int]) -> float:
        return z_score(features.rows_with(indices), is_target, strata)

    # Words join words, and phrases join phrases. Most phrases that resemble a word are only that word's contexts.
    pool = np.flatnonzero(meanings.is_term & is_free & (features.is_word == features.is_word[rule.indices[0]]))
    within = refined(strata, features.rows_with(rule.indices))
    z = z_scores(features.matrix[:, pool], is_target.astype(np.int64), 2, within)[:, 1] * features.discounts[pool]
    strongest = np.argsort(-z, kind="stable")[:TERMS_CONSIDERED]
    terms = [rule.indices[0], *pool[strongest[z[strongest] >= MIN_Z]].tolist()]
    vectors = meanings.of(terms)
    members = [0]
    for _ in range(MAX_TERMS - 1):
        is_similar = (vectors[members] @ vectors.T).max(axis=0) >= MIN_SIMILARITY * meanings.deviation
        is_similar |= meanings.fit_family(vectors, vectors[members])
        is_similar[members] = False
        gains = {index: strength([*rule.indices, terms[index]]) for index in np.flatnonzero(is_similar).tolist()}
        if not gains or max(gains.values()) <= strength(rule.indices):
            return
        members.append(max(gains, key=gains.__getitem__))
        rule.indices.append(terms[members[-1]])


def unit_vectors(vectors: Floats, centre: Floats) -> Floats:
    centred = vectors - centre
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9))

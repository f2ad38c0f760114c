"""Find families of rows: edits of one text, rows from one template, and pairs that share a text.

Similar texts are found by MinHash with one permutation (Li, Owen and Zhang 2012). The hashes are computed here and not
by a library, because families decide the splits, and a study must get the same splits after any upgrade.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from jttm.study.data.division import connected_components, hash_keys, stratified_sample
from jttm.study.data.rows import Rows
from jttm.study.data.texts import Keys, text_keys
from jttm.trainables.data.split import Flags, Floats, Ints

SHINGLE_LENGTH = 5  # in characters, so that scripts without spaces need no other rule
BINS = 64
BINS_PER_BAND = 2
EMPTY = np.iinfo(np.uint16).max
ROWS_AT_ONCE = 1024
MAX_CHARACTERS = 2000  # of each text; a model reads no further
# Rows are linked if their shingles have the first Jaccard similarity. A family that is too large is formed again with
# the next one, and at last from duplicates alone.
SIMILARITIES = (0.5, 0.65, 0.8, 0.9)
SHARED_TEXT_SIMILARITY = 0.8  # Two pairs that have a text in common count as this similar.
# A larger share of a label's rows would not fit into a drawn split. Such rows are the kind of text that the file is
# made of, and every split needs some.
MAX_SHARE_OF_LABEL = 0.15
# Among rows of one kind, chance alone links long chains. So a family that is beyond both of these limits must be
# distinct: two of its rows must be more similar than two rows of the file, by MIN_EXTRA_SIMILARITY on average.
SMALL_SHARE_OF_LABEL = 0.02
SMALL_ROW_COUNT = 10
MIN_EXTRA_SIMILARITY = 0.25
TRAINING_SAMPLE = 10_000

Signatures = NDArray[np.uint16]  # [rows, BINS]


def find_families(texts: Sequence[Sequence[str]], labels: Ints) -> Ints:
    """Return each row's family, as codes from 0. `texts` has a sequence for each column. Row order plays no part."""
    _, distinct, text_of_row = np.unique(text_keys(texts), return_index=True, return_inverse=True)
    compared = _Texts([[column[row] for row in distinct.tolist()] for column in texts])
    first, second, similarity = map(np.concatenate, zip(*compared.links(), strict=True))
    label_sizes = np.bincount(labels)
    large = np.maximum(1, MAX_SHARE_OF_LABEL * label_sizes)
    small = np.minimum(large, np.maximum(SMALL_ROW_COUNT, SMALL_SHARE_OF_LABEL * label_sizes))
    settled: list[tuple[Ints, Ints]] = []
    for stricter in (*SIMILARITIES[1:], np.inf):
        families = connected_components(first, second, len(distinct))
        is_allowed = _is_within(small, families[text_of_row], labels)
        if not settled:
            is_allowed |= _is_within(large, families[text_of_row], labels) & compared.are_distinct(families)
        is_kept = is_allowed[families[first]]
        settled.append((first[is_kept], second[is_kept]))
        again = ~is_kept & (similarity >= stricter)
        first, second, similarity = first[again], second[again], similarity[again]
    first, second = map(np.concatenate, zip(*settled, strict=True))
    return connected_components(first, second, len(distinct))[text_of_row]


def find_families_beside(rows: Rows, train: Rows) -> Ints:
    """Return the families of a given validation or test split.

    A sample of the training rows takes part, so that a family's size is judged against the data and not this split.
    """
    sample = train.take(stratified_sample(train.parts[0].codes, TRAINING_SAMPLE, seed=0))
    texts = [[*own, *other] for own, other in zip(rows.texts, sample.texts, strict=True)]
    names = np.concatenate([np.array(each.parts[0].values, object)[each.parts[0].codes] for each in (rows, sample)])
    return find_families(texts, np.unique(names, return_inverse=True)[1])[: len(rows)]


class _Texts:
    """Distinct rows, in the order of their hashes. Neighbours are therefore random pairs."""

    def __init__(self, columns: Sequence[Sequence[str]]) -> None:
        self._signatures = _signatures(columns)
        self._first_with_text = list(map(_first_with_same_text, columns)) if len(columns) > 1 else []

    def links(self) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield pairs of similar rows, with their estimated similarity."""
        for first, second in self._candidates():
            similarity = self._similarity(first, second)
            is_similar = similarity >= SIMILARITIES[0]
            yield first[is_similar], second[is_similar], similarity[is_similar]

    def are_distinct(self, families: Ints) -> Flags:
        """Return a mask of the families whose rows are clearly more similar to each other than the file's are."""
        rows = np.arange(len(families))
        usual = self._similarity(rows, np.roll(rows, 1)).mean()
        first, second = _equal_neighbours(families, order=np.argsort(families, kind="stable"))
        surplus = self._similarity(first, second) - usual - MIN_EXTRA_SIMILARITY
        return np.asarray(np.bincount(families[first], surplus, families.max() + 1) >= 0)

    def _candidates(self) -> Iterator[tuple[Ints, Ints]]:
        """For each band of bins, sort the rows by it and then by the next band, and yield the neighbours that agree.

        The time therefore grows with the rows, even if all are alike.
        """
        by_band = self._signatures.T.reshape(-1, BINS_PER_BAND, len(self._signatures))
        bands = [_combined(list(bins)) for bins in by_band]
        for band, following in zip(bands, [*bands[1:], bands[0]], strict=True):
            keys = hash_keys(band, seed=0) << np.uint64(24) | hash_keys(following, seed=0) >> np.uint64(40)
            yield _equal_neighbours(band, order=np.argsort(keys, kind="stable"))
        for first in self._first_with_text:
            yield _equal_neighbours(first, order=np.argsort(first, kind="stable"))

    def _similarity(self, first: Ints, second: Ints) -> Floats:
        a, b = self._signatures[first], self._signatures[second]
        is_used = np.minimum(a, b) != EMPTY
        similarity: Floats = ((a == b) & is_used).sum(axis=1) / is_used.sum(axis=1).clip(min=1)
        for codes in self._first_with_text:
            similarity = np.maximum(similarity, SHARED_TEXT_SIMILARITY * (codes[first] == codes[second]))
        return similarity


def _equal_neighbours(values: Keys | Ints, order: Ints) -> tuple[Ints, Ints]:
    agree = values[order[:-1]] == values[order[1:]]
    return order[:-1][agree], order[1:][agree]


def _first_with_same_text(column: Sequence[str]) -> Ints:
    """Return for each row the first row that has its text. A blank text is shared with no other."""
    _, first_rows, codes = np.unique(text_keys([column]), return_index=True, return_inverse=True)
    return np.where([bool(text.strip()) for text in column], first_rows[codes], np.arange(len(column)))


def _signatures(columns: Sequence[Sequence[str]]) -> Signatures:
    """Return the smallest hash of a row's shingles in each bin, or EMPTY."""
    rows = list(zip(*columns, strict=True))
    signatures = np.full((len(rows), BINS), EMPTY, np.uint16)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        texts = [
            " ".join(" ".join(text[:MAX_CHARACTERS] for text in row).casefold().split())
            for row in rows[start : start + ROWS_AT_ONCE]
        ]
        characters = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
        row_of_character = np.repeat(np.arange(start, start + len(texts)), list(map(len, texts)))
        count = max(0, len(characters) - SHINGLE_LENGTH + 1)
        shingles = _combined([characters[offset : offset + count] for offset in range(SHINGLE_LENGTH)])
        is_in_one_row = row_of_character[:count] == row_of_character[SHINGLE_LENGTH - 1 :]
        hashes = hash_keys(shingles[is_in_one_row], seed=0)
        cells = row_of_character[:count][is_in_one_row] * BINS + (hashes & np.uint64(BINS - 1)).astype(np.int64)
        np.minimum.at(signatures.ravel(), cells, (hashes >> np.uint64(49)).astype(np.uint16))
    return signatures


def _combined(parts: Sequence[NDArray[np.unsignedinteger]]) -> Keys:
    keys = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        keys = keys * np.uint64(0x100000001B3) + part
    return keys


def _is_within(limits: Floats, families: Ints, labels: Ints) -> Flags:
    """Return a mask of the families that hold no more rows of any label than that label's limit."""
    cells, counts = np.unique(families * len(limits) + labels, return_counts=True)
    family, label = np.divmod(cells, len(limits))
    return np.asarray(np.bincount(family, counts > limits[label]) == 0)

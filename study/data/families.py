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
# Among rows of one kind, chance alone links long chains. The families that are formed again must be smaller.
MAX_SHARE_IF_FORMED_AGAIN = 0.02
TRAINING_SAMPLE = 10_000

Signatures = NDArray[np.uint16]  # [rows, BINS]


def find_families(texts: Sequence[Sequence[str]], labels: Ints) -> Ints:
    """Return each row's family, as codes from 0. `texts` has a sequence for each column. Row order plays no part."""
    _, distinct, text_of_row = np.unique(text_keys(texts), return_index=True, return_inverse=True)
    columns = [[column[row] for row in distinct.tolist()] for column in texts]
    links = [*_similar_rows(_signatures(columns)), *(map(_rows_with_same_text, columns) if len(columns) > 1 else ())]
    first, second, similarity = map(np.concatenate, zip(*links, strict=True))
    settled = []
    max_share = MAX_SHARE_OF_LABEL
    for stricter in (*SIMILARITIES[1:], np.inf):
        families = connected_components(first, second, len(distinct))
        is_too_large = _too_large(families[text_of_row], labels, max_share)[families[first]]
        settled.append((first[~is_too_large], second[~is_too_large]))
        again = is_too_large & (similarity >= stricter)
        first, second, similarity = first[again], second[again], similarity[again]
        max_share = MAX_SHARE_IF_FORMED_AGAIN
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


def _similar_rows(signatures: Signatures) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield pairs of similar rows, with their estimated similarity.

    For each band of bins, rows are sorted by that band and then by the next, and only neighbours are compared. The time
    therefore grows with the rows, even if all are alike.
    """
    bands = [_combined(list(signatures.T[start : start + BINS_PER_BAND])) for start in range(0, BINS, BINS_PER_BAND)]
    for band, following in zip(bands, [*bands[1:], bands[0]], strict=True):
        keys = hash_keys(band, seed=0) << np.uint64(24) | hash_keys(following, seed=0) >> np.uint64(40)
        order = np.argsort(keys, kind="stable")
        agree = band[order[:-1]] == band[order[1:]]
        first, second = order[:-1][agree], order[1:][agree]
        a, b = signatures[first], signatures[second]
        is_used = np.minimum(a, b) != EMPTY
        similarity = ((a == b) & is_used).sum(axis=1) / is_used.sum(axis=1).clip(min=1)
        is_similar = similarity >= SIMILARITIES[0]
        yield first[is_similar], second[is_similar], similarity[is_similar]


def _rows_with_same_text(column: Sequence[str]) -> tuple[Ints, Ints, Floats]:
    """Link each row to the first that has the same text in this column, unless that is blank."""
    _, first_rows, codes = np.unique(text_keys([column]), return_index=True, return_inverse=True)
    rows = np.flatnonzero([bool(text.strip()) for text in column])
    return first_rows[codes[rows]], rows, np.full(len(rows), SHARED_TEXT_SIMILARITY)


def _too_large(families: Ints, labels: Ints, max_share: float) -> Flags:
    """Return a mask of the families that hold several rows of a label, and more than `max_share` of them."""
    label_sizes = np.bincount(labels)
    cells, counts = np.unique(families * len(label_sizes) + labels, return_counts=True)
    family, label = np.divmod(cells, len(label_sizes))
    is_too_large = np.zeros(families.max() + 1, bool)
    is_too_large[family[counts > np.maximum(1, max_share * label_sizes[label])]] = True
    return is_too_large

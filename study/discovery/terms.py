"""Find the words and phrases that occur in many of a column's texts."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jttm.study.data.categories import Categorical
from jttm.study.data.words import split_at_breaks

MAX_PHRASE_LENGTH = 4
MAX_TERMS_PER_LENGTH = 15_000
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
MIN_UNSPACED_SHARE = 0.3


class Terms(NamedTuple):
    """The terms of one length."""

    tokens: list[tuple[str, ...]]
    matrix: Any  # sparse, 0/1, [rows, terms]


def is_unspaced(texts: Sequence[str]) -> bool:
    """Return whether the texts are mostly in a script that puts no spaces between words."""
    sample = "".join(text[:200] for text in texts[:1000])
    return len(_UNSPACED.findall(sample)) > MIN_UNSPACED_SHARE * len(sample)


def tokenise(texts: Sequence[str]) -> list[list[str]]:
    """Return each text's words as `groups` finds them, or its characters if the script has no spaces."""
    return [list(text.lower()) for text in texts] if is_unspaced(texts) else list(map(split_at_breaks, texts))


def frequent_terms(
    rows: Sequence[Sequence[str]], min_rows: int, max_length: int = MAX_PHRASE_LENGTH
) -> Iterator[Terms]:
    """Yield the runs of 1 to `max_length` tokens that at least `min_rows` rows have. Each extends a shorter one."""
    tokens = Categorical.of(chain.from_iterable(rows))
    row_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    starts = np.arange(len(row_of))
    prefix_of = np.zeros(len(starts), np.int64)
    prefixes: list[tuple[str, ...]] = [()]
    width = max(1, len(tokens.values))
    for offset in range(max_length):
        fits = row_of[np.minimum(starts + offset, len(row_of) - 1)] == row_of[starts]
        fits &= starts + offset < len(row_of)
        starts = starts[fits]
        pairs, term_of = np.unique(prefix_of[fits] * width + tokens.codes[starts + offset], return_inverse=True)
        matrix = sparse.csc_array((np.ones(len(starts)), (row_of[starts], term_of)), (len(rows), len(pairs)))
        matrix.data[:] = 1
        counts = np.diff(matrix.indptr)
        kept = np.argsort(-counts, kind="stable")[: min(MAX_TERMS_PER_LENGTH, (counts >= min_rows).sum())]
        prefixes = [(*prefixes[pair // width], tokens.values[pair % width]) for pair in pairs[kept].tolist()]
        yield Terms(prefixes, matrix[:, kept])
        new_index = np.full(len(pairs), -1)
        new_index[kept] = np.arange(len(kept))
        prefix_of = new_index[term_of]
        starts, prefix_of = starts[prefix_of >= 0], prefix_of[prefix_of >= 0]

"""List the features that a rule can be formed from. No built-in word list takes part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from jttm.analysis.discovery.association import design_effects
from jttm.analysis.discovery.forming import Feature, Features
from jttm.study.data.categories import name_key
from jttm.study.data.groups import levels_of
from jttm.study.data.numbers import NumberReader
from jttm.study.data.text_features import TEXT_FEATURES, count_characters, count_words, word_overlap
from jttm.study.data.words import split_at_breaks
from jttm.study.discovery.searched_rows import SearchedRows, has_level
from jttm.study.discovery.terms import frequent_terms, is_unspaced, tokenise
from jttm.trainables.data.split import MISSING, Flags, Floats, Ints
from jttm.trainables.errors import InputError

MIN_ROWS = 5
MIN_SHARE = 0.0005
MAX_COLUMN_VALUES = 200
MIN_DISTINCT_NUMBERS = 12  # A column with fewer distinct numbers is read as categories.
QUANTILES = np.arange(1, 40) / 40

Block = tuple[list[Feature], Any, int]  # features, their sparse matrix, and their tokens if they are terms, else 0


def list_features(
    searched: SearchedRows, is_first: Mapping[str, Flags], clusters: Ints, ignore: Sequence[str]
) -> Features:
    """Return the features that enough rows have. A text's features count only in the rows where it `is_first`.

    The rows of one of the `clusters` are not independent.
    """
    min_rows = max(MIN_ROWS, round(MIN_SHARE * len(searched)))
    blocks: list[Block] = []
    for name, texts in searched.texts.items():
        counted = sparse.diags_array(is_first[name].astype(float))
        blocks += [(listed, counted @ matrix, size) for listed, matrix, size in _of_text(name, texts, min_rows)]
    if len(searched.texts) == 2:
        overlaps = np.array(list(map(word_overlap, zip(*searched.texts.values(), strict=True))))
        blocks.append(_bounds("overlap", tuple(searched.texts), overlaps.round(2)))
    for name in searched.other_columns:
        with suppress(InputError):  # It holds ids, free text or nested values.
            blocks.append(_of_column(searched, name))

    listed = [feature for block in blocks for feature in block[0]]
    matrix = sparse.hstack([block[1] for block in blocks], format="csc")
    tokens = np.repeat([block[2] for block in blocks], [len(block[0]) for block in blocks])
    is_ignored = np.array(list(map(_ignoring(ignore, searched), listed)), bool)
    kept = np.flatnonzero((matrix.sum(axis=0) >= min_rows) & ~is_ignored)
    matrix, tokens = matrix[:, kept], tokens[kept]
    discounts = design_effects(matrix, clusters) ** -0.5
    return Features([listed[index] for index in kept], matrix, tokens > 0, tokens == 1, discounts)


def column_keys(searched: SearchedRows, name: str) -> dict[str, Any]:
    """Return the attribute that reads a column as categories."""
    written = [cell for cell in searched.columns.values[name] if isinstance(cell, str) and cell.strip()]
    are_lists = bool(written) and all(cell.lstrip().startswith("[") for cell in written)
    return {"column": name} | ({"several": True} if are_lists else {})


def column_numbers(searched: SearchedRows, name: str) -> Floats | None:
    """Return a column's numbers, or None if it holds anything else, or only a few distinct ones."""
    try:
        numbers = NumberReader(1.0).read(searched.columns, name, range(len(searched)))
    except InputError:
        return None
    return numbers if len(np.unique(numbers[np.isfinite(numbers)])) >= MIN_DISTINCT_NUMBERS else None


def _of_text(name: str, texts: list[str], min_rows: int) -> Iterator[Block]:
    columns = (name,)
    unspaced = is_unspaced(texts)
    kind, count = ("characters", count_characters) if unspaced else ("length", count_words)
    yield _bounds(kind, columns, np.array([count([text]) for text in texts], float))
    if not unspaced:
        marks = [[mark for mark in dict.fromkeys(text) if not mark.isalnum() and not mark.isspace()] for text in texts]
        [terms] = frequent_terms(marks, min_rows, max_length=1)
        yield [Feature("contains", columns, mark) for (mark,) in terms.tokens], terms.matrix, 0
    kind, joint = ("contains", "") if unspaced else ("words", " ")
    for length, terms in enumerate(frequent_terms(tokenise(texts), min_rows), start=1):
        yield [Feature(kind, columns, joint.join(tokens)) for tokens in terms.tokens], terms.matrix, length
    yield _dense(
        {Feature("has", columns, key): [bool(test(text)) for text in texts] for key, test in TEXT_FEATURES.items()},
        len(texts),
    )


def _of_column(searched: SearchedRows, name: str) -> Block:
    if (numbers := column_numbers(searched, name)) is not None:
        return _bounds("ranges", (name,), numbers)
    values = searched.read(name, column_keys(searched, name))
    levels = sorted({level for value in values.values for level in levels_of(value)} - {MISSING, f"no {name}"})
    if len(levels) > MAX_COLUMN_VALUES:
        levels = []
    return _dense({Feature("column", (name,), level): has_level(values, level) for level in levels}, len(searched))


def _bounds(kind: str, columns: tuple[str, ...], numbers: Floats) -> Block:
    """Return, for each of some quantiles, the rows on its smaller side."""
    by_feature = {}
    for bound in np.unique(np.quantile(numbers[np.isfinite(numbers)], QUANTILES, method="nearest")).tolist():
        is_below = bool((numbers < bound).mean() <= 0.5)
        by_feature[Feature(kind, columns, bound, is_below)] = numbers < bound if is_below else numbers >= bound
    return _dense(by_feature, len(numbers))


def _dense(by_feature: Mapping[Feature, Any], rows: int) -> Block:
    flags = np.array(list(by_feature.values()), bool).reshape(len(by_feature), rows)
    return list(by_feature), sparse.csc_array(flags.T, dtype=float), 0


def _ignoring(entries: Sequence[str], searched: SearchedRows) -> Callable[[Feature], bool]:
    """Return a test of whether `discovery.ignore` names a feature's word, its value, its column or its kind."""
    names = set(map(name_key, entries))
    phrases = [f" {' '.join(words)} " for words in map(split_at_breaks, entries) if words]
    parts = [entry.strip().lower() for entry in entries if entry.strip()]

    def is_ignored(feature: Feature) -> bool:
        value = str(feature.value)
        if feature.kind == "words":
            return any(phrase in f" {value} " or f" {value} " in phrase for phrase in phrases)
        if feature.kind == "contains":
            return any(part in value or (value.isalpha() and value in part) for part in parts)
        column = feature.columns[0] if feature.columns[0] in searched.other_columns else feature.kind
        return name_key(value) in names or name_key(column) in names

    return is_ignored

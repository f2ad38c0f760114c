"""Guess which one or two columns hold the text. Raise InputError if a second text may be left out."""

import re
from collections.abc import Sequence

from jttm.study.config.guess.profile import Column, Sample
from jttm.study.config.guess.study_text import Guess
from jttm.study.config.guess.usual_names import ID_WORDS, LABELS, TEMPLATE_WORDS, TEXT_PAIRS, TEXTS
from jttm.study.data.texts import as_text

MAX_CATEGORY_VALUES = 100
ROWS_COMPARED = 200
MIN_COPIED_SHARE = 0.8
MIN_CONFLICTING_SHARE = 0.02  # of the rows, which repeat a text with another label
PAIR_NAMES = {name for pair in TEXT_PAIRS for name in pair}

_DIGITS = re.compile(r"\d+")
_PLACEHOLDER = re.compile(r"\[[A-Z_ ]{1,40}\]|\{[\w:]{0,40}\}|<[A-Z_]{1,40}>")
_WORD = re.compile(r"\w+")


def guess_text(sample: Sample, taken: Sequence[str]) -> Guess:
    """Return the columns whose names make a pair, or else the one with a usual name or the longest texts."""
    texts = [column for column in sample.columns_except([*taken, *LABELS]) if column.texts]
    candidates = _candidates(texts)
    if pair := _pair(candidates):
        return Guess([column.name for column in pair], "their names make a pair of texts")
    varied = [column for column in candidates if column.is_prose]
    by_key = {column.key: column for column in varied or texts}
    if key := next(filter(by_key.__contains__, TEXTS), None):
        return Guess([by_key[key].name], "a usual name for the text")
    phrases = [column for column in texts if not column.is_category(MAX_CATEGORY_VALUES) and column.mean_words > 1]
    if candidates := varied or _without_ids_and_templates(phrases) or candidates:
        return Guess([max(candidates, key=lambda column: column.mean_words).name], "it has the longest texts")
    raise sample.error("has no column that looks like text, so data.text must name one", "data.text")


def require_only_text(sample: Sample, name: str, label: Sequence[str]) -> None:
    """Raise InputError if another column holds texts that are not copied from this one, or that the label needs."""
    text = sample.column(name)
    texts = [column for column in sample.columns_except(label) if column.texts]
    others = [column for column in _candidates(texts) if column is not text and not _is_copy(column, text)]
    if others := others or _deciding_columns(texts, text, [sample.column(each) for each in label]):
        cause = "has several columns of text. data.text takes one of them, or two as a pair, from"
        raise sample.doubt(cause, [text, *others], "data.text")


def _deciding_columns(texts: list[Column], text: Column, label: Sequence[Column]) -> list[Column]:
    """Return the columns of words that tell apart the rows of one text with different labels, as an aspect does."""

    def conflicts(*inputs: Column) -> int:
        return _count_distinct([*inputs, *label]) - _count_distinct(inputs)

    alone = conflicts(text)
    if alone < MIN_CONFLICTING_SHARE * len(text.cells):
        return []
    words = [column for column in texts if not (column.numbers or column.has_sentences or _is_id(column))]
    return [column for column in words if conflicts(text, column) <= alone / 4]


def _count_distinct(columns: Sequence[Column]) -> int:
    return len(set(zip(*(map(str, column.cells) for column in columns), strict=True)))


def _candidates(texts: list[Column]) -> list[Column]:
    """Return the columns that hold sentences, even if they repeat, or varied values under a name such as `query`."""
    named = [column for column in texts if column.key in PAIR_NAMES and not column.is_category(10)]
    return _without_ids_and_templates(
        [
            column
            for column in texts
            if column.is_prose or column.has_sentences or (column in named and not column.numbers)
        ]
    )


def _pair(candidates: list[Column]) -> list[Column]:
    """Return the only pair of usual names, or the only two candidates if their names suggest a pair."""
    by_key = {column.key: column for column in candidates}
    usual = [[by_key[key] for key in pair] for pair in TEXT_PAIRS if set(pair) <= set(by_key)]
    if len(usual) == 1:
        return usual[0]
    for first, second in (candidates, candidates[::-1]) if len(candidates) == 2 else ():
        numbered = [first.key[:-1] + last for last in {"1": "2", "a": "b"}.get(first.key[-1], "")]
        if second.key in numbered or any(first.has_word([a]) and second.has_word([b]) for a, b in TEXT_PAIRS):
            return [first, second]
    return []


def _without_ids_and_templates(columns: list[Column]) -> list[Column]:
    """Leave out the columns that hold ids or templates, unless no other is left."""
    for is_other in (_is_id, _is_template):
        columns = [column for column in columns if not is_other(column)] or columns
    return columns


def _is_id(column: Column) -> bool:
    """Return whether a column has short values under a name such as `id`, or values that differ only in digits."""
    if column.has_word(ID_WORDS) and not column.has_word(TEXTS) and column.mean_words < 7:
        return True
    distinct = set(column.texts)
    shapes = {_DIGITS.sub("0", text) for text in distinct}
    words = [word for text in column.texts[:ROWS_COMPARED] for word in text.split()]
    share_with_digits = sum(bool(_DIGITS.search(word)) for word in words) / len(words)
    return share_with_digits >= 0.5 or (len(shapes) <= len(distinct) / 10 and column.mean_words < 7)


def _is_template(column: Column) -> bool:
    has_placeholders = 2 * sum(bool(_PLACEHOLDER.search(text)) for text in column.texts) > len(column.texts)
    return (has_placeholders and 2 * len(set(column.texts)) <= len(column.texts)) or column.has_word(TEMPLATE_WORDS)


def _is_copy(shorter: Column, longer: Column) -> bool:
    """Return whether one column is a cleaned or shortened copy of another: its words are there, in the same order."""
    pairs = [pair for pair in zip(shorter.cells, longer.cells, strict=True) if as_text(pair[0])][:ROWS_COMPARED]
    copies = sum(_is_subsequence(_words(part), _words(whole)) for part, whole in pairs)
    return copies >= MIN_COPIED_SHARE * len(pairs)


def _words(cell: object) -> list[str]:
    return _WORD.findall((as_text(cell) or "").casefold())


def _is_subsequence(part: Sequence[str], whole: Sequence[str]) -> bool:
    remaining = iter(whole)
    return all(word in remaining for word in part)

"""Guess which one or two columns hold the text."""

import re
from collections.abc import Sequence

from jttm.study.config.guess.profile import Column, Sample
from jttm.study.config.guess.study_text import Guess, quoted
from jttm.study.config.guess.usual_names import HALVES_OF_PAIRS, ID_WORDS, TEMPLATE_WORDS, TEXT_PAIRS, TEXTS
from jttm.study.data.texts import as_text

MAX_CATEGORY_VALUES = 100
ROWS_COMPARED = 200
MIN_COPIED_SHARE = 0.8

_DIGITS = re.compile(r"\d+")
_PLACEHOLDER = re.compile(r"\[[A-Z_ ]{1,40}\]|\{[\w:]{0,40}\}|<[A-Z_]{1,40}>")
_WORD = re.compile(r"\w+")


def guess_text(sample: Sample, label: str | None) -> Guess:
    """Guess the text columns, first by their names and then by their content."""
    texts = [column for column in sample.columns_except([label] if label else []) if column.texts]
    by_key = {column.key: column for column in texts}
    for pair in TEXT_PAIRS:
        if set(pair) <= set(by_key) and not by_key[pair[1]].is_category(MAX_CATEGORY_VALUES // 10):
            return Guess([by_key[key].name for key in pair], "usual names for a pair of texts")

    prose = [column for column in texts if column.is_prose]
    candidates = _without_ids_and_templates(prose)
    chosen, reason = _choose_by_name(by_key, prose, candidates) or _choose_by_content(sample, texts, candidates)
    if len(chosen) == 1:
        partners = [second for first, second in TEXT_PAIRS if first == chosen[0].key]
        empty = [column for column in sample.columns if column.key in partners and not column.texts]
        reason += "".join(f"; {column.name} holds no text" for column in empty)
    doubt = ""
    if others := [column.name for column in candidates if column not in chosen]:
        doubt = f"the model will not read the sentences in {quoted(others)}; data.text takes one or two columns"
    elif len(chosen) == 2 and len(candidates) == 2 and not any(column.has_word(HALVES_OF_PAIRS) for column in chosen):
        doubt = f"the model will read both {quoted([column.name for column in chosen])}; see data.text"
    return Guess([column.name for column in chosen], reason, doubt=doubt)


def _choose_by_name(
    by_key: dict[str, Column], prose: list[Column], candidates: list[Column]
) -> tuple[list[Column], str] | None:
    for first_word, second_word in TEXT_PAIRS:
        first = [column for column in candidates if column.has_word([first_word])]
        second = [column for column in candidates if column.has_word([second_word]) and column not in first]
        if first and second:
            return [first[0], second[0]], "their names suggest a pair of texts"
    if len(candidates) == 2 and any(column.key in HALVES_OF_PAIRS for column in candidates):
        return candidates, "the two columns that hold sentences"
    for key in TEXTS:
        if key in by_key and (by_key[key].is_prose or not prose):
            return [by_key[key]], "a usual name for the text"
    return None


def _choose_by_content(sample: Sample, texts: list[Column], candidates: list[Column]) -> tuple[list[Column], str]:
    if len(candidates) == 2 and not _is_copy(*sorted(candidates, key=lambda column: column.mean_words)):
        return candidates, "the two columns that hold sentences"
    varied = [column for column in texts if not column.is_category(MAX_CATEGORY_VALUES) and column.mean_words > 1]
    candidates = candidates or _without_ids_and_templates(varied)
    if not candidates:
        raise sample.error("has no column that looks like text, so data.text must name one", "data.text")
    return [max(candidates, key=lambda column: column.mean_words)], "the column with the longest texts"


def _without_ids_and_templates(columns: list[Column]) -> list[Column]:
    """Leave out the columns that hold ids, templates or long names of classes, unless no other is left."""
    for is_other in (_is_id, _is_template, lambda column: column.is_category(MAX_CATEGORY_VALUES)):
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
    return has_placeholders or column.has_word(TEMPLATE_WORDS)


def _is_copy(shorter: Column, longer: Column) -> bool:
    """Return whether one column is a cleaned or shortened copy of another: its words are there, in the same order."""
    pairs = list(zip(shorter.cells, longer.cells, strict=True))[:ROWS_COMPARED]
    copies = sum(_is_subsequence(_words(part), _words(whole)) for part, whole in pairs)
    return copies >= MIN_COPIED_SHARE * len(pairs)


def _words(cell: object) -> list[str]:
    return _WORD.findall((as_text(cell) or "").casefold())


def _is_subsequence(part: Sequence[str], whole: Sequence[str]) -> bool:
    remaining = iter(whole)
    return all(word in remaining for word in part)

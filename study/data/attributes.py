"""The attributes that, crossed with the label, make groups."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

from jttm.study.data.columns import Columns
from jttm.study.data.values import categories, in_order, texts
from jttm.study.settings.schema import Attribute, Settings
from jttm.trainables.errors import InputError

WORD_LISTS = {
    "negation": (
        *("nobody", "no", "never", "nothing", "not", "yet", "refuse", "refused", "refuses"),
        *("fail", "failed", "fails", "only", "incapable", "unable", "neither", "none"),
    )
}
MISSING = "(missing)"

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


def words_of(text: str) -> list[str]:
    """As the benchmarks split them, so "isn't" is one word, and not "not"."""
    return text.lower().translate(_WITHOUT_PUNCTUATION).split(" ")


@dataclass(frozen=True)
class WordAttribute:
    name: str
    words: frozenset[str]
    columns: list[str]

    def values(self, columns: Columns, rows: Sequence[int], is_train: bool) -> list[str]:
        columns.require(self.columns, f"groups.{self.name}.in")
        joined = map(" ".join, zip(*(texts(columns, name, rows) for name in self.columns), strict=True))
        absent, present = self.levels(set())
        return [absent if self.words.isdisjoint(words_of(text)) else present for text in joined]

    def levels(self, seen: set[str]) -> list[str]:
        return [f"no {self.name}", self.name]


@dataclass(frozen=True)
class ColumnAttribute:
    name: str
    columns: list[str]

    def values(self, columns: Columns, rows: Sequence[int], is_train: bool) -> list[str]:
        # No method reads the training rows' groups.
        if is_train and self.columns[0] not in columns.values:
            return [MISSING] * len(rows)
        columns.require(self.columns, f"groups.{self.name}.column")
        names = categories(columns, self.columns[0])
        return [names[row] or MISSING for row in rows]

    def levels(self, seen: set[str]) -> list[str]:
        return in_order(seen)


GroupAttribute = WordAttribute | ColumnAttribute


def parse_attributes(settings: Settings) -> list[GroupAttribute]:
    return [_parse(name, written, settings.data.text) for name, written in settings.groups.items()]


def _parse(name: str, written: Attribute, text_columns: list[str]) -> GroupAttribute:
    where = f"groups.{name}"
    if (written.words is None) == (written.column is None) or (written.column and written.within):
        raise InputError(f"{where} takes either `words` (with `in`) or `column`")
    if written.column is not None:
        return ColumnAttribute(name, [written.column])
    listed = WORD_LISTS.get(written.words) if isinstance(written.words, str) else written.words
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{where}.words must be a list of words or `negation`, not {written.words!r}")
    words = set()
    for word in listed:
        parts = words_of(str(word).strip())
        if isinstance(word, bool) or not isinstance(word, str | int) or len(parts) != 1 or not parts[0]:
            raise InputError(f"{where}.words: {word!r} is not one word")
        words.add(parts[0])
    return WordAttribute(name, frozenset(words), written.within or text_columns)

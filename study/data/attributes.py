"""The attributes that, crossed with the label, make groups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from jttm.study.config.schema import Attribute, Settings
from jttm.study.data.categories import Coded, Spellings, categories, in_order, numbers
from jttm.study.data.groups import MOST_GROUPS
from jttm.study.data.texts import is_null, texts
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError

MISSING = "(missing)"
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class WordAttribute:
    name: str
    columns: list[str]
    words: frozenset[str]
    key = "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        filled = np.ones(len(rows), bool)
        for name in self.columns:
            filled &= ~np.fromiter(map(is_null, columns.cells(name, rows)), bool)
        rows = rows if filled.all() else np.array(rows)[filled].tolist()
        joined = map(" ".join, zip(*(texts(columns, name, rows) for name in self.columns), strict=True))
        codes = np.full(len(filled), 2)
        codes[filled] = ~np.fromiter(map(self.words.isdisjoint, map(words_of, joined)), bool)
        return Coded([*self.levels(()), MISSING], codes)

    def levels(self, seen: Collection[str]) -> list[str]:
        return _with_missing([f"no {self.name}", self.name], seen)


@dataclass(frozen=True)
class ColumnAttribute:
    name: str
    columns: list[str]
    spellings: Spellings = field(default_factory=Spellings)
    key = "column"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        written = categories(columns, self.columns[0], rows)
        if len(written.values) > 10 * MOST_GROUPS:  # no merging of spellings would bring it within the limit
            raise InputError(
                f"{columns.source}: {self.columns[0]!r} has {len(written.values):,} different values, and the limit "
                f"for groups is {MOST_GROUPS:,}; is it an id or free text?"
            )
        return self.spellings.unify(written).mapped(lambda name: name or MISSING)

    def levels(self, seen: Collection[str]) -> list[str]:
        return in_order(seen)


@dataclass(frozen=True)
class IdentityAttribute:
    """A row's value is a tuple: every column that reaches the threshold. So its groups overlap."""

    name: str
    columns: list[str]
    threshold: float
    key = "columns"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        flags = np.ones((len(rows), len(self.columns) + 1), bool)  # the last says that no column has a number
        for index, name in enumerate(self.columns):
            scores = numbers(columns, name, rows)
            flags[:, index] = scores >= self.threshold
            flags[:, -1] &= np.isnan(scores)
        return Coded.of(map(bytes, flags)).mapped(self._named)

    def _named(self, flags: bytes) -> tuple[str, ...] | str:
        named = tuple(name for name, flag in zip(self.columns, flags, strict=False) if flag)
        return MISSING if flags[-1] else named or f"no {self.name}"

    def levels(self, seen: Collection[str]) -> list[str]:
        return _with_missing([*self.columns, f"no {self.name}"], seen)


GroupAttribute = WordAttribute | ColumnAttribute | IdentityAttribute


def _with_missing(levels: list[str], seen: Collection[str]) -> list[str]:
    return [MISSING] if set(seen) == {MISSING} else levels + [MISSING] * (MISSING in seen)


def parse_attributes(settings: Settings) -> list[GroupAttribute]:
    return [_parse(name, written, settings.data.text) for name, written in settings.groups.items()]


def _parse(name: str, written: Attribute, text_columns: list[str]) -> GroupAttribute:
    where = f"groups.{name}"
    keys = set(written.model_dump(exclude_none=True))
    if keys not in ({"words"}, {"words", "in"}, {"column"}, {"columns"}, {"columns", "threshold"}):
        raise InputError(f"{where} takes either `words` (with `in`), or `column`, or `columns` (with `threshold`)")
    if written.column is not None:
        return ColumnAttribute(name, [written.column])
    if written.columns is not None:
        if len({*written.columns, f"no {name}", MISSING}) < len(written.columns) + 2:
            raise InputError(f"{where}.columns must differ from each other, from 'no {name}' and from '{MISSING}'")
        threshold = DEFAULT_THRESHOLD if written.threshold is None else written.threshold
        return IdentityAttribute(name, written.columns, threshold)
    listed = WORD_LISTS.get(written.words) if isinstance(written.words, str) else written.words
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{where}.words must be a list of words or `negation`, not {written.words!r}")
    words = set()
    for word in listed:
        parts = words_of(str(word).strip())
        if isinstance(word, bool) or not isinstance(word, str | int) or len(parts) != 1 or not parts[0]:
            raise InputError(f"{where}.words: {word!r} is not one word")
        words.add(parts[0])
    return WordAttribute(name, written.within or text_columns, frozenset(words))

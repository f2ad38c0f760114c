"""The attributes under `groups` in a study file. A group is a label and one level of every attribute.

Each attribute class has the same members:

- `columns`: the columns that it reads.
- `key`: the study file key that names those columns, for error messages.
- `read(columns, rows)`: each row's value, which is MISSING where the row has none.
- `levels(seen)`: the levels that get groups, in order, given the levels that occur in a split.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from jttm.study.config.schema import Attribute, Settings
from jttm.study.data.categories import Coded, Spellings, read_categories, read_numbers, sort_names
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.texts import is_null, texts
from jttm.study.data.words import WORD_LISTS, words_of
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError

MISSING = "(missing)"
DEFAULT_THRESHOLD = 0.5
_VALID_KEY_SETS = ({"words"}, {"words", "in"}, {"column"}, {"columns"}, {"columns", "threshold"})


@dataclass(frozen=True)
class WordAttribute:
    """Whether a row's text contains any word of a list. The levels are "no NAME" and "NAME"."""

    name: str
    columns: list[str]
    words: frozenset[str]
    key = "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        has_text = np.ones(len(rows), bool)
        for name in self.columns:
            has_text &= ~np.fromiter(map(is_null, columns.cells(name, rows)), bool)
        if not has_text.all():
            rows = np.array(rows)[has_text].tolist()
        text_columns = [texts(columns, name, rows) for name in self.columns]
        joined = map(" ".join, zip(*text_columns, strict=True))
        has_word = ~np.fromiter(map(self.words.isdisjoint, map(words_of, joined)), bool)

        codes = np.full(len(has_text), 2)
        codes[has_text] = np.where(has_word, 1, 0)
        return Coded([f"no {self.name}", self.name, MISSING], codes)

    def levels(self, seen: Collection[str]) -> list[str]:
        return _add_missing_level([f"no {self.name}", self.name], seen)


@dataclass(frozen=True)
class ColumnAttribute:
    """The value of one categorical column. The levels are the values that occur."""

    name: str
    columns: list[str]
    spellings: Spellings = field(default_factory=Spellings)
    key = "column"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        column = self.columns[0]
        raw = read_categories(columns, column, rows)
        if len(raw.values) > 10 * MAX_GROUPS:  # merging spellings would not bring so many within the limit
            raise InputError(
                f"{columns.source}: {column!r} has {len(raw.values):,} different values, and the limit for groups is "
                f"{MAX_GROUPS:,}; set groups.{self.name}.column to a column of categories, not of ids or free text"
            )
        return self.spellings.unify(raw).mapped(lambda name: name or MISSING)

    def levels(self, seen: Collection[str]) -> list[str]:
        return sort_names(seen)


@dataclass(frozen=True)
class IdentityAttribute:
    """Which of several numeric columns reach a threshold. The levels are the column names and "no NAME".

    A row's value is the tuple of every column that reaches the threshold, so a row can be in several groups.
    """

    name: str
    columns: list[str]
    threshold: float
    key = "columns"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        # One flag for each column that reaches the threshold, and a last flag for "no column has a number".
        flags = np.ones((len(rows), len(self.columns) + 1), bool)
        for index, name in enumerate(self.columns):
            scores = read_numbers(columns, name, rows)
            flags[:, index] = scores >= self.threshold
            flags[:, -1] &= np.isnan(scores)
        return Coded.of(map(bytes, flags)).mapped(self._decode_flags)

    def _decode_flags(self, flags: bytes) -> tuple[str, ...] | str:
        if flags[-1]:
            return MISSING
        identities = tuple(name for name, flag in zip(self.columns, flags, strict=False) if flag)
        return identities or f"no {self.name}"

    def levels(self, seen: Collection[str]) -> list[str]:
        return _add_missing_level([*self.columns, f"no {self.name}"], seen)


GroupAttribute = WordAttribute | ColumnAttribute | IdentityAttribute


def _add_missing_level(levels: list[str], seen: Collection[str]) -> list[str]:
    """Append MISSING if some row has no value. If no row has one, return MISSING alone."""
    if set(seen) == {MISSING}:
        return [MISSING]
    return [*levels, MISSING] if MISSING in seen else levels


def parse_attributes(settings: Settings) -> list[GroupAttribute]:
    """Validate the `groups` section and return its attributes, in order."""
    return [_parse_attribute(name, section, settings.data.text) for name, section in settings.groups.items()]


def _parse_attribute(name: str, section: Attribute, text_columns: list[str]) -> GroupAttribute:
    key = f"groups.{name}"
    if set(section.model_dump(exclude_none=True)) not in _VALID_KEY_SETS:
        raise InputError(f"{key} takes either `words` (with `in`), or `column`, or `columns` (with `threshold`)")
    if section.column is not None:
        return ColumnAttribute(name, [section.column])
    if section.columns is not None:
        levels = [*section.columns, f"no {name}", MISSING]
        if len(set(levels)) < len(levels):
            raise InputError(f"{key}.columns must differ from each other, from 'no {name}' and from '{MISSING}'")
        threshold = DEFAULT_THRESHOLD if section.threshold is None else section.threshold
        return IdentityAttribute(name, section.columns, threshold)
    return WordAttribute(name, section.within or text_columns, _parse_words(section.words, f"{key}.words"))


def _parse_words(setting: object, key: str) -> frozenset[str]:
    """Return the words of a list, or of the built-in list that `setting` names, normalised as texts are."""
    listed = WORD_LISTS.get(setting) if isinstance(setting, str) else setting
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{key} must be a list of words or `negation`, not {setting!r}")
    words = set()
    for word in listed:
        parts = words_of(str(word).strip())
        is_text_or_integer = isinstance(word, str | int) and not isinstance(word, bool)
        if not is_text_or_integer or len(parts) != 1 or not parts[0]:
            raise InputError(f"{key}: {word!r} is not one word; list single words only")
        words.add(parts[0])
    return frozenset(words)

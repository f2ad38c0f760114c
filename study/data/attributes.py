"""The attributes under `groups` in a study file. A group is a label and one level of every attribute.

Each attribute class has the same members:

- `columns`: the columns that it reads.
- `key`: the study file key that names those columns, for error messages.
- `read(columns, rows)`: each row's value, which is MISSING where the row has none.
- `levels(seen)`: the levels that get groups, in order, given the levels that occur in a split.
- `warnings()`: the warnings about the rows read so far.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from jttm.study.config.schema import Attribute, Data, Settings, WordRule
from jttm.study.data.categories import Coded, Spellings, read_categories, sort_names
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.numbers import NumberReader
from jttm.study.data.texts import is_null, texts
from jttm.study.data.words import WORD_LISTS, split_at_breaks, unicode_words_of, words_of
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, some

MISSING = "(missing)"
DEFAULT_THRESHOLD = 0.5
DEFAULT_WORD_RULE: WordRule = "unicode"
MIN_MISSED_SHARE = 0.01  # the paper's rule gets a warning if it misses this share of the rows that have a word
_OPTIONAL_KEYS = {"words": {"in", "rule"}, "column": set(), "columns": {"threshold"}}


@dataclass(frozen=True)
class WordAttribute:
    """Whether a row's text contains any word of a list. The levels are "no NAME" and "NAME"."""

    name: str
    columns: list[str]
    words: frozenset[str]
    rule: WordRule
    row_counts: Counter[str] = field(default_factory=Counter)  # of rows with a word: "found", and "missed" by the rule
    key = "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        has_text = np.ones(len(rows), bool)
        for name in self.columns:
            has_text &= ~np.fromiter(map(is_null, columns.cells(name, rows)), bool)
        if not has_text.all():
            rows = np.array(rows)[has_text].tolist()
        text_columns = [texts(columns, name, rows) for name in self.columns]
        joined = list(map(" ".join, zip(*text_columns, strict=True)))
        has_word = ~np.fromiter(map(self.words.isdisjoint, map(unicode_words_of, joined)), bool)
        if self.rule == "paper":  # it finds no word that the other rule does not find
            missed = [row for row in np.flatnonzero(has_word).tolist() if self.words.isdisjoint(words_of(joined[row]))]
            self.row_counts.update(found=int(has_word.sum()), missed=len(missed))
            has_word[missed] = False

        codes = np.full(len(has_text), 2)
        codes[has_text] = np.where(has_word, 1, 0)
        return Coded([f"no {self.name}", self.name, MISSING], codes)

    def levels(self, seen: Collection[str]) -> list[str]:
        return _add_missing_level([f"no {self.name}", self.name], seen)

    def warnings(self) -> Iterator[str]:
        missed = self.row_counts["missed"]
        found = self.row_counts["found"]
        if missed and missed >= MIN_MISSED_SHARE * found:
            yield (
                f"groups.{self.name}: the paper's rule misses {missed:,} of the {found:,} rows that have one of the "
                "words, for example after a line break or in curly quotes; to count them, set "
                f"groups.{self.name}.rule to unicode and use a new study folder"
            )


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

    def warnings(self) -> Iterator[str]:
        if merged := self.spellings.merged():
            yield f"groups.{self.name}: values that differ only in case or spaces were merged: {some(merged)}"


@dataclass(frozen=True)
class IdentityAttribute:
    """Which of several numeric columns reach a threshold. The levels are the column names and "no NAME".

    A row's value is the tuple of every column that reaches the threshold, so a row can be in several groups.
    """

    name: str
    columns: list[str]
    threshold: float
    numbers: NumberReader
    key = "columns"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        # One flag for each column that reaches the threshold, and a last flag for "no column has a number".
        flags = np.ones((len(rows), len(self.columns) + 1), bool)
        for index, name in enumerate(self.columns):
            scores = self.numbers.read(columns, name, rows)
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

    def warnings(self) -> Iterator[str]:
        yield from self.numbers.warnings


GroupAttribute = WordAttribute | ColumnAttribute | IdentityAttribute


def _add_missing_level(levels: list[str], seen: Collection[str]) -> list[str]:
    """Append MISSING if some row has no value. If no row has one, return MISSING alone."""
    if set(seen) == {MISSING}:
        return [MISSING]
    return [*levels, MISSING] if MISSING in seen else levels


def parse_attributes(settings: Settings) -> list[GroupAttribute]:
    """Validate the `groups` section and return its attributes, in order."""
    return [_parse_attribute(name, section, settings.data) for name, section in settings.groups.items()]


def _parse_attribute(name: str, section: Attribute, data: Data) -> GroupAttribute:
    key = f"groups.{name}"
    given = set(section.model_dump(exclude_none=True))
    if not any(given - optional == {main} for main, optional in _OPTIONAL_KEYS.items()):
        raise InputError(
            f"{key} takes either `words` (with `in`), or `column`, or `columns` (with `threshold`); "
            "`rule` goes with `words`"
        )
    if section.column is not None:
        return ColumnAttribute(name, [section.column])
    if section.columns is not None:
        levels = [*section.columns, f"no {name}", MISSING]
        if len(set(levels)) < len(levels):
            raise InputError(f"{key}.columns must differ from each other, from 'no {name}' and from '{MISSING}'")
        threshold = DEFAULT_THRESHOLD if section.threshold is None else section.threshold
        return IdentityAttribute(name, section.columns, threshold, NumberReader(threshold, data.decimal))
    rule = section.rule or DEFAULT_WORD_RULE
    return WordAttribute(name, section.within or data.text, _parse_words(section.words, rule, f"{key}.words"), rule)


def _parse_words(setting: object, rule: WordRule, key: str) -> frozenset[str]:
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
        if rule == "unicode" and "\u2019" in parts[0]:  # it also matches the word with a straight apostrophe
            words.add("".join(split_at_breaks(parts[0])))
    return frozenset(words)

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
from itertools import pairwise

import numpy as np

from jttm.study.config.schema import Attribute, Data, Settings, WordRule
from jttm.study.data.categories import Coded, Spellings, read_categories, sort_names
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.numbers import NumberReader
from jttm.study.data.texts import is_null, texts
from jttm.study.data.value_lists import has_real_lists, read_lists
from jttm.study.data.words import WORD_LISTS, split_at_breaks, unicode_words_of, words_of
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Flags
from jttm.trainables.errors import InputError, some

MISSING = "(missing)"
DEFAULT_THRESHOLD = 0.5
DEFAULT_WORD_RULE: WordRule = "unicode"
MIN_MISSED_SHARE = 0.01  # the paper's rule gets a warning if it misses this share of the rows that have a word
# The keys that define each kind of attribute, and the optional keys that go with them.
_KINDS = [
    ({"words"}, {"in", "rule"}),
    ({"length"}, {"in"}),
    ({"column"}, {"several"}),
    ({"column", "ranges"}, set()),
    ({"columns"}, {"threshold"}),
]


@dataclass(frozen=True)
class WordAttribute:
    """Whether a row's text contains any word or phrase of a list. The levels are "no NAME" and "NAME"."""

    name: str
    columns: list[str]
    words: frozenset[str]
    phrases: frozenset[str]  # their words, with a space before and after each
    rule: WordRule
    row_counts: Counter[str] = field(default_factory=Counter)  # of rows with a word: "found", and "missed" by the rule
    key = "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        has_text, by_row = _read_texts(columns, self.columns, rows)
        joined = list(map(" ".join, by_row))
        has_word = ~np.fromiter(map(self.words.isdisjoint, map(unicode_words_of, joined)), bool)
        if self.rule == "paper":  # it finds no word that the other rule does not find
            missed = [row for row in np.flatnonzero(has_word).tolist() if self.words.isdisjoint(words_of(joined[row]))]
            self.row_counts.update(found=int(has_word.sum()), missed=len(missed))
            has_word[missed] = False
        if self.phrases:
            has_word |= np.fromiter((any(map(self._has_phrase, row)) for row in by_row), bool)

        codes = np.full(len(has_text), 2)
        codes[has_text] = np.where(has_word, 1, 0)
        return Coded([f"no {self.name}", self.name, MISSING], codes)

    def _has_phrase(self, text: str) -> bool:
        spaced = _spaced_words(text, self.rule)
        return any(phrase in spaced for phrase in self.phrases)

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


@dataclass
class ColumnAttribute:
    """The value of one categorical column. The levels are the values that occur.

    In a column of lists, a row's value is the tuple of its names, so it can be in several groups, or "no NAME".
    """

    name: str
    columns: list[str]
    holds_lists: bool  # it becomes true with the first split that has a list of several values
    spellings: Spellings = field(default_factory=Spellings)
    key = "column"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        column = self.columns[0]
        self.holds_lists = self.holds_lists or has_real_lists(columns.cells(column, rows))
        if not self.holds_lists:
            return self._unify(read_categories(columns, column, rows), columns).mapped(lambda name: name or MISSING)
        lists = read_lists(columns, column, rows)
        listed = Coded.of(name for code in lists.codes.tolist() for name in lists.values[code])
        unified = self._unify(listed, columns)
        merged = {listed.values[old]: unified.values[new] for old, new in zip(listed.codes, unified.codes, strict=True)}
        return lists.mapped(lambda names: tuple(sorted(set(map(merged.__getitem__, names)))) or f"no {self.name}")

    def _unify(self, raw: Coded, columns: Columns) -> Coded:
        column = self.columns[0]
        if len(raw.values) > 10 * MAX_GROUPS:  # merging spellings would not bring so many within the limit
            raise InputError(
                f"{columns.source}: {column!r} has {len(raw.values):,} different values, and the limit for groups is "
                f"{MAX_GROUPS:,}; set groups.{self.name}.column to a column of categories, not of ids or free text"
            )
        return self.spellings.unify(raw)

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


@dataclass(frozen=True)
class RangeAttribute:
    """The range in which a column's number lies or, without `numbers`, the texts' number of words."""

    name: str
    columns: list[str]
    bounds: list[float]
    numbers: NumberReader | None

    @property
    def key(self) -> str:
        return "column" if self.numbers else "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        if self.numbers:
            values = self.numbers.read(columns, self.columns[0], rows)
        else:
            has_text, by_row = _read_texts(columns, self.columns, rows)
            values = np.full(len(rows), np.nan)
            values[has_text] = [len(" ".join(row).split()) for row in by_row]
        codes = np.where(np.isnan(values), len(self.bounds) + 1, np.searchsorted(self.bounds, values, side="right"))
        return Coded([*self._ranges(), MISSING], codes)

    def _ranges(self) -> list[str]:
        bounds = [f"{bound:.12g}" for bound in self.bounds]
        ranges = [
            f"under {bounds[0]}",
            *(f"{low} to under {high}" for low, high in pairwise(bounds)),
            f"{bounds[-1]} or more",
        ]
        return [f"{self.name} {text}" for text in ranges]

    def levels(self, seen: Collection[str]) -> list[str]:
        return _add_missing_level(self._ranges(), seen)

    def warnings(self) -> Iterator[str]:
        yield from self.numbers.warnings if self.numbers else ()


GroupAttribute = WordAttribute | ColumnAttribute | IdentityAttribute | RangeAttribute


def _read_texts(columns: Columns, names: Sequence[str], rows: Sequence[int]) -> tuple[Flags, list[tuple[str, ...]]]:
    """Return which rows have all of these texts, and the texts of those rows."""
    has_text = np.ones(len(rows), bool)
    for name in names:
        has_text &= ~np.fromiter(map(is_null, columns.cells(name, rows)), bool)
    if not has_text.all():
        rows = np.array(rows)[has_text].tolist()
    return has_text, list(zip(*(texts(columns, name, rows) for name in names), strict=True))


def _spaced_words(text: str, rule: WordRule) -> str:
    words = split_at_breaks(text) if rule == "unicode" else filter(None, words_of(text))
    return f" {' '.join(words)} "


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
    if not any(given - optional == required for required, optional in _KINDS):
        raise InputError(
            f"{key} takes either `words` (with `in`), or `column`, or `columns` (with `threshold`), or `length` (with "
            "`in`); `rule` goes with `words`, and `several` or `ranges` with `column`"
        )
    bounds = section.length or section.ranges
    if bounds and sorted(set(bounds)) != bounds:
        raise InputError(f"{key}.{'length' if section.length else 'ranges'} must list rising numbers, as in [10, 30]")
    if section.length:
        return RangeAttribute(name, section.within or data.text, section.length, None)
    if section.column is not None and section.ranges:
        return RangeAttribute(name, [section.column], section.ranges, NumberReader(section.ranges[-1], data.decimal))
    if section.column is not None:
        return ColumnAttribute(name, [section.column], holds_lists=bool(section.several))
    if section.columns is not None:
        levels = [*section.columns, f"no {name}", MISSING]
        if len(set(levels)) < len(levels):
            raise InputError(f"{key}.columns must differ from each other, from 'no {name}' and from '{MISSING}'")
        threshold = DEFAULT_THRESHOLD if section.threshold is None else section.threshold
        return IdentityAttribute(name, section.columns, threshold, NumberReader(threshold, data.decimal))
    rule = section.rule or DEFAULT_WORD_RULE
    return WordAttribute(name, section.within or data.text, *_parse_words(section.words, rule, f"{key}.words"), rule)


def _parse_words(setting: object, rule: WordRule, key: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the words and phrases of a list, or of the built-in list that `setting` names, normalised as texts are."""
    listed = WORD_LISTS.get(setting) if isinstance(setting, str) else setting
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"{key} must be a list of words or `negation`, not {setting!r}")
    words = set()
    phrases = set()
    for word in listed:
        parts = words_of(str(word).strip())
        is_text_or_integer = isinstance(word, str | int) and not isinstance(word, bool)
        if not is_text_or_integer or not any(parts):
            raise InputError(f"{key}: {word!r} is not a word or a phrase; punctuation is ignored")
        if len(parts) > 1:
            phrases.add(_spaced_words(str(word), rule))
            continue
        words.add(parts[0])
        if rule == "unicode" and "\u2019" in parts[0]:  # it also matches the word with a straight apostrophe
            words.add("".join(split_at_breaks(parts[0])))
    return frozenset(words), frozenset(phrases)

"""Read the attributes under `groups` in a study file. A group is a label and one level of every attribute."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from jttm.study.data.categories import Categorical, Spellings, name_key, read_categories, sort_names
from jttm.study.data.groups import MAX_GROUPS, levels_of, zip_columns
from jttm.study.data.numbers import NumberReader
from jttm.study.data.texts import is_null, texts
from jttm.study.data.value_lists import has_real_lists, read_lists
from jttm.study.data.words import spaced_words, unicode_words_of, words_of
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import MISSING, Flags
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.spec import WordRule

MIN_MISSED_SHARE = 0.01  # The paper's rule gets a warning if it misses this share of the rows that have a word.


@dataclass
class GroupAttribute(ABC):
    """Reads one entry of `groups` in each split."""

    name: str
    columns: list[str]  # the columns that it reads
    key = "in"  # the entry's key that names those columns, for error messages

    @abstractmethod
    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        """Return each row's value, which is MISSING where the row has none."""

    def levels(self, seen: Collection[str]) -> list[str]:
        """Return the levels that get groups, in order, given the levels that occur in a split."""
        if set(seen) == {MISSING}:
            return [MISSING]
        return [*self._own_levels(seen), MISSING] if MISSING in seen else self._own_levels(seen)

    def _own_levels(self, seen: Collection[str]) -> list[str]:
        return [f"no {self.name}", self.name]

    def warnings(self) -> Iterator[str]:
        """Yield the warnings about the rows read so far."""
        yield from ()


@dataclass
class TextAttribute(GroupAttribute):
    """Whether any of a row's texts passes a test. The levels are "no NAME" and "NAME"."""

    test: Callable[[str], object]

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        has_text, by_row = _read_texts(columns, self.columns, rows)
        codes = np.full(len(has_text), 2)
        codes[has_text] = [any(map(self.test, row)) for row in by_row]
        return Categorical([*self.levels(()), MISSING], codes)


@dataclass
class WordAttribute(GroupAttribute):
    """Whether a row's text contains any word or phrase of a list. The levels are "no NAME" and "NAME"."""

    words: frozenset[str]
    phrases: frozenset[str]  # their words, with a space before and after each
    word_rule: WordRule
    rows_with_word: int = 0
    rows_missed: int = 0  # those among them that the paper's rule does not find

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        has_text, by_row = _read_texts(columns, self.columns, rows)
        joined = list(map(" ".join, by_row))
        has_word = ~np.fromiter(map(self.words.isdisjoint, map(unicode_words_of, joined)), bool)
        if self.word_rule == "paper":  # It finds no word that the other rule does not find.
            missed = [row for row in np.flatnonzero(has_word).tolist() if self.words.isdisjoint(words_of(joined[row]))]
            self.rows_with_word += int(has_word.sum())
            self.rows_missed += len(missed)
            has_word[missed] = False
        if self.phrases:
            has_word |= np.fromiter((any(map(self._has_phrase, row)) for row in by_row), bool)

        codes = np.full(len(has_text), 2)
        codes[has_text] = has_word
        return Categorical([*self.levels(()), MISSING], codes)

    def _has_phrase(self, text: str) -> bool:
        spaced = spaced_words(text, self.word_rule)
        return any(phrase in spaced for phrase in self.phrases)

    def warnings(self) -> Iterator[str]:
        if self.rows_missed and self.rows_missed >= MIN_MISSED_SHARE * self.rows_with_word:
            yield (
                f"groups.{self.name}: the paper's rule misses {self.rows_missed:,} of the {self.rows_with_word:,} rows "
                "that have one of the words, for example after a line break or in curly quotes; to count them, set "
                f"groups.{self.name}.rule to unicode and use a new study folder"
            )


@dataclass
class ColumnAttribute(GroupAttribute):
    """The value of one categorical column. The levels are the values that occur.

    In a column of lists, a row's value is the tuple of its names, so it can be in several groups, or "no NAME".
    With `kept`, every other value becomes "other NAME".
    """

    holds_lists: bool  # It becomes true with the first split that has a list of several values.
    kept: Sequence[str] | None = None
    seen: set[str] = field(default_factory=set)  # the `name_key` of every value so far
    spellings: Spellings = field(default_factory=Spellings)
    key = "column"

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        column = self.columns[0]
        self.holds_lists = self.holds_lists or has_real_lists(columns.cells(column, rows))
        if not self.holds_lists:
            return self._unify(read_categories(columns, column, rows), columns).mapped(lambda name: name or MISSING)
        lists = read_lists(columns, column, rows)
        listed = Categorical.of(name for code in lists.codes.tolist() for name in lists.values[code])
        unified = self._unify(listed, columns)
        merged = {listed.values[old]: unified.values[new] for old, new in zip(listed.codes, unified.codes, strict=True)}
        return lists.mapped(lambda names: tuple(sorted(set(map(merged.__getitem__, names)))) or f"no {self.name}")

    def _unify(self, raw: Categorical, columns: Columns) -> Categorical:
        column = self.columns[0]
        if self.kept is not None:
            self.seen.update(name_key(value) for value in raw.values if value)
            kept = {name_key(value): value for value in self.kept} | {"": ""}
            return raw.mapped(lambda value: kept.get(name_key(value or ""), f"other {self.name}"))
        if len(raw.values) > 10 * MAX_GROUPS:  # Merging spellings would not bring so many within the limit.
            raise InputError(
                f"{columns.source}: {column!r} has {len(raw.values):,} different values, and the limit for groups is "
                f"{MAX_GROUPS:,}; set groups.{self.name}.column to a column of categories, not of ids or free text",
                f"groups.{self.name}.column",
            )
        return self.spellings.unify(raw)

    def levels(self, seen: Collection[str]) -> list[str]:
        return sort_names(seen)

    def warnings(self) -> Iterator[str]:
        if merged := self.spellings.merged():
            yield f"groups.{self.name}: values that differ only in case or spaces were merged: {list_names(merged)}"
        if self.seen and (unused := [repr(value) for value in self.kept or () if name_key(value) not in self.seen]):
            yield f"groups.{self.name}.values: no row has {list_names(unused)}; check the spelling"


@dataclass
class IdentityAttribute(GroupAttribute):
    """Which of several numeric columns reach a threshold. The levels are the column names and "no NAME".

    A row's value is the tuple of every column that reaches the threshold, so a row can be in several groups.
    """

    numbers: NumberReader
    key = "columns"

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        # One flag for each column that reaches the threshold, and a last flag for "no column has a number".
        flags = np.ones((len(rows), len(self.columns) + 1), bool)
        for index, name in enumerate(self.columns):
            scores = self.numbers.read(columns, name, rows)
            flags[:, index] = scores >= self.numbers.threshold
            flags[:, -1] &= np.isnan(scores)
        return Categorical.of(map(bytes, flags)).mapped(self._decode_flags)

    def _decode_flags(self, flags: bytes) -> tuple[str, ...] | str:
        if flags[-1]:
            return MISSING
        identities = tuple(name for name, flag in zip(self.columns, flags, strict=False) if flag)
        return identities or f"no {self.name}"

    def _own_levels(self, seen: Collection[str]) -> list[str]:
        return [*self.columns, f"no {self.name}"]


@dataclass
class RangeAttribute(GroupAttribute):
    """The range in which a number lies. `numbers` reads it from a column, or computes it from a row's texts."""

    bounds: list[float]
    numbers: NumberReader | Callable[[Sequence[str]], float]
    key: str = "in"

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        if isinstance(self.numbers, NumberReader):
            values = self.numbers.read(columns, self.columns[0], rows)
        else:
            has_text, by_row = _read_texts(columns, self.columns, rows)
            values = np.full(len(rows), np.nan)
            values[has_text] = list(map(self.numbers, by_row))
        codes = np.where(np.isnan(values), len(self.bounds) + 1, np.searchsorted(self.bounds, values, side="right"))
        return Categorical([*self.levels(()), MISSING], codes)

    def _own_levels(self, seen: Collection[str]) -> list[str]:
        bounds = [f"{bound:.12g}" for bound in self.bounds]
        ranges = [
            f"under {bounds[0]}",
            *(f"{low} to under {high}" for low, high in pairwise(bounds)),
            f"{bounds[-1]} or more",
        ]
        return [f"{self.name} {text}" for text in ranges]


@dataclass
class EachAttribute(GroupAttribute):
    """Several attributes whose groups overlap. Their numbers of groups add up, where separate attributes' multiply."""

    parts: list[GroupAttribute]
    key = "each"

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        values = zip_columns([part.read(columns, rows) for part in self.parts])
        return values.mapped(lambda row: tuple(dict.fromkeys(level for value in row for level in levels_of(value))))

    def _own_levels(self, seen: Collection[str]) -> list[str]:
        present = set(seen) - {MISSING}
        fixed = [part.levels(()) for part in self.parts if not isinstance(part, ColumnAttribute)]
        return list(dict.fromkeys([*(level for levels in fixed for level in levels), *sort_names(present)]))

    def warnings(self) -> Iterator[str]:
        for part in self.parts:
            yield from part.warnings()


def _read_texts(columns: Columns, names: Sequence[str], rows: Sequence[int]) -> tuple[Flags, list[tuple[str, ...]]]:
    """Return which rows have all of these texts, and the texts of those rows."""
    has_text = np.ones(len(rows), bool)
    for name in names:
        has_text &= ~np.fromiter(map(is_null, columns.cells(name, rows)), bool)
    if not has_text.all():
        rows = np.array(rows)[has_text].tolist()
    return has_text, list(zip(*(texts(columns, name, rows) for name in names), strict=True))

"""Describe each column of a table from a seeded sample of its rows."""

import math
import random
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from jttm.study.data.categories import Categorical, name_key, plain_name, single_value, spelling
from jttm.study.data.multi_label import as_flag
from jttm.study.data.numbers import as_number
from jttm.study.data.texts import SCALARS, as_text, is_null
from jttm.study.io.chunks import Chunk, Record, column_key
from jttm.study.io.extra_fields import ExtraFields, is_unnamed
from jttm.trainables.errors import InputError, list_names

ROWS_SAMPLED = 10_000
MAX_CANDIDATES_SHOWN = 12

_DATE = re.compile(r"[0-9]{1,4}([-/.:])[0-9]{1,2}\1[0-9]{1,4}")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True, eq=False)
class Column:
    """The sampled cells of one column, and the statistics that guesses are based on."""

    name: str
    cells: list[Any]

    @cached_property
    def key(self) -> str:
        return column_key(self.name)

    def has_word(self, words: Collection[str]) -> bool:
        """Return whether the name has one of the words. `goldLabel2` has "gold" and "label"."""
        return any(word.lower() in words for word in _NAME_WORD.findall(self.name))

    @cached_property
    def texts(self) -> list[str]:
        """The texts that are not blank, or [] if any cell holds something other than text."""
        texts = [as_text(cell) for cell in self.cells if not is_null(cell)]
        if None in texts:
            return []
        return [text for text in texts if text and not text.isspace()]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of rows in each category, by its normalised name. Rows with none or several are left out."""
        cells = map(single_value, self.cells)
        spellings = (spelling(cell) if isinstance(cell, (str, *SCALARS)) else None for cell in cells)
        names = Categorical.of(spellings).mapped(lambda value: name_key(value or ""))
        return {name: count for name, count in names.counts().items() if name}

    @property
    def has_lists(self) -> bool:
        """Whether some row has several values."""
        return any(isinstance(single_value(cell), list | tuple | dict) for cell in self.cells)

    @property
    def has_dates(self) -> bool:
        return all(map(_DATE.match, self.counts))

    @cached_property
    def flagged_rows(self) -> list[int] | None:
        """The rows that hold 1, yes or the like, or None unless the column holds only such flags."""
        if len(self.counts) > 2 or None in (flags := list(map(as_flag, self.cells))):
            return None
        return [row for row, flag in enumerate(flags) if flag == 1]

    @cached_property
    def mean_words(self) -> float:
        """The mean length of the texts, in words."""
        return sum(map(_count_words, self.texts)) / max(1, len(self.texts))

    @cached_property
    def has_sentences(self) -> bool:
        """Whether the column holds different sentences, however few, and not short titles, JSON or links."""
        titles = sum(text.istitle() and not text.endswith("?") for text in self.texts)
        return self._has_words(5 if 2 * titles > len(self.texts) else 3) and len(set(self.texts)) > 1

    @cached_property
    def is_prose(self) -> bool:
        """Whether the column holds varied sentences or phrases."""
        return self._has_words(3) and len(set(self.texts)) > min(20, len(self.texts) / 2)

    def _has_words(self, count: int) -> bool:
        markup = sum(text.startswith(("(", "{", "[", "http")) for text in self.texts)
        return self.mean_words >= count and markup <= len(self.texts) / 2

    def is_category(self, max_values: int) -> bool:
        """Return whether the column has from 2 to `max_values` distinct values, which repeat."""
        filled = sum(self.counts.values())
        # Sentences that repeat, such as premises, do so less often than the names of classes.
        max_for_rows = filled / 20 if self.is_prose else max(3, filled / 3)
        return 2 <= len(self.counts) <= min(max_values, max_for_rows)

    @cached_property
    def numbers(self) -> list[float]:
        """The distinct values as numbers, or [] if any of them is not a number."""
        numbers = list(map(as_number, self.counts))
        return [] if None in numbers else [each for each in numbers if each is not None and math.isfinite(each)]

    @property
    def is_score(self) -> bool:
        return not all(number.is_integer() for number in self.numbers)

    def example(self) -> str:
        """Return the name with a few of the commonest values, for a message."""
        values = Counter(str(cell)[:40] for cell in self.cells if not is_null(cell) and str(cell).strip())
        return f"{self.name[:200]!r} ({list_names([repr(value) for value, _ in values.most_common()], 3)})"

    @property
    def commonest_text_share(self) -> float:
        return max(Counter(self.texts).values(), default=0) / len(self.cells)


@dataclass(frozen=True)
class Sample:
    """The sampled columns of one table."""

    source: str
    columns: list[Column]
    extra_fields: ExtraFields
    has_header: bool

    def column(self, name: str, key: str = "data.text") -> Column:
        """Return the column with this name, ignoring case and spaces unless one matches exactly."""
        matches = [column for column in self.columns if column.key == column_key(name)]
        if not matches:
            raise self.error(f"has no column {name!r}", key)
        return next((column for column in matches if column.name == name), matches[0])

    def columns_except(self, names: Sequence[str]) -> list[Column]:
        keys = set(map(column_key, names))
        return [column for column in self.columns if column.key not in keys]

    def renamed(self, new_names: dict[str, str]) -> "Sample":
        columns = [replace(column, name=new_names.get(column.name, column.name)) for column in self.columns]
        return replace(self, columns=columns)

    def error(self, cause: str, key: str) -> InputError:
        listed = list_names([repr(column.name[:60]) for column in self.columns], 30)
        return InputError(f"{self.source} {cause}. Its columns are {listed}", key)

    def doubt(self, cause: str, candidates: Sequence[Column], key: str) -> InputError:
        listed = list_names([column.example() for column in candidates], MAX_CANDIDATES_SHOWN)
        return InputError(f"{self.source} {cause} {listed}", key)


def sample_table(chunks: Iterable[Chunk], source: str) -> Sample:
    """Return a reservoir sample of each column, and its first row. The table may be sorted by label or split."""
    generator = random.Random(0)
    names: dict[str, None] = {}
    extra_fields = ExtraFields()
    sample: list[Record] = []
    rows_seen = 0
    has_header = True
    for chunk in chunks:
        names |= dict.fromkeys(chunk.names)
        extra_fields.add(chunk)
        has_header &= chunk.has_header
        for record in chunk.records():
            rows_seen += 1
            if len(sample) < ROWS_SAMPLED:
                sample.append(record)
            elif 0 < (index := generator.randrange(rows_seen)) < ROWS_SAMPLED:
                sample[index] = record
    columns = [Column(plain_name(name), [row.get(name) for row in sample]) for name in names if not _is_index(name)]
    return Sample(source, columns, extra_fields, has_header)


def _count_words(text: str) -> float:
    """Count words by spaces. Some scripts have none, so two of their three-byte characters count as one word."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return max(len(text.split()), extra_bytes / 4)


def _is_index(name: str) -> bool:
    """Return whether a column's name is blank, or is one that pandas gives to a saved index."""
    return is_unnamed(name) or column_key(name).startswith(("unnamed:", "index level"))

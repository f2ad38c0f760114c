"""Describe each column of a table from a seeded sample of its rows."""

import math
import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jttm.study.data.categories import Coded, as_number, name_key, plain_name, spelling
from jttm.study.data.labels import UNLABELLED
from jttm.study.data.texts import SCALARS, as_text, is_null
from jttm.study.io.chunks import Record, Request, column_key
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks

ROWS_SAMPLED = 10_000


@dataclass(frozen=True)
class Column:
    """The sampled cells of one column, and the statistics that guesses are based on."""

    name: str
    cells: list[Any]

    @property
    def key(self) -> str:
        return column_key(self.name)

    @cached_property
    def texts(self) -> list[str]:
        """The texts that are not blank, or [] if any cell holds something other than text."""
        texts = [as_text(cell) for cell in self.cells if not is_null(cell)]
        if None in texts:
            return []
        return [text for text in texts if text and not text.isspace()]

    @cached_property
    def coded(self) -> Coded:
        """Each row's value as a normalised category name, or "" if it has none."""
        spellings = (spelling(cell) if isinstance(cell, (str, *SCALARS)) else None for cell in self.cells)
        return Coded.of(spellings).mapped(lambda value: name_key(value or ""))

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of rows in each category."""
        return {name: count for name, count in self.coded.counts().items() if name}

    @property
    def classes(self) -> set[str]:
        """The categories that would be classes if this were the label column. Marks such as -1 are left out."""
        categories = set(self.counts)
        return categories if categories == {"-1", "1"} else categories - UNLABELLED

    @cached_property
    def mean_words(self) -> float:
        """The mean length of the texts, in words."""
        return sum(map(_count_words, self.texts)) / max(1, len(self.texts))

    @property
    def is_prose(self) -> bool:
        """Whether the column holds varied sentences, and not parse trees, JSON or links."""
        is_markup = sum(text.startswith(("(", "{", "[", "http")) for text in self.texts) > len(self.texts) / 2
        return self.mean_words >= 3 and not is_markup and len(set(self.texts)) > min(20, len(self.texts) / 2)

    def is_category(self, max_values: int) -> bool:
        """Return whether the column has from 2 to `max_values` distinct values, which repeat and are not prose."""
        max_for_rows = max(3, sum(self.counts.values()) / 3)
        return 2 <= len(self.counts) <= min(max_values, max_for_rows) and not self.is_prose

    @property
    def numbers(self) -> list[float]:
        """The distinct values as numbers, or [] if any of them is not a number."""
        numbers = list(map(as_number, self.counts))
        if None in numbers:
            return []
        return [number for number in numbers if number is not None and not math.isnan(number)]

    @property
    def is_share(self) -> bool:
        """Whether every value is a number from 0 to 1."""
        return bool(self.numbers) and all(0 <= number <= 1 for number in self.numbers)

    @property
    def commonest_text_share(self) -> float:
        return max(Counter(self.texts).values(), default=0) / len(self.cells)


def sample_columns(source: Source, usual_names: list[str]) -> list[Column]:
    """Return a reservoir sample of each column. It covers the whole table, which may be sorted by label or split."""
    generator = random.Random(0)
    names: dict[str, None] = {}
    sample: list[Record] = []
    rows_seen = 0
    for chunk in read_chunks(source, Request(usual_names)):
        names |= dict.fromkeys(chunk.names)
        for record in chunk.records():
            rows_seen += 1
            if len(sample) < ROWS_SAMPLED:
                sample.append(record)
            elif (index := generator.randrange(rows_seen)) < ROWS_SAMPLED:
                sample[index] = record
    return [Column(plain_name(name), [row.get(name) for row in sample]) for name in names if not _is_index(name)]


def _count_words(text: str) -> float:
    """Count words by spaces. Some scripts have none, so two of their three-byte characters count as one word."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return max(len(text.split()), extra_bytes / 4)


def _is_index(name: str) -> bool:
    """Return whether a column's name is blank, or is one that pandas gives to a saved index."""
    key = column_key(name)
    return not key or key.startswith(("unnamed:", "index level"))

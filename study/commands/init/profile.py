"""What each column of a table looks like, from a seeded sample of its rows."""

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
    name: str
    cells: list[Any]

    @property
    def key(self) -> str:
        return column_key(self.name)

    @cached_property
    def texts(self) -> list[str]:
        """Empty unless every filled cell is a text."""
        texts = [as_text(cell) for cell in self.cells if not is_null(cell)]
        return [] if None in texts else [text for text in texts if text and not text.isspace()]

    @cached_property
    def coded(self) -> Coded:
        """Each row's category, or "" for none."""
        cells = (spelling(cell) if isinstance(cell, (str, *SCALARS)) else None for cell in self.cells)
        return Coded.of(cells).mapped(lambda own: name_key(own or ""))

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: count for name, count in self.coded.counts().items() if name}

    @property
    def classes(self) -> set[str]:
        return set(self.counts) - (UNLABELLED if set(self.counts) != {"-1", "1"} else set())

    @cached_property
    def length(self) -> float:
        """In words. Some scripts have no spaces, so two of their characters count as one."""
        words = (max(len(text.split()), (len(text.encode(errors="replace")) - len(text)) / 4) for text in self.texts)
        return sum(words) / max(1, len(self.texts))

    @property
    def is_prose(self) -> bool:
        is_markup = sum(text.startswith(("(", "{", "[", "http")) for text in self.texts) > len(self.texts) / 2
        return self.length >= 3 and not is_markup and len(set(self.texts)) > min(20, len(self.texts) / 2)

    def is_category(self, most: int) -> bool:
        return 2 <= len(self.counts) <= min(most, max(3, sum(self.counts.values()) / 3)) and not self.is_prose

    @property
    def numbers(self) -> list[float]:
        """Empty unless every filled cell is a number."""
        numbers = list(map(as_number, self.counts))
        return [] if None in numbers else [own for own in numbers if own is not None and not math.isnan(own)]

    @property
    def is_share(self) -> bool:
        return bool(self.numbers) and all(0 <= number <= 1 for number in self.numbers)

    @property
    def commonest_text_share(self) -> float:
        return max(Counter(self.texts).values(), default=0) / len(self.cells)


def profile(source: Source, usual_names: list[str]) -> list[Column]:
    """Of the whole table, since a file may be sorted by label or by split."""
    generator, names, seen = random.Random(0), dict[str, None](), 0
    kept: list[Record] = []
    for chunk in read_chunks(source, Request(usual_names)):
        names |= dict.fromkeys(chunk.names)
        for record in chunk.records():
            seen += 1
            if len(kept) < ROWS_SAMPLED:
                kept.append(record)
            elif (place := generator.randrange(seen)) < ROWS_SAMPLED:
                kept[place] = record
    return [Column(plain_name(name), [row.get(name) for row in kept]) for name in names if not _is_index(name)]


def _is_index(name: str) -> bool:
    return not column_key(name) or column_key(name).startswith(("unnamed:", "index level"))

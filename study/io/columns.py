"""The wanted columns of a table, found by name whatever their case and spaces."""

import bisect
import itertools
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from jttm.study.io.chunks import Chunk, Request, column_key
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.errors import InputError, some


@dataclass(frozen=True)
class Places:
    """Where each row stands in its file."""

    first_rows: list[int] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)
    numbers: "array[int]" = field(default_factory=lambda: array("q"))

    def add(self, chunk: Chunk) -> None:
        self.first_rows.append(len(self.numbers))
        self.prefixes.append(f"{chunk.source}, {chunk.unit}")
        self.numbers.extend(chunk.numbers)

    def __call__(self, row: int) -> str:
        return f"{self.prefixes[bisect.bisect_right(self.first_rows, row) - 1]} {self.numbers[row]}"

    def briefly(self, row: int) -> str:
        """For warnings, which end up in reports: without folders, and without the file if there is only one."""
        return Path(self(row)).name if len(set(self.prefixes)) > 1 else self(row).rpartition(", ")[2]


@dataclass(frozen=True)
class Columns:
    source: str
    values: dict[str, list[Any]]  # of the wanted columns that exist; None where a row lacks the value
    found: list[str]  # all of the source's columns
    place: Places

    @classmethod
    def of(
        cls, source: str, chunks: Iterable[Chunk], required: Mapping[str, str], optional: Iterable[str] = ()
    ) -> Self:
        """`required` says for each name why it is; every file of a glob must have those."""
        values: dict[str, list[Any]] = {name: [] for name in [*required, *optional]}
        found: dict[str, None] = {}
        places = Places()
        for file, own_chunks in itertools.groupby(chunks, key=lambda chunk: chunk.source):
            names: dict[str, None] = {}
            for chunk in own_chunks:
                names |= dict.fromkeys(chunk.names)
                if chunk.objects is None:  # no later row can bring a column, so the rest need not be read
                    _require(required, names, file)
                places.add(chunk)
                keys = list(map(column_key, chunk.names))
                for name, column in values.items():
                    column += _column(chunk, keys, name)
            _require(required, names, file)
            found |= names
        present = set(map(column_key, found))
        return cls(source, {name: own for name, own in values.items() if column_key(name) in present}, [*found], places)

    def cells(self, name: str, rows: Sequence[int]) -> list[Any]:
        return list(map(self.values[name].__getitem__, rows))

    def __len__(self) -> int:
        return len(self.place.numbers)


def read_columns(source: Source, required: Mapping[str, str], optional: Iterable[str], warnings: list[str]) -> Columns:
    return Columns.of(str(source), read_chunks(source, Request(list(required), warnings)), required, optional)


def _require(required: Mapping[str, str], found: Collection[str], source: str) -> None:
    keys = set(map(column_key, found))
    for name, reason in required.items():
        if column_key(name) not in keys:
            listed = some([repr(own[:60]) for own in found], 30) or "none"
            raise InputError(f"{source} has no column {name!r} ({reason}); its columns are {listed}")


def _column(chunk: Chunk, keys: list[str], name: str) -> list[Any]:
    wanted = column_key(name)
    alike = [index for index, key in enumerate(keys) if key == wanted]
    if len(alike) <= 1:
        return chunk.column(alike[0]) if alike else [None] * len(chunk.numbers)
    if chunk.objects is not None and all(sum(chunk.names[own] in row for own in alike) <= 1 for row in chunk.objects):
        spellings = zip(*map(chunk.column, alike), strict=True)  # one column, which some rows spell otherwise
        return [next((value for value in values if value is not None), None) for values in spellings]
    exact = [index for index in alike if chunk.names[index] == name]
    if len(exact) != 1:
        raise InputError(f"{chunk.source} has several columns named {name!r}; rename all but one")
    return chunk.column(exact[0])

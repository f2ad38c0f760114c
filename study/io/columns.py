"""Collect the wanted columns of a table. Names match whatever their case and spaces."""

import bisect
import itertools
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from jttm.study.io.chunks import PLAIN_FORMAT, Chunk, ReadOptions, TableFormat, column_key
from jttm.study.io.header import positional_name
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.errors import InputError, list_names


@dataclass(frozen=True)
class Places:
    """Each row's file and line or row number, for messages."""

    first_rows: list[int] = field(default_factory=list)  # the index of each chunk's first row
    prefixes: list[str] = field(default_factory=list)  # for each chunk, such as "train.csv, line"
    numbers: "array[int]" = field(default_factory=lambda: array("q"))  # for each row

    def add(self, chunk: Chunk) -> None:
        self.first_rows.append(len(self.numbers))
        self.prefixes.append(f"{chunk.source}, {chunk.unit}")
        self.numbers.extend(chunk.numbers)

    def __call__(self, row: int) -> str:
        """Return a row's location, such as "data/train.csv, line 7"."""
        chunk = bisect.bisect_right(self.first_rows, row) - 1
        return f"{self.prefixes[chunk]} {self.numbers[row]}"

    def briefly(self, row: int) -> str:
        """Return a row's location without folders, since warnings go into reports. A sole file is not named."""
        location = self(row)
        if len(set(self.prefixes)) > 1:
            return Path(location).name
        return location.rpartition(", ")[2]


@dataclass(frozen=True)
class Columns:
    """The wanted columns of a whole table."""

    origin: Source
    values: dict[str, list[Any]]  # the wanted columns that exist; None where a row lacks the value
    found: list[str]  # the names of all of the source's columns
    place: Places
    format: TableFormat = PLAIN_FORMAT  # that of the last file
    split: str | None = None  # the split whose rows are being read, if the table holds several

    @classmethod
    def of(
        cls, source: Source, chunks: Iterable[Chunk], required: Mapping[str, str], optional: Iterable[str] = ()
    ) -> Self:
        """Collect columns from chunks. Raise InputError if any file of a glob lacks a required one.

        `required` maps each column's name to the reason that it is needed, which the error quotes.
        """
        values: dict[str, list[Any]] = {name: [] for name in [*required, *optional]}
        found: dict[str, None] = {}
        places = Places()
        table_format = PLAIN_FORMAT
        for file, file_chunks in itertools.groupby(chunks, key=lambda chunk: chunk.source):
            names: dict[str, None] = {}
            for chunk in file_chunks:
                names |= dict.fromkeys(chunk.names)
                if chunk.objects is None:  # Later rows cannot add a column, so fail before reading them.
                    require_columns(required, names, file)
                places.add(chunk)
                table_format = chunk.format
                keys = list(map(column_key, chunk.names))
                for name, column in values.items():
                    column += _read_column(chunk, keys, name)
            require_columns(required, names, file)
            found |= names
        found_keys = set(map(column_key, found))
        existing = {name: column for name, column in values.items() if column_key(name) in found_keys}
        return cls(source, existing, list(found), places, table_format)

    @property
    def source(self) -> str:
        """The table's name in messages."""
        return f"{self.origin} (its {self.split} rows)" if self.split else str(self.origin)

    def cells(self, name: str, rows: Sequence[int]) -> list[Any]:
        """Return a column's values in the given rows."""
        return list(map(self.values[name].__getitem__, rows))

    def __len__(self) -> int:
        return len(self.place.numbers)


def read_columns(
    source: Source, required: Mapping[str, str], optional: Iterable[str], warnings: list[str], **options: Any
) -> Columns:
    """Read a source's required and optional columns, and append any warnings. `options` are fields of `ReadOptions`."""
    chunks = read_chunks(source, ReadOptions(list(required), warnings, **options))
    return Columns.of(source, chunks, required, optional)


def require_columns(required: Mapping[str, str], found: Collection[str], source: str) -> None:
    """Raise InputError if a required column is not among those found."""
    keys = set(map(column_key, found))
    for name, reason in required.items():
        if column_key(name) not in keys:
            listed = list_names([repr(column[:60]) for column in found], 30) or "none"
            if positional_name(1) in found:
                listed += ", as it seems to have no header; name them in data.columns, or with `predict --columns`"
            raise InputError(f"{source} has no column {name!r} ({reason}); its columns are {listed}")


def _read_column(chunk: Chunk, keys: list[str], name: str) -> list[Any]:
    """Return the values of the column that matches `name`, or all None. Of several matches, the exact one is used."""
    wanted = column_key(name)
    matches = [index for index, key in enumerate(keys) if key == wanted]
    if not matches:
        return [None] * len(chunk.numbers)
    if len(matches) == 1:
        return chunk.column(matches[0])
    spellings = [chunk.names[index] for index in matches]
    if chunk.objects is not None and all(sum(key in row for key in spellings) <= 1 for row in chunk.objects):
        # No row has two of the spellings, so they are one column.
        rows = zip(*map(chunk.column, matches), strict=True)
        return [next((value for value in values if value is not None), None) for values in rows]
    exact = [index for index in matches if chunk.names[index] == name]
    if len(exact) != 1:
        raise InputError(f"{chunk.source} has several columns named {name!r}; rename all but one")
    return chunk.column(exact[0])

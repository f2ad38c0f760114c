"""The chunk of rows that every reader yields, its format, and the options that every reader takes."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal

from jttm.trainables.spec import DecimalMark

ROWS_AT_A_TIME = 2048

Record = dict[str, Any]
Unit = Literal["line", "row", "file"]

_WORD_SEPARATORS = re.compile(r"[\s_\-\u200b\ufeff]+")


@dataclass(frozen=True)
class ReadOptions:
    """The options of one read, and the list that collects its warnings."""

    expected: Sequence[str]  # column names, used to tell the header from a title above it
    warnings: list[str] = field(default_factory=list)
    encoding: str | None = None  # of text files; None to detect it
    column_names: Sequence[str] | None = None  # for a table without a header; empty to name its columns by position
    text_column: str | None = None  # the column that extra fields may belong to; None if they are of no concern
    extra_fields: Literal["join", "ignore"] | None = None  # None to refuse them
    decimal: DecimalMark | None = None
    keeps_everything: bool = False  # whether empty texts and unused columns matter too, as they do for `predict`
    verbatim: bool = False  # whether every row and cell below the header is data as it is written


@dataclass(frozen=True)
class TableFormat:
    """How one file is written. It is detected before the file's rows are parsed."""

    encoding: str | None = None  # None unless the file is text
    delimiter: str = ","
    header_row: int | None = 0  # the lines or rows above the header; None if the column names are not from the file
    quoting: bool = True  # whether quotes wrap fields, rather than belong to the texts
    decimal: DecimalMark | None = None  # None if each column's numbers decide
    is_ambiguous: bool = False  # whether expecting other column names could select other rows


PLAIN_FORMAT = TableFormat()


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table, with their values unconverted."""

    source: str
    unit: Unit
    numbers: Sequence[int]  # each row's line or row number, for messages
    names: list[str]
    column: Callable[[int], list[Any]]  # reads a column by index, on demand, since most columns are not needed
    objects: Sequence[Mapping[str, Any]] | None = None  # the rows, if each can have different keys, as in JSON
    format: TableFormat = PLAIN_FORMAT

    @property
    def has_header(self) -> bool:
        return self.format.header_row is not None

    def find(self, key: str) -> int | None:
        """Return the index of the first column whose `column_key` is `key`, or None."""
        return next((index for index, name in enumerate(self.names) if column_key(name) == key), None)

    def with_column(self, name: str, cells: list[Any]) -> "Chunk":
        """Return the chunk with a column replaced or added."""
        names = self.names if name in self.names else [*self.names, name]
        objects = self.objects and [{**row, name: cell} for row, cell in zip(self.objects, cells, strict=True)]

        def read_column(index: int) -> list[Any]:
            return list(cells) if names[index] == name else self.column(index)

        return replace(self, names=names, column=read_column, objects=objects)

    def records(self) -> list[Record]:
        """Return each row as a dict."""
        if self.objects is not None:
            return list(map(dict, self.objects))
        names = _make_unique(self.names)
        columns = map(self.column, range(len(names)))
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def column_key(name: str) -> str:
    """Normalise a column name's case and word separators, so that `Gold label` matches `gold_label`."""
    return _WORD_SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()


def cell_chunks(
    source: str, unit: Unit, names: list[str], rows: Iterable[tuple[int, Any]], table_format: TableFormat = PLAIN_FORMAT
) -> Iterator[Chunk]:
    """Yield chunks from (number, cells) pairs, with one cell for each name."""
    for numbers, cells in batches(rows):
        yield Chunk(source, unit, numbers, names, partial(cell_column, cells), format=table_format)


def object_chunks(
    source: str, unit: Unit, rows: Iterable[tuple[int, Any]], table_format: TableFormat = PLAIN_FORMAT
) -> Iterator[Chunk]:
    """Yield chunks from (number, mapping) pairs."""
    for numbers, objects in batches(rows):
        keys = list(dict.fromkeys(itertools.chain.from_iterable(objects)))
        read_column = partial(_object_column, objects, keys)
        yield Chunk(source, unit, numbers, list(map(str, keys)), read_column, objects, table_format)


def cell_column(rows: Sequence[Any], index: int) -> list[Any]:
    return list(map(itemgetter(index), rows))


def _object_column(objects: Sequence[Any], keys: Sequence[Any], index: int) -> list[Any]:
    return [row.get(keys[index]) for row in objects]


def batches(rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    """Yield the numbers and the values of each batch as two lists. Keeping the pairs slows the garbage collector."""
    rows = iter(rows)
    while True:
        numbers = []
        values = []
        for number, value in itertools.islice(rows, ROWS_AT_A_TIME):
            numbers.append(number)
            values.append(value)
        if not values:
            return
        yield numbers, values


def _make_unique(names: Sequence[str]) -> list[str]:
    """Add its position to each repeated name, so that the column does not replace an earlier one in a dict."""
    unique: dict[str, None] = {}
    for position, name in enumerate(names, start=1):
        while name in unique:
            name = f"{name} ({position})".lstrip()
        unique[name] = None
    return list(unique)

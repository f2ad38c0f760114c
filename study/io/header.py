"""Which of a sheet's first rows is its header, and the rows below it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jttm.study.io.chunks import Unit, column_key
from jttm.study.io.limits import MOST_COLUMNS
from jttm.trainables.errors import InputError

ROWS_SEARCHED = 200
LONGEST_NAME = 1000

Row = list[Any]


def is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip().strip("\x1a")  # DOS ends a file with Ctrl-Z


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> tuple[int, int]:
    """Its index among `rows`, none of which is blank, and how many of the expected names told it (0 if its shape did).

    One name of several is not enough, since a label or a title may be that word.
    """
    keys = set(map(column_key, expected))
    named = [
        len(keys.intersection(column_key(str(cell)[:LONGEST_NAME]) for cell in row[:MOST_COLUMNS])) for row in rows
    ]
    if keys and max(named) >= min(2, len(keys)):
        return named.index(max(named)), max(named)
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    usual = max(Counter(filled).items(), key=lambda entry: entry[::-1])[0]
    # A header is one cell short if an index column has no name; but so may a title be, above a row of names.
    full = [index for index, count in enumerate(filled) if count >= usual or count >= max(2, usual - 1)]
    for index, following in itertools.pairwise(full):
        if filled[index] >= usual or not _are_names(rows[following]):
            return index, 0
    return full[-1], 0


def header_names(header: Row) -> list[str]:
    """Without the empty cells that a spreadsheet leaves at the right."""
    width = max(place for place, cell in enumerate(header, start=1) if not is_blank(cell))
    return list(map(str, header[:width]))


def body(rows: Iterable[tuple[int, Row]], header: Row, source: str, unit: Unit) -> Iterator[tuple[int, Row]]:
    """Without empty rows, and without the header again, as where files were joined."""
    width, rest = len(header_names(header)), header[1:]
    for number, row in rows:
        if not row or (is_blank(row[0]) and all(map(is_blank, row))):
            continue
        if len(row) < width or (len(row) > len(header) and not all(map(is_blank, row[len(header) :]))):
            cause = "is a text with a delimiter in it not quoted" if len(row) > width else "is it cut off, or a note"
            raise InputError(f"{source}, {unit} {number}: the header has {width} fields, this row {len(row)}; {cause}?")
        if not (rest and row[1:] == rest and str(row[0]).lstrip("\ufeff") == header[0]):
            yield number, row


def _are_names(row: Row) -> bool:
    return all(isinstance(cell, str) and len(cell.split()) <= 2 and not cell[:1].isdigit() for cell in row)

"""Find the header among the first rows of a file or sheet, and check the rows below it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jttm.study.io.chunks import Unit, column_key
from jttm.study.io.limits import MAX_COLUMNS
from jttm.trainables.errors import InputError

ROWS_SEARCHED = 200
MAX_NAME_LENGTH = 1000

Row = list[Any]


def is_blank(cell: object) -> bool:
    """Return whether a cell holds only white space, or the Ctrl-Z with which DOS ends a file."""
    return isinstance(cell, str) and not cell.strip().strip("\x1a")


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> tuple[int, int]:
    """Return the header's index in `rows`, and the number of expected names that identified it. No row may be blank.

    The header is the first row with the most expected names. One name of several is not enough, since a label or a
    title may be that word. Then the header is found by its width, and the number returned is 0.
    """
    keys = set(map(column_key, expected))
    matches = [
        len(keys.intersection(column_key(str(cell)[:MAX_NAME_LENGTH]) for cell in row[:MAX_COLUMNS])) for row in rows
    ]
    if keys and max(matches) >= min(2, len(keys)):
        return matches.index(max(matches)), max(matches)
    return _find_header_by_width(rows), 0


def _find_header_by_width(rows: Sequence[Row]) -> int:
    """Return the index of the first row that has about as many filled cells as most rows."""
    widths = [sum(not is_blank(cell) for cell in row) for row in rows]
    frequency = Counter(widths)
    usual = max(frequency, key=lambda width: (frequency[width], width))
    # A row that is one cell short is a header with an unnamed index column, or a title if a row of names follows it.
    candidates = [index for index, width in enumerate(widths) if width >= usual or width >= max(2, usual - 1)]
    for index, following in itertools.pairwise(candidates):
        if widths[index] >= usual or not _looks_like_names(rows[following]):
            return index
    return candidates[-1]


def header_names(header: Row) -> list[str]:
    """Return the column names, without the empty cells that a spreadsheet leaves at the right."""
    width = max(position for position, cell in enumerate(header, start=1) if not is_blank(cell))
    return list(map(str, header[:width]))


def data_rows(rows: Iterable[tuple[int, Row]], header: Row, source: str, unit: Unit) -> Iterator[tuple[int, Row]]:
    """Yield the numbered rows, except empty ones and repeats of the header, which joined files have.

    Raise InputError for a row with too few or too many fields.
    """
    width = len(header_names(header))
    header_rest = header[1:]
    for number, row in rows:
        if not row or (is_blank(row[0]) and all(map(is_blank, row))):
            continue
        if len(row) < width or (len(row) > len(header) and not all(map(is_blank, row[len(header) :]))):
            if len(row) > width:
                remedy = "put quotes around each text that contains the delimiter"
            else:
                remedy = "complete the row, or remove it if it is a note"
            raise InputError(f"{source}, {unit} {number}: the header has {width} fields, this row {len(row)}; {remedy}")
        repeats_header = header_rest and row[1:] == header_rest and str(row[0]).lstrip("\ufeff") == header[0]
        if not repeats_header:
            yield number, row


def _looks_like_names(row: Row) -> bool:
    return all(isinstance(cell, str) and len(cell.split()) <= 2 and not cell[:1].isdigit() for cell in row)

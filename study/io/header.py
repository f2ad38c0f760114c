"""Find the header among the first rows of a file or sheet, or find that there is none."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jttm.study.io.chunks import ReadOptions, column_key
from jttm.study.io.limits import MAX_COLUMNS
from jttm.trainables.errors import InputError

ROWS_SEARCHED = 200
MAX_NAME_LENGTH = 1000
MAX_COMPARED_COLUMNS = 100
MIN_SENTENCE_WORDS = 4

Row = list[Any]

_NUMBER = re.compile(r"[-+]?[0-9][0-9.,:/ -]*")  # or a date


@dataclass(frozen=True)
class Header:
    """Where a table starts among the first rows, and what its columns are called."""

    index: int  # of the header, or of the first data row if there is none
    cells: Row
    matched_names: int = 0  # how many expected names identified it
    is_in_file: bool = True

    @property
    def is_doubtful(self) -> bool:
        """Whether one name alone identified it, below rows that could be data."""
        return self.matched_names == 1 and self.index > 0


def is_blank(cell: object) -> bool:
    """Return whether a cell holds only white space, or the Ctrl-Z with which DOS ends a file."""
    return isinstance(cell, str) and not cell.strip().strip("\x1a")


def positional_name(position: int) -> str:
    """Return the name of a column of a table without a header. `position` counts from 1."""
    return f"column {position}"


def find_header(rows: Sequence[Row], options: ReadOptions) -> Header:
    """Return the header of a table that starts with `rows`, none of which may be blank.

    The header is the first row with the most expected names. One name of several is not enough, since a label or a
    title may be that word. Then the table starts at the first row that is as wide as most, which is the header unless
    it resembles the rows below it.
    """
    start = _find_start_by_width(rows)
    keys = set(map(column_key, options.expected))
    matches = [len(keys.intersection(map(_cell_key, row[:MAX_COLUMNS]))) for row in rows]
    best = matches.index(max(matches))
    if matches[best] == len(keys) > 1:
        return Header(best, rows[best], matches[best])
    if options.column_names is not None:
        return _name_columns(rows, start, options.column_names)
    if keys and matches[best] >= min(2, len(keys)) and (best <= start or not _is_inside_table(rows, start, best)):
        return Header(best, rows[best], matches[best])
    if _is_first_data_row(rows[start], rows[start + 1 :], keys):
        return _name_columns(rows, start, ())
    return Header(start, rows[start])


def check_skipped_rows(header: Header, rows: Sequence[Row], name: str, place: str, options: ReadOptions) -> None:
    """Refuse rows above the header that are like those below it, and warn of others that could be data."""
    skipped = rows[: header.index]
    if header.is_in_file:
        below = rows[header.index + 1 :]
        like_data = [pairs for row in skipped if len(pairs := _cells_with_columns(row, below)) > 1]
        shares_value = any(_cell_key(cell) in column for pairs in like_data for cell, column in pairs)
        same_kinds = [all(cell_kind(cell) == usual_kind(column) for cell, column in pairs) for pairs in like_data]
        if any(same_kinds) and (shares_value or sum(same_kinds) > 2) and not options.verbatim:
            raise InputError(
                f"{place}: the header is below rows that look like data, as after sorting; move it to the top or, if "
                "they are a title, remove them or set data.verbatim: true",
                "data.verbatim",
            )
        skipped = [row for row in skipped if header.is_doubtful and _filled_cells(row) >= _filled_cells(header.cells)]
    if skipped:
        options.warnings.append(skipped_title_warning(name, str(skipped[0][0])))


def skipped_title_warning(name: str, title: str) -> str:
    return f"{name}: the top of the file, from {title[:60]!r}, was skipped as a title; check that it is not data"


def _find_start_by_width(rows: Sequence[Row]) -> int:
    """Return the index of the first row that has about as many filled cells as most rows."""
    widths = list(map(_filled_cells, rows))
    frequency = Counter(widths)
    usual = max(frequency, key=lambda width: (frequency[width], width))
    # A row that is one cell short is a header with an unnamed index column, or a title if a row of names follows it.
    candidates = [index for index, width in enumerate(widths) if width >= usual or width >= max(2, usual - 1)]
    for index, following in itertools.pairwise(candidates):
        if widths[index] >= usual or not _looks_like_names(rows[following]):
            return index
    return candidates[-1]


def _name_columns(rows: Sequence[Row], start: int, names: Sequence[str]) -> Header:
    """Return a header for a table that has none. Without `names`, the columns are named by position."""
    width, _ = Counter(map(len, rows[start:])).most_common(1)[0]
    if not names:
        # Columns at the right that most rows leave empty stay unnamed, since they may hold the rest of a text.
        last_filled = sorted(map(last_filled_position, rows[start:]))
        names = [positional_name(position + 1) for position in range(last_filled[len(last_filled) // 2])]
    cells = [*names, *[""] * (width - len(names))]
    if list(map(_cell_key, rows[start])) == list(map(column_key, cells)):  # This file has the names as its header.
        return Header(start, rows[start], len(names))
    return Header(start, cells, is_in_file=False)


def _is_inside_table(rows: Sequence[Row], start: int, index: int) -> bool:
    """Return whether a row that holds expected names is a data row of the table that begins at `start`."""
    row = rows[index]
    if _filled_cells(row) == 1 == _filled_cells(rows[start]):
        return index - start > 1 and _looks_like_names(rows[start])
    others = [other for other in rows[start + 1 :] if other != row]
    return any(_resembles(cell, column) for cell, column in _cells_with_columns(row, others))


def _is_first_data_row(row: Row, below: Sequence[Row], keys: set[str]) -> bool:
    """Return whether a table's first row is data. Each cell votes, and a cell that says more has more votes."""
    if not below or list(map(_cell_key, row)) in _numbered_headers(len(row)):
        return False
    votes_for_data = 0
    for cell, column in _cells_with_columns(row, [other for other in below if other != row]):
        key = _cell_key(cell)
        if key in column:
            votes_for_data += 2
        elif _resembles(cell, column):
            votes_for_data += 1
        elif key in keys or (len(key.split()) <= 2 and keys.intersection(key.split())):
            votes_for_data -= 3
        elif usual_kind(column) != "name" or len(set(column)) < len(column) / 10:
            votes_for_data -= 1
    return votes_for_data > 0


def _numbered_headers(width: int) -> list[list[str]]:
    """Return the headers that pandas writes for unnamed columns, without and with an index."""
    numbers = list(map(str, range(width)))
    return [numbers, ["", *numbers[:-1]]]


def _cells_with_columns(row: Row, others: Sequence[Row]) -> list[tuple[Any, list[str]]]:
    """Pair each filled cell of a row with the keys of the filled cells in its column."""
    pairs = []
    for position, cell in enumerate(row[:MAX_COMPARED_COLUMNS]):
        column = [_cell_key(other[position]) for other in others if len(other) == len(row)]
        column = [key for key in column if key]
        if column and not is_blank(cell):
            pairs.append((cell, column))
    return pairs


def _resembles(cell: object, column: list[str]) -> bool:
    """Return whether a cell occurs in a column, or is a number or a sentence like most of the column."""
    if _cell_key(cell) in column:
        return True
    kind = cell_kind(cell)
    return kind != "name" and kind == usual_kind(column)


def usual_kind(column: Sequence[object]) -> str:
    kind, _ = Counter(map(cell_kind, column)).most_common(1)[0]
    return kind


def cell_kind(cell: object) -> str:
    """Return "number", "sentence" or "name"."""
    text = str(cell)[:MAX_NAME_LENGTH].strip()
    if _NUMBER.fullmatch(text):
        return "number"
    is_unspaced_script = len(text.encode(errors="replace")) - len(text) >= 4 * MIN_SENTENCE_WORDS
    return "sentence" if len(text.split()) >= MIN_SENTENCE_WORDS or is_unspaced_script else "name"


def _cell_key(cell: object) -> str:
    return column_key(str(cell)[:MAX_NAME_LENGTH])


def _filled_cells(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def last_filled_position(row: Row) -> int:
    """Return the position, from 1, of a row's last cell that is not blank, or 0."""
    return next((position for position in range(len(row), 0, -1) if not is_blank(row[position - 1])), 0)


def _looks_like_names(row: Row) -> bool:
    return all(isinstance(cell, str) and len(cell.split()) <= 2 and not cell[:1].isdigit() for cell in row)

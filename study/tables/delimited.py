"""CSV, TSV and their kin. The content tells the delimiter, since `.csv` and `.txt` do not."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from jttm.study.tables.chunks import Chunk, Request, cell_chunks
from jttm.study.tables.header import ROWS_SEARCHED, Row, body, find_header, header_names, is_blank
from jttm.study.tables.limits import MOST_CHARACTERS, require_columns, too_long
from jttm.study.tables.quoting import is_quoted
from jttm.study.tables.text_file import TextFile
from jttm.trainables.errors import InputError

DELIMITERS = "\t,;|"
NO_DELIMITER = "\ud800"  # no decoded text holds it
CHARACTERS_SEARCHED = 1_000_000

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    lines_above: int
    header: Row
    below: list[Row]  # the first rows
    named: int  # how many of the expected names the header holds

    @property
    def fit(self) -> tuple[int, bool, float, int]:
        width = len(self.header)
        regular = sum(len(row) == width for row in self.below) / max(1, len(self.below))
        return self.named, width > 1, 1.0 if self.has_row_names else regular, width

    @property
    def has_row_names(self) -> bool:
        """R numbers its rows in a column for which the header has no cell."""
        numbers = {row[0] for row in self.below if len(row) == len(self.header) + 1 and row[0].isdigit() and row[-1]}
        return len(numbers) == len(self.below) > 1

    @property
    def is_spaced(self) -> bool:
        """As people type it: `text, label`."""
        spaced = [cell.startswith(" ") for row in self.below for cell in row[1:]]
        return {cell[:1] for cell in self.header[1:]} == {" "} and 2 * sum(spaced) > len(spaced)


def delimited_chunks(file: TextFile, request: Request) -> Iterator[Chunk]:
    with _long_fields():
        layout = _layout(file, request)
    if layout is None:
        return
    require_columns(len(layout.header), file.source)
    delimiter = layout.delimiter if len(layout.header) > 1 else NO_DELIMITER
    has_quoting = delimiter != "\t" or is_quoted(file, layout.lines_above, request.warnings)
    options = {"delimiter": delimiter, "skipinitialspace": layout.is_spaced, "strict": True}
    rows = _rows(file, layout.lines_above, options | {"quoting": csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE})
    with _long_fields():
        header = [""] * layout.has_row_names + next(rows)[1]
    chunks = cell_chunks(file.source, "line", header_names(header), body(rows, header, file.source, "line"))
    while True:
        with _long_fields():
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _layout(file: TextFile, request: Request) -> _Layout | None:
    """None for a file that holds nothing."""
    start: list[str] = []
    size = skipped = 0
    for line in file.lines():
        if start or not is_blank(line):
            start.append(line)
            size += len(line)
        else:
            skipped += 1
        if len(start) > 1 and (len(start) >= ROWS_SEARCHED or size > CHARACTERS_SEARCHED):
            break
    delimiters = DELIMITERS
    if start and (declared := _SEP_LINE.fullmatch(start[0])) and declared[1] not in '"\r\n':
        delimiters, start, skipped = declared[1], start[1:], skipped + 1
    layouts = [own for delimiter in delimiters if (own := _try(start, skipped, delimiter, request))]
    # A line of bare delimiters is no one-column header under another delimiter.
    return max(layouts, key=lambda layout: layout.fit) if len(layouts) == len(delimiters) else None


def _try(start: list[str], skipped: int, delimiter: str, request: Request) -> _Layout | None:
    reader, above, rows, lines_read = csv.reader(start, delimiter=delimiter), [], [], 0
    with suppress(csv.Error):  # the real reading names it
        for row in reader:
            if not all(map(is_blank, row)):
                above.append(skipped + lines_read)
                rows.append(row)
            lines_read = reader.line_num
    if not rows:
        return None
    unquoted = [[cell.strip(' "') for cell in row] for row in rows]
    index, named = find_header(unquoted, request.expected)
    return _Layout(delimiter, above[index], rows[index], rows[index + 1 :], named)


def _rows(file: TextFile, lines_above: int, options: dict[str, Any]) -> Iterator[tuple[int, Row]]:
    """Each with the line on which it starts."""
    lines: Iterable[str] = itertools.islice(file.lines(), lines_above, None)
    reader, number = csv.reader(lines, **options), lines_above + 1
    try:
        for row in reader:
            yield number, row
            number = lines_above + reader.line_num + 1
    except csv.Error as error:
        place = f"{file.source}, line {number}"
        if "field limit" in str(error):
            raise too_long(place, "a field, perhaps from a quote that is never closed,") from error
        if "end of data" in str(error):
            raise InputError(f"{place}: a quote is opened and never closed; is the file cut off?") from error
        raise InputError(
            f"{place}: a quoted field goes on after its closing quote in line {lines_above + reader.line_num}; "
            'a quote inside a field is written ""'
        ) from error


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module has one limit for the whole process, so the caller's is put back."""
    before = csv.field_size_limit(MOST_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)

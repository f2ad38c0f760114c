"""Read rows from CSV, TSV and other delimited text."""

import csv
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from jttm.study.io import chunks
from jttm.study.io.chunks import Chunk, Request, cell_chunk, cell_chunks
from jttm.study.io.header import Row, data_rows, header_names, is_blank
from jttm.study.io.layout import find_layout
from jttm.study.io.limits import MAX_CHARACTERS, check_column_count, too_long
from jttm.study.io.quoting import is_quoted
from jttm.study.io.text_file import TextFile
from jttm.trainables.errors import InputError

NO_DELIMITER = "\ud800"  # for a file of one column: a lone surrogate does not occur in decoded text


def delimited_chunks(file: TextFile, request: Request) -> Iterator[Chunk]:
    """Find the file's delimiter, header and quoting, and yield the rows below the header."""
    with _allow_long_fields():
        layout = find_layout(file, request)
    if layout is None:
        return
    check_column_count(len(layout.header), file.source)
    delimiter = layout.delimiter if len(layout.header) > 1 else NO_DELIMITER
    has_quoting = delimiter != "\t" or is_quoted(file, layout.lines_above, request.warnings)
    quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    parser = _Parser(file, layout.lines_above, delimiter=delimiter, skipinitialspace=layout.is_spaced, quoting=quoting)

    _, header = parser.parse_numbered_rows(parser.read_lines(1))[0]
    if layout.has_row_names:
        header = ["", *header]
    names = header_names(header)
    while lines := parser.read_lines(chunks.ROWS_AT_A_TIME):
        first_line = parser.lines_parsed + 1
        if rows := parser.parse_regular_rows(lines, header, len(names) - 1):
            yield cell_chunk(file.source, "line", range(first_line, first_line + len(rows)), names, rows)
        else:
            numbered = data_rows(parser.parse_numbered_rows(lines), header, file.source, "line")
            yield from cell_chunks(file.source, "line", names, numbered)


class _Parser:
    """Parse a file with `csv.reader`, a batch of lines at a time, and count the lines."""

    def __init__(self, file: TextFile, lines_above: int, **options: Any) -> None:
        self._source = file.source
        self._options: dict[str, Any] = {**options, "strict": True}
        self._lines = itertools.islice(file.lines(), lines_above, None)
        self.lines_parsed = lines_above

    def read_lines(self, count: int) -> list[str]:
        return list(itertools.islice(self._lines, count))

    def parse_regular_rows(self, lines: list[str], header: Row, column: int) -> list[Row]:
        """The fast path: parse all lines in one call. Return [] unless each line is one complete data row.

        Only `column` is looked at to rule out empty rows and repeated headers.
        """
        try:
            with _allow_long_fields():
                rows = list(csv.reader(lines, **self._options))
        except csv.Error:
            return []
        if len(rows) != len(lines) or set(map(len, rows)) != {len(header)}:
            return []
        cells = set(map(itemgetter(column), rows))
        if header[column] in cells or any(map(is_blank, cells)):
            return []
        self.lines_parsed += len(lines)
        return rows

    def parse_numbered_rows(self, lines: list[str]) -> list[tuple[int, Row]]:
        """Return (first line number, row) for each row that starts in `lines`. The last may read further lines."""
        reader = csv.reader(itertools.chain(lines, self._lines), **self._options)
        lines_before = self.lines_parsed
        rows = []
        try:
            with _allow_long_fields():
                while reader.line_num < len(lines):
                    rows.append((self.lines_parsed + 1, next(reader)))
                    self.lines_parsed = lines_before + reader.line_num
        except csv.Error as error:
            location = f"{self._source}, line {self.lines_parsed + 1}"
            raise _explain_csv_error(error, location, lines_before + reader.line_num) from error
        return rows


def _explain_csv_error(error: csv.Error, location: str, line_reached: int) -> InputError:
    if "field limit" in str(error):
        return too_long(location, "a field, perhaps from a quote that is never closed,")
    if "end of data" in str(error):
        return InputError(f"{location}: a quote is opened and never closed; is the file cut off?")
    return InputError(
        f"{location}: a quoted field goes on after its closing quote in line {line_reached}; "
        'write a quote inside a field as ""'
    )


@contextmanager
def _allow_long_fields() -> Iterator[None]:
    """Raise the csv module's field limit, and restore it afterwards, since it applies to the whole process."""
    previous_limit = csv.field_size_limit(MAX_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)

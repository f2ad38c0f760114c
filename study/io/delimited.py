"""Read rows from CSV, TSV and other delimited text."""

import csv
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter

from jttm.study.io import chunks
from jttm.study.io.chunks import Chunk, ReadOptions, TableFormat
from jttm.study.io.data_rows import DataRows
from jttm.study.io.header import Row, check_skipped_rows, is_blank
from jttm.study.io.labelled_lines import find_line_format, labelled_line_chunks
from jttm.study.io.layout import NO_DELIMITER, Layout, find_layout
from jttm.study.io.limits import MAX_CHARACTERS, require_column_count, too_long
from jttm.study.io.quoting import is_quoted
from jttm.study.io.text_file import TextFile
from jttm.trainables.errors import InputError


def delimited_chunks(file: TextFile, options: ReadOptions) -> Iterator[Chunk]:
    """Find the file's delimiter, header and quoting, and yield its rows."""
    with _allow_long_fields():
        layout = find_layout(file, options)
    if layout is None:
        return
    if line_format := find_line_format(layout, options):
        yield from labelled_line_chunks(file, line_format, options)
    else:
        yield from _table_chunks(file, layout, options)


def _detect_format(file: TextFile, layout: Layout, warnings: list[str]) -> TableFormat:
    delimiter = layout.delimiter if len(layout.names) > 1 else NO_DELIMITER
    header = layout.header
    is_plain_text = delimiter == NO_DELIMITER and not header.is_in_file
    return TableFormat(
        encoding=file.encoding,
        delimiter=delimiter,
        header_row=layout.lines_above if header.is_in_file else None,
        quoting=(delimiter != "\t" and not is_plain_text) or is_quoted(file, layout, warnings),
        is_ambiguous=header.is_doubtful,
    )


def _table_chunks(file: TextFile, layout: Layout, options: ReadOptions) -> Iterator[Chunk]:
    require_column_count(len(layout.names), file.source)
    check_skipped_rows(layout.header, layout.rows, file.name, f"{file.source}, line {layout.lines_above + 1}", options)
    table_format = _detect_format(file, layout, options.warnings)
    parser = _Parser(file, layout, table_format)
    header = layout.names
    if layout.header.is_in_file:
        _, header = parser.parse_numbered_rows(parser.read_lines(1))[0]
    if layout.has_row_names:
        header = ["", *header]
    below = DataRows(file.source, "line", header, options, table_format, not layout.is_double_spaced)
    while lines := parser.read_lines(chunks.ROWS_AT_A_TIME):
        first_line = parser.lines_parsed + 1
        if not below.is_after_empty_rows and (rows := parser.parse_regular_rows(lines, header, below.width - 1)):
            yield below.chunk(range(first_line, first_line + len(rows)), rows)
        else:
            yield from below.chunks(parser.parse_numbered_rows(lines))


class _Parser:
    """Parse a file with `csv.reader`, a batch of lines at a time, and count the lines."""

    def __init__(self, file: TextFile, layout: Layout, table_format: TableFormat) -> None:
        self._source = file.source
        self._reader = partial(
            csv.reader,
            delimiter=table_format.delimiter,
            quoting=csv.QUOTE_MINIMAL if table_format.quoting else csv.QUOTE_NONE,
            skipinitialspace=layout.is_spaced,
            strict=True,
        )
        self._lines = itertools.islice(file.lines(), layout.lines_above, None)
        self.lines_parsed = layout.lines_above

    def read_lines(self, count: int) -> list[str]:
        return list(itertools.islice(self._lines, count))

    def parse_regular_rows(self, lines: list[str], header: Row, column: int) -> list[Row]:
        """The fast path: parse all lines in one call. Return [] unless each line is one complete data row.

        Only `column` is looked at to rule out empty rows and repeated headers.
        """
        try:
            with _allow_long_fields():
                rows = list(self._reader(lines))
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
        reader = self._reader(itertools.chain(lines, self._lines))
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

"""The rows of CSV, TSV and their kin."""

import csv
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from jttm.study.io import chunks
from jttm.study.io.chunks import Chunk, Request, cell_chunk, cell_chunks
from jttm.study.io.header import Row, body, header_names, is_blank
from jttm.study.io.layout import find_layout
from jttm.study.io.limits import MOST_CHARACTERS, require_columns, too_long
from jttm.study.io.quoting import is_quoted
from jttm.study.io.text_file import TextFile
from jttm.trainables.errors import InputError

NO_DELIMITER = "\ud800"  # no decoded text holds it


def delimited_chunks(file: TextFile, request: Request) -> Iterator[Chunk]:
    with _long_fields():
        layout = find_layout(file, request)
    if layout is None:
        return
    require_columns(len(layout.header), file.source)
    delimiter = layout.delimiter if len(layout.header) > 1 else NO_DELIMITER
    has_quoting = delimiter != "\t" or is_quoted(file, layout.lines_above, request.warnings)
    quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    parser = _Parser(file, layout.lines_above, delimiter=delimiter, skipinitialspace=layout.is_spaced, quoting=quoting)
    header = [""] * layout.has_row_names + parser.numbered_rows(parser.take(1))[0][1]
    names = header_names(header)
    while lines := parser.take(chunks.ROWS_AT_A_TIME):
        if rows := parser.regular_rows(lines, header, len(names) - 1):
            yield cell_chunk(file.source, "line", range(parser.done - len(rows) + 1, parser.done + 1), names, rows)
        else:
            yield from cell_chunks(
                file.source, "line", names, body(parser.numbered_rows(lines), header, file.source, "line")
            )


class _Parser:
    def __init__(self, file: TextFile, lines_above: int, **options: Any) -> None:
        self._source = file.source
        self._options: dict[str, Any] = {**options, "strict": True}
        self._lines = itertools.islice(file.lines(), lines_above, None)
        self.done = lines_above  # lines that have been parsed

    def take(self, count: int) -> list[str]:
        return list(itertools.islice(self._lines, count))

    def regular_rows(self, lines: list[str], header: Row, column: int) -> list[Row]:
        """All in one call, if each line is a whole row, and `column` shows none to be empty or the header again."""
        try:
            with _long_fields():
                rows = list(csv.reader(lines, **self._options))
        except csv.Error:
            return []
        if len(rows) != len(lines) or set(map(len, rows)) != {len(header)}:
            return []
        cells = set(map(itemgetter(column), rows))
        if header[column] in cells or any(map(is_blank, cells)):
            return []
        self.done += len(lines)
        return rows

    def numbered_rows(self, lines: list[str]) -> list[tuple[int, Row]]:
        """Those that start in `lines`, each with the line in which it does."""
        reader, above = csv.reader(itertools.chain(lines, self._lines), **self._options), self.done
        rows = []
        try:
            with _long_fields():
                while reader.line_num < len(lines):
                    rows.append((self.done + 1, next(reader)))
                    self.done = above + reader.line_num
        except csv.Error as error:
            raise _explained(error, f"{self._source}, line {self.done + 1}", above + reader.line_num) from error
        return rows


def _explained(error: csv.Error, place: str, line_reached: int) -> InputError:
    if "field limit" in str(error):
        return too_long(place, "a field, perhaps from a quote that is never closed,")
    if "end of data" in str(error):
        return InputError(f"{place}: a quote is opened and never closed; is the file cut off?")
    return InputError(
        f"{place}: a quoted field goes on after its closing quote in line {line_reached}; "
        'a quote inside a field is written ""'
    )


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module has one limit for the whole process, so the caller's is put back."""
    before = csv.field_size_limit(MOST_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)

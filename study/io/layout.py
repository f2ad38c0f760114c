"""Find a delimited file's delimiter and header from its content, since `.csv` and `.txt` do not determine them."""

import csv
import itertools
import re
from contextlib import suppress
from dataclasses import dataclass

from jttm.study.io.chunks import ReadOptions
from jttm.study.io.header import ROWS_SEARCHED, Header, Row, find_header, is_blank
from jttm.study.io.text_file import TextFile

DELIMITERS = "\t,;|"
NO_DELIMITER = "\ud800"  # A file of one column is split at a lone surrogate, which no decoded text has.
CHARACTERS_SEARCHED = 1_000_000

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)  # Excel's way to declare the delimiter


@dataclass(frozen=True)
class Layout:
    """The start of a file, parsed with one delimiter."""

    delimiter: str
    lines: list[str]  # those that were searched
    first_line: int  # how many lines of the file precede them
    rows: list[Row]  # parsed from the lines, without blank ones
    header: Header
    lines_above: int  # how many lines of the file precede the table

    @property
    def names(self) -> Row:
        """The header's cells as they are written, or the names given to a table without a header."""
        return self.rows[self.header.index] if self.header.is_in_file else self.header.cells

    @property
    def first_rows(self) -> list[Row]:
        """The data rows among `rows`."""
        return self.rows[self.header.index + self.header.is_in_file :]

    @property
    def score(self) -> tuple[int, bool, float, int]:
        """Rank a delimiter by matched names, several columns, the share of rows as wide as the header, then width."""
        width = len(self.names)
        return self.header.matched_names, width > 1, self._regular_share, width

    @property
    def is_regular_table(self) -> bool:
        """Whether there are several columns, and the same number in every row."""
        return len(self.names) > 1 and self._regular_share == 1

    @property
    def _regular_share(self) -> float:
        if self.has_row_names:
            return 1.0
        width = len(self.names)
        return sum(len(row) == width for row in self.first_rows) / max(1, len(self.first_rows))

    @property
    def is_double_spaced(self) -> bool:
        """Whether no two lines with content are adjacent, as when a program doubles the line ends."""
        return all(is_blank(line) or is_blank(following) for line, following in itertools.pairwise(self.lines))

    @property
    def has_row_names(self) -> bool:
        """Whether each row starts with a distinct number for which the header has no cell, as R writes it."""
        width = len(self.names) + 1
        numbers = {row[0] for row in self.first_rows if len(row) == width and row[0].isdigit() and row[-1]}
        return self.header.is_in_file and len(numbers) == len(self.first_rows) > 1

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter in the first row and most below it, as in `text, label`."""
        is_header_spaced = {cell[:1] for cell in self.rows[self.header.index][1:]} == {" "}
        spaced = [cell.startswith(" ") for row in self.first_rows for cell in row[1:]]
        return is_header_spaced and 2 * sum(spaced) > len(spaced)


def find_layout(file: TextFile, options: ReadOptions) -> Layout | None:
    """Return the layout of the delimiter that fits best, or None if the file is empty."""
    lines, skipped = _read_first_lines(file)
    delimiters = DELIMITERS
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    if declared and declared[1] not in '"\r\n':
        delimiters = declared[1]
        lines = lines[1:]
        skipped += 1
    if options.column_names is not None and len(options.column_names) == 1:
        delimiters = NO_DELIMITER
    layouts = []
    for delimiter in delimiters:
        layout = _try_delimiter(lines, skipped, delimiter, options)
        if layout is None:  # A file of bare delimiters is empty, though another delimiter would find a column in it.
            return None
        layouts.append(layout)
    return max(layouts, key=lambda layout: layout.score)


def _read_first_lines(file: TextFile) -> tuple[list[str], int]:
    """Return the lines to search, from the first that is not blank, and the number of blank lines before them."""
    lines: list[str] = []
    size = 0
    skipped = 0
    for line in file.lines():
        if lines or not is_blank(line):
            lines.append(line)
            size += len(line)
        else:
            skipped += 1
        if len(lines) > 1 and (len(lines) >= ROWS_SEARCHED or size > CHARACTERS_SEARCHED):
            break
    return lines, skipped


def _try_delimiter(lines: list[str], skipped: int, delimiter: str, options: ReadOptions) -> Layout | None:
    """Return the layout that a delimiter gives, or None if every row is then blank."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = []
    lines_above = []  # for each row
    lines_read = 0
    with suppress(csv.Error):  # It is reported, with its line, when the rows are read.
        for row in reader:
            if not all(map(is_blank, row)):
                lines_above.append(skipped + lines_read)
                rows.append(row)
            lines_read = reader.line_num
    if not rows:
        return None
    unquoted = [[cell.strip(' "') for cell in row] for row in rows]
    header = find_header(unquoted, options)
    return Layout(delimiter, lines, skipped, rows, header, lines_above[header.index])

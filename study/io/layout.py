"""Find a delimited file's delimiter and header from its content, since `.csv` and `.txt` do not determine them."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass

from jttm.study.io.chunks import Request
from jttm.study.io.header import ROWS_SEARCHED, Row, find_header, is_blank
from jttm.study.io.text_file import TextFile

DELIMITERS = "\t,;|"
CHARACTERS_SEARCHED = 1_000_000

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)  # Excel's way to declare the delimiter


@dataclass(frozen=True)
class Layout:
    """The start of a file, parsed with one delimiter."""

    delimiter: str
    lines_above: int  # above the header
    header: Row
    first_rows: list[Row]  # below the header
    matched_names: int  # how many of the expected names the header holds

    @property
    def score(self) -> tuple[int, bool, float, int]:
        """Rank a delimiter by matched names, several columns, the share of rows as wide as the header, then width."""
        width = len(self.header)
        if self.has_row_names:
            regular_share = 1.0
        else:
            regular_share = sum(len(row) == width for row in self.first_rows) / max(1, len(self.first_rows))
        return self.matched_names, width > 1, regular_share, width

    @property
    def has_row_names(self) -> bool:
        """Whether each row starts with a distinct number for which the header has no cell, as R writes it."""
        width = len(self.header) + 1
        numbers = {row[0] for row in self.first_rows if len(row) == width and row[0].isdigit() and row[-1]}
        return len(numbers) == len(self.first_rows) > 1

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter in the header and most below it, as in `text, label`."""
        is_header_spaced = {cell[:1] for cell in self.header[1:]} == {" "}
        spaced = [cell.startswith(" ") for row in self.first_rows for cell in row[1:]]
        return is_header_spaced and 2 * sum(spaced) > len(spaced)


def find_layout(file: TextFile, request: Request) -> Layout | None:
    """Return the layout of the delimiter that fits best, or None if the file is empty."""
    lines, skipped = _read_first_lines(file)
    delimiters = DELIMITERS
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    if declared and declared[1] not in '"\r\n':
        delimiters = declared[1]
        lines = lines[1:]
        skipped += 1
    layouts = []
    for delimiter in delimiters:
        layout = _try_delimiter(lines, skipped, delimiter, request)
        if layout is None:  # a file of bare delimiters is empty, though another delimiter would find one column in it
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


def _try_delimiter(lines: list[str], skipped: int, delimiter: str, request: Request) -> Layout | None:
    """Return the layout that a delimiter gives, or None if every row is then blank."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = []
    lines_above = []  # for each row
    lines_read = 0
    with suppress(csv.Error):  # it is reported, with its line, when the rows are read
        for row in reader:
            if not all(map(is_blank, row)):
                lines_above.append(skipped + lines_read)
                rows.append(row)
            lines_read = reader.line_num
    if not rows:
        return None
    unquoted = [[cell.strip(' "') for cell in row] for row in rows]
    index, matched_names = find_header(unquoted, request.expected)
    return Layout(delimiter, lines_above[index], rows[index], rows[index + 1 :], matched_names)

"""A delimited file's delimiter and header. The content tells them, since `.csv` and `.txt` do not."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass

from jttm.study.io.chunks import Request
from jttm.study.io.header import ROWS_SEARCHED, Row, find_header, is_blank
from jttm.study.io.text_file import TextFile

DELIMITERS = "\t,;|"
CHARACTERS_SEARCHED = 1_000_000

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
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


def find_layout(file: TextFile, request: Request) -> Layout | None:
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


def _try(start: list[str], skipped: int, delimiter: str, request: Request) -> Layout | None:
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
    return Layout(delimiter, above[index], rows[index], rows[index + 1 :], named)

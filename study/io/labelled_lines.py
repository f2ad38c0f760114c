"""Read files in which each line holds a text and its label, with no delimiter that a CSV reader knows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from jttm.study.io.chunks import Chunk, ReadOptions, TableFormat, cell_chunks, column_key
from jttm.study.io.header import is_blank, skipped_title_warning
from jttm.study.io.layout import Layout
from jttm.study.io.text_file import TextFile
from jttm.trainables.errors import InputError

MAX_TITLE_LINES = 5
MIN_MATCHING_SHARE = 0.8

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?\s*", re.IGNORECASE)
_AT_LABEL = re.compile(r"(?P<text>.*\S)(?:@| @ )(?P<label>[\w+-][\w +-]{0,40})")
_LABEL_AND_SUBLABEL = re.compile(r"(?P<fine>(?P<label>[^\W\d][\w-]{0,40}):[\w-]{1,40})\s+(?P<text>.+)")
_LABEL_AND_COLON = re.compile(r"(?P<label>[\w-]{1,40}): (?P<text>.+)")
_NUMBER_AND_SPACE = re.compile(r"(?P<label>[-+]?[0-9]{1,3}) (?P<text>.+)")


@dataclass(frozen=True)
class LineFormat:
    """One way to write a labelled text on a line."""

    example: str
    parse: Callable[[str], list[Any] | None]  # returns a cell for each name, or None if the line does not fit
    names: tuple[str, ...] = ("text", "label")
    is_distinctive: bool = True  # if False, ordinary delimited lines can fit it too


def _parse_fasttext(line: str) -> list[Any] | None:
    labels = _FASTTEXT_LABEL.findall(line)
    if not labels:
        return None
    return [_FASTTEXT_LABEL.sub("", line).strip(), labels[0] if len(labels) == 1 else labels]


def _parser(pattern: re.Pattern[str], *groups: str) -> Callable[[str], list[Any] | None]:
    def parse(line: str) -> list[Any] | None:
        match = pattern.fullmatch(line)
        return [match[group].strip() for group in ("text", "label", *groups)] if match else None

    return parse


FASTTEXT = LineFormat("__label__NAME text", _parse_fasttext)
FORMATS = (
    FASTTEXT,
    LineFormat("text@label", _parser(_AT_LABEL)),
    LineFormat("LABEL:sub text", _parser(_LABEL_AND_SUBLABEL, "fine"), ("text", "label", "fine_label")),
    LineFormat("label: text", _parser(_LABEL_AND_COLON), is_distinctive=False),
    LineFormat("NUMBER text", _parser(_NUMBER_AND_SPACE), is_distinctive=False),
)


def find_line_format(layout: Layout, options: ReadOptions) -> LineFormat | None:
    """Return the format that a file's first lines fit, or None if they are better read as a delimited table."""
    if layout.header.matched_names or options.column_names:
        return None
    lines = [line.strip() for line in layout.lines if not is_blank(line)]
    formats = list(FORMATS)
    if layout.is_regular_table:
        first_line = layout.lines[layout.lines_above - layout.first_line].strip()
        formats = [candidate for candidate in formats if candidate.is_distinctive and candidate.parse(first_line)]
    label_counts = {candidate: _count_labels(candidate, lines) for candidate in formats}
    if label_counts.get(FASTTEXT):
        return FASTTEXT
    # A file that is sorted by label may start with one label only.
    for min_labels in (2,) if layout.is_regular_table else (2, 1):
        for candidate, count in label_counts.items():
            if min_labels <= count <= len(lines) / 2:
                return candidate
    return None


def _count_labels(line_format: LineFormat, lines: Sequence[str]) -> int:
    """Return the number of distinct labels, or 0 unless most lines below any title fit the format."""
    rows = list(map(line_format.parse, lines))
    title_lines = next((index for index, row in enumerate(rows) if row), len(rows))
    labels = [str(row[1]) for row in rows if row]
    if title_lines > min(MAX_TITLE_LINES, len(labels)) or len(labels) < MIN_MATCHING_SHARE * (len(rows) - title_lines):
        return 0
    return len(set(labels))


def labelled_line_chunks(file: TextFile, line_format: LineFormat, options: ReadOptions) -> Iterator[Chunk]:
    """Yield a row for each line. Raise InputError for a line that does not fit, unless it is a title."""
    rows = _parse_lines(file, line_format, options)
    if first := next(rows, None):
        # A first line that was skipped may have been taken for a header because of an expected name.
        table_format = TableFormat(file.encoding, is_ambiguous=first[0] > 1)
        yield from cell_chunks(file.source, "line", list(line_format.names), chain([first], rows), table_format)


def _parse_lines(file: TextFile, line_format: LineFormat, options: ReadOptions) -> Iterator[tuple[int, list[Any]]]:
    has_started = False
    title = None
    for number, line in enumerate(file.lines(), start=1):
        if is_blank(line):
            continue
        row = line_format.parse(line.strip())
        if row is None and has_started:
            raise InputError(
                f"{file.source}, line {number}: {line.strip()[:60]!r} does not have the form `{line_format.example}` "
                "of the lines above; complete the line, or remove it"
            )
        if row is None:
            title = title or line.strip()
            continue
        is_header = not has_started and _is_header(row, options)
        if title and not has_started and not is_header:
            options.warnings.append(skipped_title_warning(file.name, title))
        has_started = True
        if not is_header:
            yield number, row


def _is_header(row: list[Any], options: ReadOptions) -> bool:
    """Return whether a first line, such as `sentence@label`, names the columns."""
    names = {"label", "sentiment", "class", *map(column_key, options.expected)}
    return len(row[0].split()) == 1 and column_key(str(row[1])) in names

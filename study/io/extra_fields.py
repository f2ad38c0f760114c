"""Handle cells in unnamed columns to the right of the text. A text with an unquoted comma leaves its end there."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.trainables.errors import InputError

_UNNAMED = re.compile(r"(unnamed: [0-9]+)?")  # pandas gives such a name to a column that has none.


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(column_key(name)))


@dataclass
class ExtraFields:
    """Counts of the rows that have extra fields."""

    rows: int = 0
    filled: int = 0
    spaced: int = 0  # rows whose first extra field starts with a space, as the rest of a sentence does
    is_delimited: bool = False  # In a sheet, cells beside the table are usually notes.
    first: str = ""  # the place and content of the first extra field

    def add(self, chunk: Chunk, text_position: int = 0) -> None:
        self.rows += len(chunk.numbers)
        self.is_delimited |= chunk.unit == "line"
        for row, fields in _extra_fields(chunk, _unnamed_columns(chunk, text_position)).items():
            self.filled += 1
            self.spaced += fields[0].startswith(" ")
            if not self.first:
                content = chunk.format.delimiter.join(fields)[:60]
                self.first = f"{Path(chunk.source).name}, {chunk.unit} {chunk.numbers[row]} has {content!r}"

    @property
    def look_like_text(self) -> bool:
        """Whether the extra fields look like the rest of a text."""
        return 2 * self.spaced >= self.filled > 0

    @property
    def may_be_text(self) -> bool:
        """Whether they are in doubt. If every row has one, they are a column without a name."""
        return self.look_like_text or (self.is_delimited and 0 < self.filled < self.rows)


def handle_extra_fields(chunks: Iterable[Chunk], options: ReadOptions) -> Iterator[Chunk]:
    """Yield the chunks, with extra fields joined to the text if the options say so. If they say nothing, refuse."""
    counts = ExtraFields()
    for chunk in chunks:
        position = chunk.find(column_key(options.text_column)) if options.text_column else None
        if position is not None and options.extra_fields is None and not options.verbatim:
            counts.add(chunk, position)
        yield _join_to_text(chunk, position) if position is not None and options.extra_fields == "join" else chunk
    if counts.may_be_text:
        raise InputError(
            f"{counts.first} in unnamed columns, which {counts.filled:,} of {counts.rows:,} rows fill, so "
            f"{options.text_column!r} may be cut at an unquoted delimiter; put quotes around those texts or name the "
            "columns, or for a study's data, set data.extra_fields to join (or to ignore, if the cells are notes)",
            "data.extra_fields",
        )


def _unnamed_columns(chunk: Chunk, text_position: int) -> range:
    """Return the indices of the last run of unnamed columns to the right of the text."""
    end = len(chunk.names)
    while end > text_position + 1 and not is_unnamed(chunk.names[end - 1]):
        end -= 1
    start = end
    while start > text_position + 1 and is_unnamed(chunk.names[start - 1]):
        start -= 1
    return range(start, end)


def _extra_fields(chunk: Chunk, unnamed: range) -> dict[int, list[str]]:
    """Return the extra fields, up to the last filled one, by the index of each row that has any."""
    columns = map(chunk.column, unnamed)
    fields_by_row = {}
    for row, cells in enumerate(zip(*columns, strict=True)):
        fields = list(map(_as_field, cells))
        while fields and not fields[-1].strip():
            fields.pop()
        if fields:
            fields_by_row[row] = fields
    return fields_by_row


def _join_to_text(chunk: Chunk, position: int) -> Chunk:
    """Give the text as many further fields as a row has too many, and move the later columns back into place."""
    unnamed = _unnamed_columns(chunk, position)
    fields_by_row = _extra_fields(chunk, unnamed)
    if not fields_by_row:
        return chunk
    kept = [index for index in range(len(chunk.names)) if index not in unnamed]
    columns = list(map(chunk.column, kept))
    shifted = columns[position : unnamed.start]
    for row, fields in fields_by_row.items():
        cells = [column[row] for column in shifted] + fields
        text = chunk.format.delimiter.join(map(_as_field, cells[: len(fields) + 1]))
        for column, cell in zip(shifted, [text, *cells[len(fields) + 1 :]], strict=True):
            column[row] = cell
    return replace(chunk, names=[chunk.names[index] for index in kept], column=columns.__getitem__, objects=None)


def _as_field(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell)  # NaN differs from itself.

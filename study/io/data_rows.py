"""Turn the rows below a header into chunks, for delimited files and sheets."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from jttm.study.io.chunks import Chunk, ReadOptions, TableFormat, Unit, batches, cell_column
from jttm.study.io.header import Row, is_blank, last_filled_position
from jttm.trainables.errors import InputError


@dataclass
class DataRows:
    """The rows of one file below its header."""

    source: str
    unit: Unit
    header: Row
    options: ReadOptions
    format: TableFormat
    keeps_blank_lines: bool = True  # False if a blank line follows every row
    _empty_rows: list[tuple[int, Row]] = field(default_factory=list)  # since the last row that has a value
    _has_warned: bool = False

    def __post_init__(self) -> None:
        self.width = last_filled_position(self.header)  # without the unnamed columns at the right

    @property
    def is_after_empty_rows(self) -> bool:
        return bool(self._empty_rows)

    def chunks(self, rows: Iterable[tuple[int, Row]]) -> Iterator[Chunk]:
        return itertools.starmap(self.chunk, batches(self._kept_rows(rows)))

    def _kept_rows(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        """Yield the numbered rows, except empty ones and repeats of the header, which joined files have.

        Raise InputError for a row with too few or too many fields.
        """
        header_rest = self.header[1:]
        for number, row in rows:
            if not row or (is_blank(row[0]) and all(map(is_blank, row))):
                if not self.options.keeps_everything:
                    continue
                if row != [""] or len(self.header) > 1:
                    self._empty_rows.append((number, row))
                    continue
            else:
                self._require_width(number, row)
            if self._empty_rows:
                yield from self._release_empty_rows()
            repeats_header = header_rest and row[1:] == header_rest and str(row[0]).lstrip("\ufeff") == self.header[0]
            if not repeats_header:
                yield number, row

    def chunk(self, numbers: Sequence[int], rows: Sequence[Row]) -> Chunk:
        """Return rows as a chunk. It has the unnamed columns at the right only as far as a row fills them."""
        width = self.width
        if max(map(len, rows)) > width:
            width = max(width, *map(last_filled_position, rows))
        if min(map(len, rows)) < width:
            rows = [row + [""] * (width - len(row)) for row in rows]
        names = [*map(str, self.header), *[""] * width][:width]
        # Tuples of texts are not tracked by the garbage collector, which kept lists would slow down.
        cells = list(map(tuple, rows))
        return Chunk(self.source, self.unit, numbers, names, partial(cell_column, cells), format=self.format)

    def _require_width(self, number: int, row: Row) -> None:
        if self.unit == "row":  # A sheet's cells cannot shift.
            return
        if len(row) < self.width:
            remedy = "complete the row, or remove it if it is a note"
        elif len(row) > len(self.header) and last_filled_position(row) > len(self.header):
            if self.options.extra_fields == "join":
                return
            remedy = "put quotes around each text that contains the delimiter"
        else:
            return
        expected = "the header has" if self.format.header_row is not None else "a row should have"
        raise InputError(f"{self.source}, line {number}: {expected} {self.width} fields, this row {len(row)}; {remedy}")

    def _release_empty_rows(self) -> list[tuple[int, Row]]:
        """Return the empty rows above a filled one that count as rows with an empty text, and warn of the others.

        They count where the table has no column but its texts.
        """
        empty_rows = self._empty_rows
        self._empty_rows = []
        if self.width == 1:
            return [(number, row or [""]) for number, row in empty_rows if row or self.keeps_blank_lines]
        with_cells = [(number, row) for number, row in empty_rows if len(row) >= self.width]
        if self.width <= len(self.options.expected):
            return with_cells
        if with_cells and not self._has_warned:
            self._has_warned = True
            first, _ = with_cells[0]
            self.options.warnings.append(
                f"{Path(self.source).name}: rows in which every cell is empty were skipped, from {self.unit} {first}"
            )
        return []

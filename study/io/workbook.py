"""Read rows from an Excel xlsx workbook."""

import datetime
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers import expat

from jttm.study.io.chunks import Chunk, ReadOptions, TableFormat
from jttm.study.io.data_rows import DataRows
from jttm.study.io.header import (
    ROWS_SEARCHED,
    Header,
    Row,
    check_skipped_rows,
    find_header,
    is_blank,
    last_filled_position,
)
from jttm.study.io.limits import as_input_error, require_unpacked_size
from jttm.trainables.errors import InputError, list_names

MAX_SHEET_ROWS = 1_048_576  # Excel's limit


@dataclass(frozen=True)
class _SheetLayout:
    """A sheet and the header found in it."""

    title: str
    rows: Iterator[tuple[int, Row]]  # numbered, without blank ones
    first_rows: list[Row]
    header: Header
    rows_above: int  # how many of the sheet's rows precede the data
    score: tuple[int, bool, bool]  # expected names matched, has rows below the header, has several columns


def workbook_chunks(path: Path, source: str, part: str | None, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows of the sheet named `part`, or of the one visible sheet that fits the expected names best."""
    import openpyxl

    with path.open("rb") as file:
        with _using_openpyxl(source):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            require_unpacked_size(size, path.stat().st_size, source)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            layout = _choose_sheet(book.worksheets, source, part, options)
            if layout is None:
                return
            place = f"{source}, row {layout.rows_above}"
            check_skipped_rows(layout.header, layout.first_rows, Path(source).name, place, options)
            header = layout.header.cells[: last_filled_position(layout.header.cells)]
            table_format = TableFormat(
                header_row=layout.rows_above - 1 if layout.header.is_in_file else None,
                is_ambiguous=layout.header.is_doubtful or (part is None and len(book.worksheets) > 1),
            )
            below = DataRows(source, "row", header, options, table_format)
            yield from below.chunks(_rows_below(layout, len(header)))


def _rows_below(layout: _SheetLayout, width: int) -> Iterator[tuple[int, Row]]:
    """Yield the numbered rows below the header, up to the last that is not blank. Each has at least `width` cells."""
    previous = layout.rows_above
    for number, row in layout.rows:
        if number > previous:
            yield from ((blank, [""] * width) for blank in range(previous + 1, number))
            yield number, (row + [""] * width)[: max(width, last_filled_position(row))]
            previous = number


def _choose_sheet(sheets: list[Any], source: str, part: str | None, options: ReadOptions) -> _SheetLayout | None:
    """Return the layout with the best score, or None if the sheets are empty. Raise InputError for a tie."""
    if part is None:
        candidates = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    else:
        candidates = [sheet for sheet in sheets if sheet.title == part]
        if not candidates:
            titles = list_names([sheet.title for sheet in sheets], 30)
            raise InputError(f"{source}: there is no such sheet; the sheets are {titles}")
    layouts = [layout for sheet in candidates if (layout := _find_layout(sheet, source, options))]
    if not layouts:
        return None
    best_score = max(layout.score for layout in layouts)
    best = [layout for layout in layouts if layout.score == best_score]
    if len(best) > 1:
        titles = list_names([layout.title for layout in best], 30)
        raise InputError(f"{source} has several sheets that could be meant: {titles}; name one as FILE.xlsx#SHEET")
    return best[0]


def _find_layout(sheet: Any, source: str, options: ReadOptions) -> _SheetLayout | None:
    """Find a sheet's header. Return None if the sheet is empty."""
    numbered = _filled_rows(sheet, source)
    if not options.verbatim:
        numbered = _fill_merged_cells(numbered, sheet, source)
    first_rows = list(itertools.islice(numbered, ROWS_SEARCHED))
    if not first_rows:
        return None
    rows = [row for _, row in first_rows]
    header = find_header(rows, options)
    number, _ = first_rows[header.index]
    has_rows = len(rows) > header.index + 1
    has_several_columns = last_filled_position(header.cells) > 1
    rows_above = number if header.is_in_file else number - 1
    score = (header.matched_names, has_rows, has_several_columns)
    return _SheetLayout(sheet.title, itertools.chain(first_rows, numbered), rows, header, rows_above, score)


def _fill_merged_cells(rows: Iterator[tuple[int, Row]], sheet: Any, source: str) -> Iterator[tuple[int, Row]]:
    """Repeat a merged cell's value in the rows that it spans. A streamed sheet has no list of such cells."""
    from openpyxl.worksheet.cell_range import CellRange

    ranges_from: dict[int, list[CellRange]] = {}

    def collect(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            cells = CellRange(attributes["ref"])
            ranges_from.setdefault(cells.min_row, []).append(cells)

    parser = expat.ParserCreate()
    parser.StartElementHandler = collect
    with _using_openpyxl(source), sheet._get_source() as xml:
        parser.ParseFile(xml)
    merged: dict[int, tuple[int, Any]] = {}  # by column index: the last row, and the value
    for number, row in rows:
        starting = [cells for cells in ranges_from.get(number, ()) if cells.min_col <= len(row)]
        merged |= {cells.min_col - 1: (cells.max_row, row[cells.min_col - 1]) for cells in starting}
        for index, (last_row, value) in merged.items():
            if number <= last_row:
                row += [""] * (index + 1 - len(row))
                row[index] = value
        yield number, row


def _filled_rows(sheet: Any, source: str) -> Iterator[tuple[int, Row]]:
    """Yield (number, row) for each row that is not blank."""
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the sheet short.
    numbered = enumerate(sheet.iter_rows(values_only=True), start=1)
    while True:
        with _using_openpyxl(source):
            batch = list(itertools.islice(numbered, ROWS_SEARCHED))
        if not batch:
            return
        for number, cells in batch:
            if number > MAX_SHEET_ROWS:
                raise InputError(f"{source} has more rows than the {MAX_SHEET_ROWS:,} that a sheet can hold")
            row = list(map(_cell_value, cells))
            if not all(map(is_blank, row)):
                yield number, row


def _cell_value(cell: Any) -> Any:
    """Return a cell's value, with "" for an empty cell and a date for a datetime at midnight."""
    if isinstance(cell, str):
        return cell.replace("_x000D_", "\r")  # how Excel stores a carriage return
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date()
    return "" if cell is None else cell


@contextmanager
def _using_openpyxl(source: str) -> Iterator[None]:
    """Turn openpyxl's errors into an InputError, and hide its warnings of styles and extensions, which are not read."""
    cause = f"cannot read {source} as an xlsx workbook"
    with as_input_error(cause), warnings.catch_warnings(action="ignore"):
        yield

"""Excel's xlsx."""

import datetime
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jttm.study.io.chunks import Chunk, Request, cell_chunks
from jttm.study.io.header import ROWS_SEARCHED, Row, body, find_header, header_names, is_blank
from jttm.study.io.limits import require_unpacked
from jttm.trainables.errors import InputError, brief, some

LAST_ROW = 1_048_576  # Excel's


def workbook_chunks(path: Path, source: str, part: str | None, request: Request) -> Iterator[Chunk]:
    import openpyxl

    with path.open("rb") as file:
        with _explained(source):
            require_unpacked(
                sum(member.file_size for member in zipfile.ZipFile(file).infolist()), path.stat().st_size, source
            )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            if chosen := _choose(book.worksheets, source, part, request):
                sheet, number, header = chosen
                # A sheet's cells cannot shift, so what stands right of the header is only a note.
                width = len(names := header_names(header))
                rows = ((at, (row + [""] * width)[:width]) for at, row in _rows(sheet, source) if at > number)
                yield from cell_chunks(source, "row", names, body(rows, header[:width], source, "row"))


def _choose(sheets: list[Any], source: str, part: str | None, request: Request) -> tuple[Any, int, Row] | None:
    """The sheet that holds the table, its header's number and its header."""
    titles = [sheet.title for sheet in sheets]
    if part is not None and part not in titles:
        raise InputError(f"{source}: there is no such sheet; the sheets are {some(titles, 30)}")
    found = []
    for sheet in sheets:
        is_candidate = sheet.sheet_state == "visible" if part is None else sheet.title == part
        if is_candidate and (start := list(itertools.islice(_rows(sheet, source), ROWS_SEARCHED))):
            index, named = find_header([row for _, row in start], request.expected)
            number, header = start[index]
            is_table = len(start) > index + 1, len(header_names(header)) > 1
            found.append(((named, *is_table), sheet, number, header))
    best = [own[1:] for own in found if own[0] == max(other[0] for other in found)]
    if len(best) > 1:
        alike = some([sheet.title for sheet, *_ in best], 30)
        raise InputError(f"{source} has several sheets that could be meant: {alike}; name one as FILE.xlsx#SHEET")
    return best[0] if best else None


def _rows(sheet: Any, source: str) -> Iterator[tuple[int, Row]]:
    """Those that hold something."""
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut the sheet short
    numbered = enumerate(sheet.iter_rows(values_only=True), start=1)
    while True:
        with _explained(source):
            batch = list(itertools.islice(numbered, ROWS_SEARCHED))
        if not batch:
            return
        for number, cells in batch:
            if number > LAST_ROW:
                raise InputError(f"{source} has more rows than the {LAST_ROW:,} that a sheet can hold")
            if not all(map(is_blank, row := list(map(_value, cells)))):
                yield number, row


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.replace("_x000D_", "\r")  # how Excel stores a carriage return
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date()
    return "" if cell is None else cell


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"cannot read {source} as an xlsx workbook: {brief(error)}") from error

"""Write the rows of `jttm predict` and `jttm audit` as JSON Lines, or as CSV that a spreadsheet opens as text."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from jttm.analysis.report.formats import spreadsheet_text
from jttm.study.io.chunks import ReadOptions, Record
from jttm.study.io.paths import named_files
from jttm.study.io.reading import read_chunks
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import published

SUFFIXES = (".jsonl", ".json", ".csv")


def require_output_path(out: Path, flag: str, sources: Iterable[str]) -> None:
    """Raise InputError if the output path has an unknown suffix, is a folder, or is one of the input files."""
    if out.is_dir() or out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{flag} must name a .jsonl or a .csv file, not {out}")
    if not out.exists():
        return
    for source in sources:
        for file, _ in named_files(Path(source)):
            if out.samefile(file):
                raise InputError(f"{flag} is the input file, {file}; choose another path")


def require_replaceable(out: Path, names: list[str], is_earlier_output: Callable[[Record], bool]) -> None:
    """Raise InputError if `out` has content, unless the same command wrote all of its rows.

    `names` are columns that such a file has.
    """
    if not out.exists() or not out.stat().st_size:
        return
    with suppress(InputError):
        records = (record for chunk in read_chunks(str(out), ReadOptions(names)) for record in chunk.records())
        if all(map(is_earlier_output, records)):
            return
    raise InputError(f"{out} exists, and holds other rows or your edits; choose another path, or add --overwrite")


@contextmanager
def row_writer(out: Path | None, names: list[str]) -> Iterator[Callable[[Record], object]]:
    """Yield a function that writes one row to `out`, or to stdout for None. The file appears only once complete."""
    if out is None:
        yield lambda row: print(json.dumps(_json_safe(row)))
        return
    is_csv = out.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if is_csv else "utf-8"
    with published(out) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        if is_csv:
            yield _csv_writer(file, names)
        else:
            yield lambda row: print(_to_json(row), file=file)


def _csv_writer(file: TextIO, names: list[str]) -> Callable[[Record], object]:
    """Write the header, and return a function that writes one row."""
    writer = csv.writer(file)
    writer.writerow(map(_to_csv_cell, names))
    return lambda row: writer.writerow(_to_csv_cell(row.get(name)) for name in names)


def _to_csv_cell(value: object) -> str:
    value = _json_safe(value)
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else _to_json(value)


def _to_json(value: object) -> str:
    return json.dumps(_json_safe(value), ensure_ascii=False)


def _json_safe(value: object) -> Any:
    """Replace what JSON cannot hold: NaN by None, and infinities, dates and bytes by text."""
    if isinstance(value, dict):
        return {str(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_safe, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)

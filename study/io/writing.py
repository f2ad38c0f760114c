"""Where `jttm predict` and `jttm audit` write their rows: JSON Lines, or CSV that a spreadsheet opens as text."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from jttm.analysis.report.formats import spreadsheet_text
from jttm.study.io.chunks import Record
from jttm.study.io.paths import named_files
from jttm.trainables.errors import InputError
from jttm.trainables.store.files import published

ENDINGS = (".jsonl", ".json", ".csv")


def check_out(out: Path, flag: str, sources: Iterable[str]) -> None:
    if out.is_dir() or out.suffix.lower() not in ENDINGS:
        raise InputError(f"{flag} must name a .jsonl or a .csv file, not {out}")
    for source in sources if out.exists() else ():
        for file, _ in named_files(Path(source)):
            if out.samefile(file):
                raise InputError(f"{flag} is the input file, {file}")


@contextmanager
def row_writer(out: Path | None, names: list[str]) -> Iterator[Callable[[Record], object]]:
    if out is None:
        yield lambda row: print(json.dumps(_plain(row)))
        return
    is_csv = out.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if is_csv else "utf-8"
    with published(out) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        yield _csv_writer(file, names) if is_csv else lambda row: print(_as_json(row), file=file)


def _csv_writer(file: TextIO, names: list[str]) -> Callable[[Record], object]:
    def cell(value: object) -> str:
        if isinstance(plain := _plain(value), str):
            return spreadsheet_text(plain)
        return "" if plain is None else _as_json(plain)

    writer = csv.writer(file)
    writer.writerow(map(cell, names))
    return lambda row: writer.writerow(cell(row.get(name)) for name in names)


def _as_json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: object) -> Any:
    """JSON has no dates, bytes or NaN."""
    if isinstance(value, dict):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)

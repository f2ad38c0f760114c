"""Tables of results, from files or from memory, as Arrow tables whose cells are all text."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import json as arrow_json

from jttm.study.data.jsonl import numbered_lines, records
from jttm.trainables.errors import InputError, brief
from jttm.trainables.parquet_files import read_table as read_parquet

DELIMITERS = ",;\t|"
LINES_SEARCHED_FOR_THE_HEADER = 20


def read_table(path: Path) -> Any:
    """Parquet by its name; otherwise JSON Lines or delimited text by its content, gzipped or not."""
    try:
        if path.suffix.lower() == ".parquet":
            with path.open("rb") as file:
                return _as_text(read_parquet(file))
        for number, line in numbered_lines(path):
            if line.lstrip().startswith("{"):
                return _read_json_lines(path)
            for delimiter in DELIMITERS:
                header = next(csv.reader([line], delimiter=delimiter))
                if {"method", "seed"} <= {name.strip().lower() for name in header}:
                    return _read_delimited(path, number, header, delimiter)
            if number >= LINES_SEARCHED_FOR_THE_HEADER:
                break
    except (pa.ArrowException, csv.Error, OSError) as error:
        raise InputError(f"cannot read {path} as a table: {brief(error)}") from error
    raise InputError(f"{path} has no header with the columns `method` and `seed`")


def table_of(source: Any, name: str) -> Any:
    """From a list of dicts, a dict of columns, a DataFrame or an Arrow table."""
    try:
        if isinstance(source, Sequence) and all(isinstance(record, Mapping) for record in source):
            keys = dict.fromkeys(key for record in source for key in record)
            source = {str(key): [None if r.get(key) is None else str(r[key]) for r in source] for key in keys}
        return _as_text(pa.table(source))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{name} is neither a path nor a table: {brief(error)}") from error


def _read_delimited(path: Path, header_line: int, header: list[str], delimiter: str) -> Any:
    with path.open("rb") as file:
        return arrow_csv.read_csv(
            pa.input_stream(file, compression="gzip" if path.suffix == ".gz" else None),
            arrow_csv.ReadOptions(column_names=header, skip_rows=header_line),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
        )


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(f"{DELIMITERS} \x1a") else "skip"


def _read_json_lines(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _as_text(arrow_json.read_json(file))
    except pa.ArrowException:
        # Arrow is many times as fast, but takes no mixed types, and does not name a bad line.
        return table_of([record for _, record in records(path)], str(path))


def _as_text(table: Any) -> Any:
    return pa.table([column.cast(pa.string()) for column in table.columns], names=table.column_names)

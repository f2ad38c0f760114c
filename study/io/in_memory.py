"""Read rows from a pandas DataFrame, a `datasets.Dataset`, a list of dicts, or anything that `pyarrow.table` takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jttm.study.io import chunks
from jttm.study.io.arrow_rows import arrow_chunks
from jttm.study.io.chunks import Chunk, object_chunks
from jttm.study.io.limits import as_input_error
from jttm.trainables.errors import InputError, list_names


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A table passed from Python in place of a path, with the name that messages use for it."""

    table: Any
    name: str

    def __repr__(self) -> str:
        return self.name


Source = str | InMemory


def memory_chunks(table: Any, source: str) -> Iterator[Chunk]:
    """Return the chunks of a table in memory. Types are recognised by their attributes, to avoid slow imports."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _frame_chunks(table, source)
    if hasattr(table, "with_format"):
        if isinstance(table, Mapping):
            raise InputError(f"{source} holds the splits {list_names(list(map(str, table)))}; name one of them")
        if table.features is None:  # a streaming data set whose columns are not known yet
            return object_chunks(source, "row", enumerate(table))
        batches = table.with_format("arrow").iter(chunks.ROWS_AT_A_TIME)
        return arrow_chunks(source, table.features.arrow_schema, batches)
    if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        return object_chunks(source, "row", enumerate(table))
    with as_input_error(f"{source} is neither a path nor a table", (pa.ArrowException, TypeError, ValueError)):
        table = pa.table(table)
    return arrow_chunks(source, table.schema, table.to_batches(chunks.ROWS_AT_A_TIME))


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `save_to_disk` wrote this folder."""
    return (folder / "dataset_dict.json").is_file() or (folder / "dataset_info.json").is_file()


def saved_dataset(folder: Path) -> Any:
    """Load the Dataset or DatasetDict that `save_to_disk` wrote."""
    import datasets

    with as_input_error(f"cannot load the data set in {folder}"):
        return datasets.load_from_disk(str(folder))


def _frame_chunks(frame: Any, source: str) -> Iterator[Chunk]:
    """Yield a DataFrame's rows without converting it to Arrow, which refuses a column of mixed types."""
    names = list(map(str, frame.columns))
    for start in range(0, len(frame), chunks.ROWS_AT_A_TIME):
        rows = frame.iloc[start : start + chunks.ROWS_AT_A_TIME]
        yield Chunk(source, "row", range(start, start + len(rows)), names, partial(_frame_column, rows))


def _frame_column(frame: Any, index: int) -> list[Any]:
    """Return a column as Python values, with None for missing ones."""
    cells = frame.iloc[:, index]
    values = [value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in cells.tolist()]
    return [None if is_missing else value for value, is_missing in zip(values, cells.isna().tolist(), strict=True)]

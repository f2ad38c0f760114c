"""A pandas DataFrame, a `datasets.Dataset`, a list of dicts, or whatever Arrow takes for a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jttm.study.io import chunks
from jttm.study.io.arrow_rows import arrow_chunks
from jttm.study.io.chunks import Chunk, object_chunks
from jttm.trainables.errors import InputError, brief, some


def table_chunks(table: Any, source: str) -> Iterator[Chunk]:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _frame_chunks(table, source)
    if hasattr(table, "with_format"):
        if isinstance(table, Mapping):
            raise InputError(f"{source} holds the splits {some(list(map(str, table)))}; name one of them")
        if table.features is None:  # a stream that does not know its columns yet
            return object_chunks(source, "row", enumerate(table))
        return arrow_chunks(source, table.features.arrow_schema, table.with_format("arrow").iter(chunks.ROWS_AT_A_TIME))
    if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        return object_chunks(source, "row", enumerate(table))
    try:
        table = pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{source} is neither a path nor a table: {brief(error)}") from error
    return arrow_chunks(source, table.schema, table.to_batches(chunks.ROWS_AT_A_TIME))


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (folder / "dataset_info.json").is_file()


def saved_dataset(folder: Path) -> Any:
    """What `save_to_disk` wrote: a Dataset, or a dict of them."""
    import datasets

    try:
        return datasets.load_from_disk(str(folder))
    except Exception as error:  # the loaders of `datasets` share no error class
        raise InputError(f"cannot load the data set in {folder}: {brief(error)}") from error


def _frame_chunks(frame: Any, source: str) -> Iterator[Chunk]:
    """Not through Arrow, which refuses a column of mixed types."""

    def reader(rows: Any) -> Callable[[int], list[Any]]:
        def column(index: int) -> list[Any]:
            cells = rows.iloc[:, index]
            return [
                None if is_missing else value.tolist() if isinstance(value, np.ndarray | np.generic) else value
                for value, is_missing in zip(cells.tolist(), cells.isna().tolist(), strict=True)
            ]

        return column

    for start in range(0, len(frame), chunks.ROWS_AT_A_TIME):
        rows = frame.iloc[start : start + chunks.ROWS_AT_A_TIME]
        yield Chunk(source, "row", range(start, start + len(rows)), list(map(str, frame.columns)), reader(rows))

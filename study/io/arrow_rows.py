"""Read rows from Parquet files and Arrow batches."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from jttm.study.io import chunks
from jttm.study.io.chunks import Chunk
from jttm.study.io.limits import as_input_error, require_row_count, require_unpacked_size

PARQUET_SIGNATURE = b"PAR1"
ARROW_ERRORS = (pa.ArrowException, OSError, ValueError, OverflowError)


def parquet_chunks(path: Path, source: str) -> Iterator[Chunk]:
    """Yield the rows of a Parquet file. Raise InputError if it is damaged or exceeds a limit."""
    with path.open("rb") as file, as_input_error(f"{source} is damaged or cut off", ARROW_ERRORS):
        metadata = parquet.read_metadata(file)
        packed_size = path.stat().st_size
        require_row_count(metadata.num_rows, source)
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        require_unpacked_size(sum(group.total_byte_size for group in row_groups), packed_size, source)
        # A text stored once can fill a million rows. Reading columns as dictionaries lets it be measured first.
        column_paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
        table = parquet.ParquetFile(file, metadata=metadata, read_dictionary=column_paths, pre_buffer=False)

        def batches() -> Iterator[Any]:
            size = 0
            for group in range(metadata.num_row_groups):  # A batch of nested dictionaries cannot span row groups.
                for batch in table.iter_batches(chunks.ROWS_AT_A_TIME, [group], use_threads=False):
                    size += sum(map(_text_bytes, batch.columns))
                    require_unpacked_size(size, packed_size, source)
                    yield batch

        yield from arrow_chunks(source, table.schema_arrow, batches())


def arrow_chunks(source: str, schema: Any, batches: Iterable[Any]) -> Iterator[Chunk]:
    """Yield a chunk for each Arrow batch that has rows. The numbers of a ClassLabel column become its names."""
    class_names = _class_names(schema)

    def read_column(batch: Any, index: int) -> list[Any]:
        with as_input_error(f"{source} is damaged or cut off", ARROW_ERRORS):
            cells = batch.column(index)
            if pa.types.is_dictionary(cells.type):
                cells = cells.cast(cells.type.value_type)
            values: list[Any] = cells.to_pylist()
        names = class_names.get(schema.names[index])
        if names and pa.types.is_integer(cells.type):
            return [names.get(value, value) for value in values]
        return values

    rows_read = 0
    for batch in batches:
        if len(batch):
            numbers = range(rows_read, rows_read + len(batch))
            yield Chunk(source, "row", numbers, schema.names, partial(read_column, batch))
        rows_read += len(batch)


def _class_names(schema: Any) -> dict[str, dict[int, str | None]]:
    """Return each ClassLabel column's names by number. `datasets` stores them in the schema, also in Parquet files."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: {-1: None, **dict(enumerate(feature["names"]))}
            for column, feature in features.items()
            if "_type" in feature and feature["_type"] == "ClassLabel"
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _text_bytes(cells: Any) -> int:
    """Return how many bytes the dictionary-encoded texts in a column take once they are expanded."""
    if pa.types.is_dictionary(cells.type):
        lengths = compute.binary_length(cells.dictionary).take(cells.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_text_bytes, cells.flatten()))
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        return _text_bytes(cells.flatten())
    return 0

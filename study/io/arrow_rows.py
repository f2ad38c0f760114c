"""Parquet files, and whatever else comes as Arrow batches."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from jttm.study.io import chunks
from jttm.study.io.chunks import Chunk
from jttm.study.io.limits import require_rows, require_unpacked
from jttm.trainables.errors import InputError, brief

PARQUET_MARK = b"PAR1"


def parquet_chunks(path: Path, source: str) -> Iterator[Chunk]:
    with path.open("rb") as file, _explained(source):
        metadata, packed_size = parquet.read_metadata(file), path.stat().st_size
        require_rows(metadata.num_rows, source)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        require_unpacked(sum(group.total_byte_size for group in groups), packed_size, source)
        # A text stored once can stand for a million rows, so it is measured before it is repeated.
        leaves = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
        table = parquet.ParquetFile(file, metadata=metadata, read_dictionary=leaves, pre_buffer=False)

        def batches() -> Iterator[Any]:
            size = 0
            for group in range(metadata.num_row_groups):  # a batch of nested dictionaries cannot span two
                for batch in table.iter_batches(chunks.ROWS_AT_A_TIME, [group], use_threads=False):
                    size += sum(map(_text_bytes, batch.columns))
                    require_unpacked(size, packed_size, source)
                    yield batch

        yield from arrow_chunks(source, table.schema_arrow, batches())


def arrow_chunks(source: str, schema: Any, batches: Iterable[Any]) -> Iterator[Chunk]:
    class_names, done = _class_names(schema), 0

    def reader(batch: Any) -> Callable[[int], list[Any]]:
        def column(index: int) -> list[Any]:
            with _explained(source):
                cells = batch.column(index)
                cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
                values: list[Any] = cells.to_pylist()
            names = class_names.get(schema.names[index]) if pa.types.is_integer(cells.type) else None
            return [names.get(value, value) for value in values] if names else values

        return column

    for batch in batches:
        if len(batch):
            yield Chunk(source, "row", range(done, done + len(batch)), schema.names, reader(batch))
        done += len(batch)


def _class_names(schema: Any) -> dict[str, dict[int, str | None]]:
    """`datasets` keeps the names of a ClassLabel's numbers in the schema, and so in its Parquet files too."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        labels = {name: own for name, own in features.items() if "_type" in own and own["_type"] == "ClassLabel"}
        return {name: {-1: None, **dict(enumerate(own["names"]))} for name, own in labels.items()}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _text_bytes(cells: Any) -> int:
    if pa.types.is_dictionary(cells.type):
        return int(compute.sum(compute.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_text_bytes, cells.flatten()))
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        return _text_bytes(cells.flatten())
    return 0


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is damaged or cut off: {brief(error)}") from error

"""Read any source as chunks of rows. A file's format is detected from its content."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from jttm.study.io import json_rows
from jttm.study.io.arrow_rows import PARQUET_SIGNATURE, parquet_chunks
from jttm.study.io.chats import flatten_chats
from jttm.study.io.chunks import Chunk, ReadOptions
from jttm.study.io.class_folders import class_folder_chunks
from jttm.study.io.delimited import delimited_chunks
from jttm.study.io.extra_fields import handle_extra_fields
from jttm.study.io.in_memory import InMemory, Source, is_saved_dataset, memory_chunks, saved_dataset
from jttm.study.io.limits import require_column_count, require_row_count
from jttm.study.io.paths import is_glob, named_files
from jttm.study.io.text_file import as_text_file
from jttm.study.io.unpacking import ZIP_SIGNATURE, unpacked
from jttm.study.io.workbook import workbook_chunks
from jttm.trainables.errors import InputError, disk_trouble

OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows of a path, a glob or a table in memory, without keeping them."""
    return apply_options(parse_source(source, options), str(source), options)


def apply_options(chunks: Iterable[Chunk], source: str, options: ReadOptions) -> Iterator[Chunk]:
    """Apply the options that need no parsing. Raise InputError if there are no rows, or too many."""
    row_count = 0
    names = set()
    for chunk in handle_extra_fields((flatten_chats(chunk, options) for chunk in chunks), options):
        row_count += len(chunk.numbers)
        names.update(chunk.names)
        require_row_count(row_count, source)
        require_column_count(len(names), source)
        yield replace(chunk, format=replace(chunk.format, decimal=options.decimal))
    if not row_count:
        raise InputError(f"{source} holds no rows")


def parse_source(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    return memory_chunks(source.table, str(source)) if isinstance(source, InMemory) else _read_path(source, options)


def _read_path(pattern: str, options: ReadOptions) -> Iterator[Chunk]:
    files = named_files(Path(pattern))
    if not files:
        cause = "no file matches it" if is_glob(Path(pattern)) else "No such file or directory"
        raise InputError(f"cannot read {pattern}: {cause}")
    for path, part in files:
        source = str(path) if part is None else f"{path}#{part}"
        try:
            yield from _read_folder(path, options) if path.is_dir() else _read_file(path, source, part, options)
        except OSError as error:
            if disk_trouble(error):
                raise
            raise InputError(f"cannot read {source}: {error.strerror or error}") from error


def _read_folder(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    if is_saved_dataset(path):
        return memory_chunks(saved_dataset(path), str(path))
    return class_folder_chunks(path, options)


def _read_file(path: Path, source: str, part: str | None, options: ReadOptions) -> Iterator[Chunk]:
    """Unpack a file if it is compressed, and choose its reader by its first bytes."""
    if not path.is_file():
        raise InputError(f"{source} is a pipe or a device, and it must be read twice; save it as a file")
    with unpacked(path, source, part) as (plain, sheet):
        with plain.open("rb") as file:
            start = file.read(5)
        if start.startswith(ZIP_SIGNATURE):
            yield from workbook_chunks(plain, source, sheet, options)
        elif sheet is not None:
            raise InputError(f"{source}: only a workbook or a zip archive has parts that # can name")
        elif start.startswith(PARQUET_SIGNATURE) and start[4:] < b" ":  # not a CSV header such as PAR1,PAR2
            yield from parquet_chunks(plain, source)
        elif start.startswith(OLD_OFFICE_SIGNATURE):
            raise InputError(f"{source} is an xls workbook, or one with a password; save it as plain xlsx or CSV")
        else:
            text = as_text_file(plain, source, options)
            if path.suffix in json_rows.SUFFIXES or json_rows.starts_as_json(text):
                yield from json_rows.json_chunks(text, options)
            else:
                yield from delimited_chunks(text, options)

"""Any source as chunks of rows. A file's content tells its format."""

from collections.abc import Iterator
from pathlib import Path

from jttm.study.io import json_rows
from jttm.study.io.arrow_rows import PARQUET_MARK, parquet_chunks
from jttm.study.io.chunks import Chunk, Request
from jttm.study.io.delimited import delimited_chunks
from jttm.study.io.in_memory import InMemory, Source
from jttm.study.io.limits import require_columns, require_rows
from jttm.study.io.objects import is_saved_dataset, saved_dataset, table_chunks
from jttm.study.io.paths import is_glob, named_files
from jttm.study.io.text_file import WINDOWS, TextFile
from jttm.study.io.unpacking import ZIP_MARK, unpacked
from jttm.study.io.workbook import workbook_chunks
from jttm.trainables.errors import InputError, disk_trouble

OLD_OFFICE_MARK = b"\xd0\xcf\x11\xe0"


def read_chunks(source: Source, request: Request) -> Iterator[Chunk]:
    rows, names = 0, set()
    for chunk in table_chunks(source.table, str(source)) if isinstance(source, InMemory) else _files(source, request):
        rows += len(chunk.numbers)
        names.update(chunk.names)
        require_rows(rows, str(source))
        require_columns(len(names), str(source))
        yield chunk
    if not rows:
        raise InputError(f"{source} holds no rows")


def _files(written: str, request: Request) -> Iterator[Chunk]:
    files = named_files(Path(written))
    if not files:
        cause = "no file matches it" if is_glob(Path(written)) else "No such file or directory"
        raise InputError(f"cannot read {written}: {cause}")
    for path, part in files:
        source = str(path) if part is None else f"{path}#{part}"
        try:
            yield from _folder(path) if path.is_dir() else _file(path, source, part, request)
        except OSError as error:
            if disk_trouble(error):
                raise
            raise InputError(f"cannot read {source}: {error.strerror or error}") from error


def _folder(path: Path) -> Iterator[Chunk]:
    if not is_saved_dataset(path):
        raise InputError(f"{path} is a folder, but not one of `save_to_disk`; name its files, as in {path / '*.csv'}")
    return table_chunks(saved_dataset(path), str(path))


def _file(path: Path, source: str, part: str | None, request: Request) -> Iterator[Chunk]:
    if not path.is_file():
        raise InputError(f"{source} is a pipe or a device, and it must be read twice; save it as a file")
    with unpacked(path, source, part) as (plain, sheet):
        with plain.open("rb") as file:
            start = file.read(5)
        if start.startswith(ZIP_MARK):
            yield from workbook_chunks(plain, source, sheet, request)
        elif sheet is not None:
            raise InputError(f"{source}: only a workbook or a zip archive has parts that # can name")
        elif start.startswith(PARQUET_MARK) and start[4:] < b" ":  # not a header such as PAR1,PAR2
            yield from parquet_chunks(plain, source)
        elif start.startswith(OLD_OFFICE_MARK):
            raise InputError(f"{source} is an xls workbook, or one with a password; save it as plain xlsx or CSV")
        else:
            text = TextFile.at(plain, source)
            if text.encoding == WINDOWS:
                request.warnings.append(f"{text.name} is not UTF-8, and was read as Windows-1252")
            is_json = not json_rows.ENDINGS.isdisjoint(path.suffixes[-1:]) or json_rows.starts_as_json(text)
            yield from (json_rows.json_chunks if is_json else delimited_chunks)(text, request)

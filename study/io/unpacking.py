"""Compressed files, known by their first bytes."""

import bz2
import gzip
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from jttm.study.io.limits import require_unpacked
from jttm.trainables.errors import InputError, brief, disk_trouble, some

BLOCK_BYTES = 2**20
ZIP_MARK = b"PK\x03\x04"
STREAMS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\(\xb5/\xfd", lambda file: pa.input_stream(file, compression="zstd")),
}
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a bad offset or name.
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def unpacked(path: Path, source: str, part: str | None) -> Iterator[tuple[Path, str | None]]:
    """The file itself or a plain temporary copy, and `part` unless it named a file in a zip archive."""
    with path.open("rb") as file, ExitStack() as held:
        start = file.read(10)
        file.seek(0)
        kind = next((kind for kind, (mark, _) in STREAMS.items() if re.match(mark, start)), "zip")
        try:
            if kind in STREAMS:
                stream = STREAMS[kind][1](file)
            elif start.startswith(ZIP_MARK) and not _is_workbook(archive := zipfile.ZipFile(file)):
                stream, part = archive.open(_member(archive, source, part)), None
            else:
                stream = None
            if stream is not None:
                copy = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="jttm-")), "unpacked")
                with stream, copy.open("wb") as plain:
                    while block := stream.read(BLOCK_BYTES):
                        require_unpacked(plain.tell() + len(block), file.tell(), source)
                        plain.write(block)
                path = copy
        except DAMAGE as error:
            if isinstance(error, InputError) or disk_trouble(error):
                raise
            raise InputError(f"{source} is a damaged or cut-off {kind} file: {brief(error)}") from error
        yield path, part


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return "[Content_Types].xml" in archive.namelist()


def _member(archive: zipfile.ZipFile, source: str, part: str | None) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not any(own.startswith((".", "__MACOSX")) for own in PurePosixPath(name).parts)
    ]
    if "mimetype" in names:
        raise InputError(f"{source} is an OpenDocument file; save it as xlsx or CSV")
    chosen = [name for name in names if part in (None, name)]
    if len(chosen) != 1:
        raise InputError(f"{source} holds {some(names, 30) or 'no files'}; name one of them as FILE.zip#NAME")
    return chosen[0]

"""Unpack compressed files. The kind of compression is detected from the first bytes."""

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

from jttm.study.io.limits import as_input_error, require_unpacked_size
from jttm.trainables.errors import InputError, list_names

BLOCK_BYTES = 2**20
ZIP_SIGNATURE = b"PK\x03\x04"
# For each kind of compression: a pattern for its first bytes, and the function that opens it.
STREAM_FORMATS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\(\xb5/\xfd", lambda file: pa.input_stream(file, compression="zstd")),
}
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a bad offset or name.
UNPACK_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def unpacked(path: Path, source: str, part: str | None) -> Iterator[tuple[Path, str | None]]:
    """Yield the path of the uncompressed data, and `part`, or None if `part` was used to pick a zip archive's member.

    The path is the file itself, or a temporary copy that is deleted on exit.
    """
    with path.open("rb") as file, ExitStack() as cleanup:
        start = file.read(10)
        file.seek(0)
        kind = next((kind for kind, (signature, _) in STREAM_FORMATS.items() if re.match(signature, start)), "zip")
        with as_input_error(f"{source} is a damaged or cut-off {kind} file", UNPACK_ERRORS):
            stream = None
            if kind in STREAM_FORMATS:
                _, open_stream = STREAM_FORMATS[kind]
                stream = open_stream(file)
            elif start.startswith(ZIP_SIGNATURE):
                archive = zipfile.ZipFile(file)
                if not _is_workbook(archive):
                    stream = archive.open(_choose_member(archive, source, part))
                    part = None
            if stream is not None:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="jttm-"))
                path = Path(folder, "unpacked")
                with stream, path.open("wb") as copy:
                    while block := stream.read(BLOCK_BYTES):
                        require_unpacked_size(copy.tell() + len(block), file.tell(), source)
                        copy.write(block)
        yield path, part


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return "[Content_Types].xml" in archive.namelist()


def _choose_member(archive: zipfile.ZipFile, source: str, part: str | None) -> str:
    """Return the name of the member that `part` names, or of the only one. Folders and hidden files do not count."""
    names = [name for name in archive.namelist() if not name.endswith("/") and not _is_hidden(name)]
    if "mimetype" in names:
        raise InputError(f"{source} is an OpenDocument file; save it as xlsx or CSV")
    matches = [name for name in names if part in (None, name)]
    if len(matches) != 1:
        raise InputError(f"{source} holds {list_names(names, 30) or 'no files'}; name one of them as FILE.zip#NAME")
    return matches[0]


def _is_hidden(member: str) -> bool:
    return any(name.startswith((".", "__MACOSX")) for name in PurePosixPath(member).parts)

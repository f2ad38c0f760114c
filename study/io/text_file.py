"""Open a file as text, in the encoding that the user names or that chardet detects."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from jttm.study.io.chunks import ReadOptions
from jttm.study.io.limits import MAX_CHARACTERS, too_long
from jttm.trainables.errors import InputError

BLOCK = 2**18  # characters
UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With more candidates than these, chardet misreads some Windows-1252 files.
WINDOWS_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1254")
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
REMEDY = "save it as UTF-8, or name its encoding in data.encoding"


@dataclass(frozen=True)
class TextFile:
    """An uncompressed file and its encoding."""

    path: Path
    source: str  # the path as messages give it
    encoding: str

    @property
    def name(self) -> str:
        """The file's name without its folders, for warnings, which go into reports."""
        return Path(self.source).name

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        """Open the text after any byte-order mark. Reading bytes that do not decode raises InputError."""
        try:
            with self.path.open(encoding=self.encoding, newline=newline) as text:
                if text.read(1) != "\ufeff":  # Codecs such as utf-8 and utf-16-le keep the mark.
                    text.seek(0)
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.source}, line {self._first_undecodable_line()}: the bytes are not {self.encoding.upper()}, "
                f"so the file is damaged or in another encoding; {REMEDY}",
                "data.encoding",
            ) from error

    def lines(self) -> Iterator[str]:
        """Yield the lines with their line ends unchanged. Raise InputError for one that exceeds the length limit."""
        with self.open(newline="") as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_CHARACTERS + 1), ""), start=1):
                if len(line) > MAX_CHARACTERS:
                    raise too_long(f"{self.source}, line {number}", "the line")
                yield line

    def _first_undecodable_line(self) -> int:
        """Find the line by decoding with two error handlers, whose results first differ at the first bad byte."""
        line = 1
        with suppress(UnicodeError):  # utf-16 raises under any handler if the byte-order mark is missing.
            for replaced, escaped in zip(self._blocks("replace"), self._blocks("backslashreplace"), strict=False):
                if replaced != escaped:
                    return line + os.path.commonprefix([replaced, escaped]).count("\n")  # noqa: RUF071 (not paths)
                line += replaced.count("\n")
        return line

    def _blocks(self, errors: str) -> Iterator[str]:
        with self.path.open(encoding=self.encoding, errors=errors) as text:
            yield from iter(partial(text.read, BLOCK), "")


def as_text_file(path: Path, source: str, options: ReadOptions) -> TextFile:
    """Return the file in the given encoding, or else the detected one. Warn if a Windows code page is detected."""
    if options.encoding is not None:
        _refuse_byte_order_mark(path, source, options.encoding)
        return TextFile(path, source, options.encoding)
    file = TextFile(path, source, _detect_encoding(path, source))
    if codecs.lookup(file.encoding).name in WINDOWS_CODE_PAGES:
        options.warnings.append(
            f"{file.name} was read as {file.encoding}, which is a guess; if it is wrong, {REMEDY} "
            "(for init and predict, with --encoding)"
        )
    return file


def _detect_encoding(path: Path, source: str) -> str:
    """Return chardet's answer for the whole file, since the only accent may be in the last line."""
    try:
        data = path.read_bytes()
        max_bytes = max(1, len(data))  # chardet refuses 0.
        result = chardet.detect(data, max_bytes=max_bytes, include_encodings=UNICODE_ENCODINGS + WINDOWS_CODE_PAGES)
    except MemoryError as error:
        raise InputError(
            f"{source} does not fit in memory, so its encoding cannot be detected; "
            "split it into smaller files or set data.encoding",
            "data.encoding",
        ) from error
    if result["encoding"] is None:
        raise InputError(
            f"{source} is not text, Parquet or xlsx, nor one of them compressed once; "
            f"if it is text, remove its control characters and {REMEDY}",
            "data.encoding",
        )
    return result["encoding"]


def _refuse_byte_order_mark(path: Path, source: str, encoding: str) -> None:
    """Raise InputError if a Unicode file is to be read in a code page, which would garble its first column's name."""
    with path.open("rb") as file:
        has_mark = file.read(3).startswith(BYTE_ORDER_MARKS)
    if has_mark and not codecs.lookup(encoding).name.startswith("utf"):
        raise InputError(
            f"{source} starts with a Unicode byte-order mark, but data.encoding is {encoding!r}; "
            "remove data.encoding, or save all of the study's files in one encoding"
        )

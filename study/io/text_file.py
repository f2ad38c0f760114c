"""Open a file as text, in the encoding that the user names or that chardet detects."""

import codecs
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
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5hkscs", "mac_roman"),
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))),
)
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
REMEDY = "save it as UTF-8, or name its encoding in data.encoding"

codecs.register_error("jttm.mark", lambda error: ("\ud800", error.end))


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
        # utf-16 raises under any error handler if the byte-order mark is missing.
        with suppress(UnicodeError), self.path.open(encoding=self.encoding, errors="jttm.mark") as text:
            lines = enumerate(iter(partial(text.readline, MAX_CHARACTERS), ""), start=1)
            return next((number for number, line in lines if "\ud800" in line), 1)
        return 1


def as_text_file(path: Path, source: str, options: ReadOptions) -> TextFile:
    """Return the file in the given encoding, or else in the detected one, with a warning unless that is Unicode."""
    sample = _sample(path)
    if options.encoding is not None:
        if sample.startswith(BYTE_ORDER_MARKS) and not codecs.lookup(options.encoding).name.startswith("utf"):
            raise InputError(
                f"{source} starts with a Unicode byte-order mark, but data.encoding is {options.encoding!r}; "
                "remove data.encoding, or save all of the study's files in one encoding"
            )
        return TextFile(path, source, options.encoding)
    encoding = "utf-8" if _is_mostly_utf8(sample) else chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        cause = "is not text, Parquet or xlsx, nor one of them compressed once; if it is text"
        raise InputError(f"{source} {cause}, remove its control characters and {REMEDY}", "data.encoding")
    if not encoding.lower().startswith(("utf", "ascii")):
        options.warnings.append(
            f"{Path(source).name} was read as {encoding}, which is a guess; if it is wrong, {REMEDY} "
            "(for init and predict, with --encoding)"
        )
    return TextFile(path, source, encoding)


def _sample(path: Path) -> bytes:
    """Return the first line and the first others that are not plain ASCII, since the only accent may be far down."""
    with path.open("rb") as file:
        sample = bytearray(file.readline(BLOCK))
        while len(sample) < chardet.DEFAULT_MAX_BYTES and (line := file.readline(BLOCK)):
            if not line.isascii() or 0 in line:  # UTF-16 has zero bytes.
                sample += line
    return bytes(sample)


def _is_mostly_utf8(sample: bytes) -> bool:
    """Return whether the bytes are UTF-8, perhaps damaged. chardet takes UTF-8 with one bad byte for a code page."""
    valid = len(sample.decode(errors="ignore"))
    invalid = len(sample.decode(errors="replace")) - valid
    return valid - len(sample.decode("ascii", "ignore")) >= invalid and 100 * sample.count(0) <= len(sample)

"""A file's bytes as text: UTF-8, UTF-16 or UTF-32, and failing those Windows-1252."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TextIO

from jttm.study.io.limits import MOST_CHARACTERS, too_long
from jttm.trainables.errors import InputError

BLOCK = 2**18
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
WINDOWS = "windows-1252"

_CONTROLS = re.compile("[\x00-\x08\x0e-\x19]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
_LATIN = re.compile("[A-Za-z]")


@dataclass(frozen=True)
class TextFile:
    path: Path
    source: str
    encoding: str

    @classmethod
    def at(cls, path: Path, source: str) -> Self:
        """The whole file is decoded once first: its only accent may be in the last line."""
        file = cls(path, source, _marked_encoding(path) or "utf-8")
        with file.open(errors="replace") as text:
            start = text.read(BLOCK)
        if len(_CONTROLS.findall(start)) > 2 + len(start) / 50:
            raise InputError(f"{source} is not text, Parquet or xlsx, nor one of them compressed once")
        if not file._decodes():
            is_windows = file.encoding == "utf-8" and file._looks_western()
            if not is_windows or not (file := cls(path, source, WINDOWS))._decodes():
                raise InputError(
                    f"{source}, line {file._first_undecodable_line()}: the bytes are not "
                    f"{file.encoding.removesuffix('-sig').upper()}. The file is damaged, or in another encoding or "
                    "a mix of them; save it as UTF-8"
                )
        return file

    @property
    def name(self) -> str:
        """For warnings, which end up in reports, where no folder of the user's belongs."""
        return Path(self.source).name

    def open(self, newline: str | None = None, errors: str = "strict") -> TextIO:
        return self.path.open(encoding=self.encoding, newline=newline, errors=errors)

    def lines(self) -> Iterator[str]:
        """With their own line ends."""
        with self.open(newline="") as text:
            for number, line in enumerate(iter(partial(text.readline, MOST_CHARACTERS + 1), ""), start=1):
                if len(line) > MOST_CHARACTERS:
                    raise too_long(f"{self.source}, line {number}", "the line")
                yield line

    def _blocks(self, errors: str) -> Iterator[str]:
        with self.open(errors=errors) as text:
            yield from iter(partial(text.read, BLOCK), "")

    def _decodes(self) -> bool:
        try:
            return all(self._blocks("strict"))
        except UnicodeError:
            return False

    def _looks_western(self) -> bool:
        """Not UTF-8 with some bad bytes, and not another script's code page, in which most letters are high bytes."""
        undecoded = decoded = latin = 0
        for block in self._blocks("surrogateescape"):
            if not block.isascii():
                undecoded += len(_UNDECODED.findall(block))
                decoded += len(_BEYOND_ASCII.findall(block))
                latin += len(_LATIN.findall(block))
        return 5 * decoded < undecoded < latin

    def _first_undecodable_line(self) -> int:
        errors, mark = (
            ("surrogateescape", _UNDECODED) if "utf-8" in self.encoding else ("replace", re.compile("\ufffd"))
        )
        line = 1
        for block in self._blocks(errors):
            if found := mark.search(block):
                return line + block.count("\n", 0, found.start())
            line += block.count("\n")
        return line


def _marked_encoding(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(4096)
    if marked := next((encoding for mark, encoding in MARKS.items() if start.startswith(mark)), None):
        return marked
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 20, 10 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None

"""What every reader gives: the wanted columns of one split, with values as the source has them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from jttm.trainables.errors import InputError


@dataclass(frozen=True)
class Columns:
    source: str
    values: dict[str, list[Any]]  # of the wanted columns that exist; None where a row lacks the value
    found: list[str]  # all of the source's columns
    lines: Sequence[int] | None = None  # each row's line in the file

    def place(self, row: int) -> str:
        return f"{self.source}, row {row}" if self.lines is None else f"{self.source}, line {self.lines[row]}"

    def require(self, names: Iterable[str], setting: str) -> None:
        for name in names:
            if name not in self.values:
                found = ", ".join(map(repr, self.found[:30]))
                raise InputError(f"{self.source} has no column {name!r} ({setting}); its columns are {found}")

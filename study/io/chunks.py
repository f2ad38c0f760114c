"""What every reader yields: some rows of a table, with values as the source has them."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal

ROWS_AT_A_TIME = 2048

Record = dict[str, Any]
Unit = Literal["line", "row"]

_BETWEEN_WORDS = re.compile(r"[\s_\-\u200b\ufeff]+")


@dataclass(frozen=True)
class Request:
    """What a reader is told, and where it leaves what the user should know."""

    expected: Sequence[str]  # names that tell the header from a title above it
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Chunk:
    source: str
    unit: Unit
    numbers: Sequence[int]  # by which a message points at each row
    names: list[str]
    column: Callable[[int], list[Any]]  # on demand, since most columns are not wanted
    objects: Sequence[Mapping[str, Any]] | None = None  # the rows of a source in which each has its own keys

    def records(self) -> list[Record]:
        if self.objects is not None:
            return list(map(dict, self.objects))
        names = _told_apart(self.names)
        return [dict(zip(names, row, strict=True)) for row in zip(*map(self.column, range(len(names))), strict=True)]


def column_key(name: str) -> str:
    """Equal for `Gold label` and `gold_label`."""
    return _BETWEEN_WORDS.sub(" ", unicodedata.normalize("NFKC", name).casefold()).strip()


def cell_chunks(source: str, unit: Unit, names: list[str], rows: Iterable[tuple[int, Any]]) -> Iterator[Chunk]:
    """From numbered rows that have a cell for each name."""
    for numbers, cells in _batches(rows):
        yield cell_chunk(source, unit, numbers, names, cells)


def object_chunks(source: str, unit: Unit, rows: Iterable[tuple[int, Any]]) -> Iterator[Chunk]:
    """From numbered mappings."""
    for numbers, objects in _batches(rows):
        yield _of_objects(source, unit, numbers, objects)


def cell_chunk(source: str, unit: Unit, numbers: Sequence[int], names: list[str], cells: Sequence[Any]) -> Chunk:
    return Chunk(source, unit, numbers, names, lambda index: list(map(itemgetter(index), cells)))


def _of_objects(source: str, unit: Unit, numbers: Sequence[int], objects: Sequence[Any]) -> Chunk:
    keys = list(dict.fromkeys(itertools.chain.from_iterable(objects)))
    names = list(map(str, keys))
    return Chunk(source, unit, numbers, names, lambda index: [row.get(keys[index]) for row in objects], objects)


def _batches(rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    """The pairs are not kept: the garbage collector would walk them again and again."""
    rows = iter(rows)
    while True:
        numbers, values = [], []
        for number, value in itertools.islice(rows, ROWS_AT_A_TIME):
            numbers.append(number)
            values.append(value)
        if not values:
            return
        yield numbers, values


def _told_apart(names: Sequence[str]) -> list[str]:
    """A second column of one name must not replace the first."""
    distinct: dict[str, None] = {}
    for place, name in enumerate(names, start=1):
        while name in distinct:
            name = f"{name} ({place})".lstrip()
        distinct[name] = None
    return list(distinct)

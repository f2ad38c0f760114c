"""JSON Lines and JSON arrays, neither of which is held whole."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from jttm.study.io.chunks import Chunk, Record, Request, column_key, object_chunks
from jttm.study.io.limits import MOST_CHARACTERS, MOST_NESTING, is_too_deep, too_deep, too_long
from jttm.study.io.text_file import BLOCK, TextFile
from jttm.trainables.errors import InputError

ENDINGS = {".json", ".jsonl", ".ndjson"}
EXPECTED = "the file should be JSON Lines or a JSON array, with one object for each row"

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_NEXT_VALUE = re.compile(r"[^\s,\ufeff\x1a]")


def starts_as_json(file: TextFile) -> bool:
    with file.open() as text:
        return bool(_START.match(text.read(BLOCK)))


def json_chunks(file: TextFile, request: Request) -> Iterator[Chunk]:
    with file.open() as text:
        rows = _Scanner(text, file.source).objects()
        first = list(itertools.islice(rows, 2))
        if len(first) == 1 and (held := _table_within(first[0][1], request)) is not None:
            yield from object_chunks(file.source, "row", enumerate(held))
        else:
            yield from object_chunks(file.source, "line", itertools.chain(first, rows))


def _table_within(only: Record, request: Request) -> list[Record] | None:
    """A file's one object may be the whole table: `{"data": [rows]}`, or pandas' `{column: {index: value}}`."""
    values = list(only.values())
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: column[index] for name, column in only.items()} for index in values[0]]
    lists = [own for own in values if isinstance(own, list) and own and all(isinstance(row, dict) for row in own)]
    is_a_row = not set(map(column_key, only)).isdisjoint(map(column_key, request.expected))
    return lists[0] if len(lists) == 1 and not is_a_row else None


class _Scanner:
    """Moves a window over the text, and lets the json module decode the rows in it."""

    def __init__(self, text: TextIO, source: str) -> None:
        self._text, self._source = text, source
        self._window, self._at = "", 0
        self._line = 1  # of `_at`
        self._is_tried = False
        self._cut_from_line = 0  # characters of the window's first line that lie before the window

    def objects(self) -> Iterator[tuple[int, Record]]:
        decode, in_array = json.JSONDecoder().raw_decode, False
        while mark := self._skip_to_value():
            if mark == ("]" if in_array else "["):
                in_array = not in_array
                self._at += 1
            elif rows := self._plain_lines():
                yield from enumerate(rows, start=self._line - len(rows))
            else:
                yield self._line, self._object(decode)
        if in_array:
            raise InputError(f"{self._place}: the array is never closed; is the file cut off?")

    @property
    def _place(self) -> str:
        return f"{self._source}, line {self._line}"

    def _skip_to_value(self) -> str:
        while not (found := _NEXT_VALUE.search(self._window, self._at)):
            self._move_to(len(self._window))
            if not self._widen():
                return ""
        self._move_to(found.start())
        return found[0]

    def _plain_lines(self) -> list[Record]:
        """The window's whole lines in one call, if each is a row, as in most files. Tried once for each window."""
        if self._is_tried:
            return []
        self._is_tried, end = True, self._window.rfind("\n", self._at)
        lines = self._window[self._at : max(end, 0)].split("\n")
        brackets = sum(max(map(str.count, lines, itertools.repeat(bracket))) for bracket in "[{")
        if brackets > MOST_NESTING or end - self._at > MOST_CHARACTERS:
            return []
        try:
            rows: list[Record] = json.loads(f"[{','.join(lines)}]")
        except (ValueError, RecursionError):
            return []
        if len(rows) != len(lines) or set(map(type, rows)) != {dict}:
            return []
        self._move_to(end + 1)
        return rows

    def _object(self, decode: Any) -> Record:
        while True:
            try:
                value, end = decode(self._window, self._at)
                break
            except json.JSONDecodeError as error:
                is_at_edge = error.msg.startswith("Unterminated") or error.pos > len(self._window) - 20
                if is_at_edge and len(self._window) - self._at > MOST_CHARACTERS:
                    raise too_long(self._place, "a row") from error
                if not is_at_edge or not self._widen():
                    raise self._explained(error) from error
            except RecursionError as error:
                raise too_deep(self._place) from error
            except ValueError as error:
                raise InputError(f"{self._place}: a number has too many digits") from error
        if not isinstance(value, dict):
            raise InputError(f"{self._place} holds {self._window[self._at : end][:40]!r}; {EXPECTED}")
        if end - self._at > MOST_CHARACTERS:
            raise too_long(self._place, "a row")
        count = self._window.count
        if count("[", self._at, end) + count("{", self._at, end) > MOST_NESTING and is_too_deep(value):
            raise too_deep(self._place)
        self._move_to(end)
        return value

    def _move_to(self, position: int) -> None:
        self._line += self._window.count("\n", self._at, position)
        self._at = position

    def _character(self, position: int) -> int:
        """Its place in its line, from 0."""
        line_end = self._window.rfind("\n", 0, position)
        return position - line_end - 1 + (self._cut_from_line if line_end < 0 else 0)

    def _widen(self) -> bool:
        more = self._text.read(max(BLOCK, len(self._window) - self._at))
        if more:
            self._cut_from_line = self._character(self._at)
            self._window, self._at = self._window[self._at :] + more, 0
            self._is_tried = False
        return bool(more)

    def _explained(self, error: json.JSONDecodeError) -> InputError:
        line = self._line + self._window.count("\n", self._at, error.pos)
        start = "" if line == self._line else f", in the row that starts in line {self._line}"
        return InputError(
            f"{self._source}, line {line}, character {self._character(error.pos) + 1}{start}: "
            f"{error.msg.removesuffix(' at')}; {EXPECTED}"
        )

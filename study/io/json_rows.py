"""Read rows from JSON Lines and JSON arrays, a block of text at a time."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from jttm.study.io.chunks import Chunk, ReadOptions, Record, column_key, object_chunks
from jttm.study.io.label_studio import flatten_tasks, is_task
from jttm.study.io.limits import MAX_CHARACTERS, MAX_NESTING, is_too_deep, too_deep, too_long
from jttm.study.io.text_file import BLOCK, TextFile
from jttm.trainables.errors import InputError

SUFFIXES = {".json", ".jsonl", ".ndjson"}
EXPECTED_FORMAT = "the file should be JSON Lines or a JSON array, with one object for each row"

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_NEXT_VALUE = re.compile(r"[^\s,\ufeff\x1a]")


def starts_as_json(file: TextFile) -> bool:
    """Return whether the file starts with a JSON object or an array of objects."""
    with file.open() as text:
        return bool(_JSON_START.match(text.read(BLOCK)))


def json_chunks(file: TextFile, options: ReadOptions) -> Iterator[Chunk]:
    """Yield the rows of JSON Lines, of a JSON array, or of a single object that holds a table."""
    with file.open() as text:
        rows = _Scanner(text, file.source).objects()
        first_rows = list(itertools.islice(rows, 2))
        table = _unwrap_table(first_rows[0][1], options) if len(first_rows) == 1 else None
        if first_rows and is_task(first_rows[0][1], options):
            tasks = flatten_tasks(itertools.chain(first_rows, rows), file.name, options)
            yield from object_chunks(file.source, "line", tasks)
        elif table is not None:
            yield from object_chunks(file.source, "row", enumerate(table))
        else:
            yield from object_chunks(file.source, "line", itertools.chain(first_rows, rows))


def _unwrap_table(document: Record, options: ReadOptions) -> list[Record] | None:
    """Return the rows of `{"data": [rows]}` or of pandas' `{column: {index: value}}`, or None for any other object."""
    values = list(document.values())
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: column[index] for name, column in document.items()} for index in values[0]]
    tables = [value for value in values if _is_list_of_objects(value)]
    has_expected_key = not set(map(column_key, document)).isdisjoint(map(column_key, options.expected))
    return tables[0] if len(tables) == 1 and not has_expected_key else None


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


class _Scanner:
    """Decode JSON objects from a sliding window over the text, and track their line numbers."""

    def __init__(self, text: TextIO, source: str) -> None:
        self._text = text
        self._source = source
        self._decode = json.JSONDecoder().raw_decode
        self._window = ""
        self._position = 0  # in the window
        self._line = 1  # the line number at `_position`
        self._tried_fast_path = False  # on this window
        self._dropped_characters = 0  # how much of the window's first line lies before the window

    def objects(self) -> Iterator[tuple[int, Record]]:
        """Yield (line number, object) for each row."""
        in_array = False
        while character := self._skip_to_value():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self._position += 1
            elif rows := self._decode_whole_lines():
                yield from enumerate(rows, start=self._line - len(rows))
            else:
                yield self._line, self._decode_object()
        if in_array:
            raise InputError(f"{self._location}: the array is never closed; is the file cut off?")

    @property
    def _location(self) -> str:
        return f"{self._source}, line {self._line}"

    def _skip_to_value(self) -> str:
        """Move past white space and commas. Return the next character, or "" at the end of the file."""
        while not (found := _NEXT_VALUE.search(self._window, self._position)):
            self._move_to(len(self._window))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def _decode_whole_lines(self) -> list[Record]:
        """The fast path: decode the window's complete lines in one call. Return [] unless each line is one row.

        It is tried once for each window.
        """
        if self._tried_fast_path:
            return []
        self._tried_fast_path = True
        end = self._window.rfind("\n", self._position)
        lines = self._window[self._position : max(end, 0)].split("\n")
        # A row cannot be nested more deeply than it has opening brackets.
        depth_bound = sum(max(map(str.count, lines, itertools.repeat(bracket))) for bracket in "[{")
        if depth_bound > MAX_NESTING or end - self._position > MAX_CHARACTERS:
            return []
        try:
            rows: list[Record] = json.loads(f"[{','.join(lines)}]")
        except (ValueError, RecursionError):
            return []
        if len(rows) != len(lines) or set(map(type, rows)) != {dict}:
            return []
        self._move_to(end + 1)
        return rows

    def _decode_object(self) -> Record:
        """Decode the next row and move past it. Raise InputError if it is not an object or exceeds a limit."""
        value, end = self._decode_value()
        start = self._position
        if not isinstance(value, dict):
            raise InputError(f"{self._location} holds {self._window[start:end][:40]!r}; {EXPECTED_FORMAT}")
        if end - start > MAX_CHARACTERS:
            raise too_long(self._location, "a row")
        depth_bound = self._window.count("[", start, end) + self._window.count("{", start, end)
        if depth_bound > MAX_NESTING and is_too_deep(value):
            raise too_deep(self._location)
        self._move_to(end)
        return value

    def _decode_value(self) -> tuple[Any, int]:
        """Return the next JSON value and where it ends. Read more text while the window cuts the value off."""
        while True:
            try:
                return self._decode(self._window, self._position)
            except json.JSONDecodeError as error:
                may_be_cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._window) - 20
                if may_be_cut_off and len(self._window) - self._position > MAX_CHARACTERS:
                    raise too_long(self._location, "a row") from error
                if not may_be_cut_off or not self._read_more():
                    raise self._explain_syntax_error(error) from error
            except RecursionError as error:
                raise too_deep(self._location) from error
            except ValueError as error:
                raise InputError(f"{self._location}: a number has too many digits") from error

    def _move_to(self, position: int) -> None:
        self._line += self._window.count("\n", self._position, position)
        self._position = position

    def _offset_in_line(self, position: int) -> int:
        """Return how many characters of its line come before a position in the window."""
        line_end = self._window.rfind("\n", 0, position)
        if line_end < 0:
            return self._dropped_characters + position
        return position - line_end - 1

    def _read_more(self) -> bool:
        """Drop the decoded part of the window and append more text. Return False at the end of the file."""
        more = self._text.read(max(BLOCK, len(self._window) - self._position))
        if more:
            self._dropped_characters = self._offset_in_line(self._position)
            self._window = self._window[self._position :] + more
            self._position = 0
            self._tried_fast_path = False
        return bool(more)

    def _explain_syntax_error(self, error: json.JSONDecodeError) -> InputError:
        line = self._line + self._window.count("\n", self._position, error.pos)
        row_start = "" if line == self._line else f", in the row that starts in line {self._line}"
        return InputError(
            f"{self._source}, line {line}, character {self._offset_in_line(error.pos) + 1}{row_start}: "
            f"{error.msg.removesuffix(' at')}; {EXPECTED_FORMAT}"
        )

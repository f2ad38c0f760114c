"""Read rows from JSON Lines, a block of lines at a time, and from other JSON files, whose text is read whole."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jttm.study.io.chunks import Chunk, ReadOptions, Record, TableFormat, column_key, object_chunks
from jttm.study.io.header import positional_name
from jttm.study.io.label_studio import flatten_tasks, is_task
from jttm.study.io.limits import MAX_CHARACTERS, MAX_NESTING, too_deep, too_long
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
    """Return the rows of JSON Lines, of a JSON array, or of a single object that holds a table or its splits."""
    rows = _numbered_objects(file)
    first_rows = list(itertools.islice(rows, 2))
    table = _unwrap_table(first_rows[0][1], options) if len(first_rows) == 1 else None
    table_format = TableFormat(file.encoding)
    rows = itertools.chain(first_rows, rows)
    if first_rows and is_task(first_rows[0][1], options):
        return object_chunks(file.source, "line", flatten_tasks(rows, file.name, options), table_format)
    if not table:
        return object_chunks(file.source, "line", rows, table_format)
    has_header = positional_name(1) not in table[0]
    return object_chunks(
        file.source, "row", enumerate(table), TableFormat(file.encoding, header_row=0 if has_header else None)
    )


def _unwrap_table(document: Record, options: ReadOptions) -> list[Record] | None:
    """Return the rows of `{"train": rows, "test": rows}`, `{"data": rows}` or pandas' `{column: {index: value}}`."""
    names = document.get("columns") if isinstance(document.get("columns"), list) else options.column_names
    tables = {key: rows for key, value in document.items() if (rows := _as_rows(value, names or ()))}
    if len(tables) > 1 and any("train" in key.lower() for key in tables):
        return [row | {"split": key} for key, rows in tables.items() for row in rows]
    values = list(document.values())
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: column[index] for name, column in document.items()} for index in values[0]]
    has_expected_key = not set(map(column_key, document)).isdisjoint(map(column_key, options.expected))
    found = [rows for key, rows in tables.items() if rows == document[key]] or list(tables.values())  # objects first
    return found[0] if len(found) == 1 and not has_expected_key else None


def _as_rows(value: Any, names: Sequence[Any]) -> list[Record]:
    """Return the rows of a list of objects, a list of lists, or an object of columns. Anything else has none."""
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        names = list(value)
        value = list(map(list, itertools.zip_longest(*value.values())))
    if not isinstance(value, list) or not all(isinstance(row, dict | list) for row in value):
        return []
    keys = [*map(str, names), *map(positional_name, range(len(names) + 1, max(map(len, value), default=0) + 1))]
    return [row if isinstance(row, dict) else dict(zip(keys, row, strict=False)) for row in value]


def _numbered_objects(file: TextFile) -> Iterator[tuple[int, Record]]:
    """Yield each row and its line number."""
    first_line = 1
    with file.open() as text:
        while lines := text.readlines(BLOCK):
            filled = {number: line for number, line in enumerate(lines, start=first_line) if not line.isspace()}
            rows = _decode_lines(list(filled.values()))
            if rows is None:
                yield from _decode_text("".join([*lines, text.read()]), first_line, file.source)
                return
            yield from zip(filled, rows, strict=True)
            first_line += len(lines)


def _decode_lines(lines: list[str]) -> list[Record] | None:
    """Decode all lines in one call. Return None unless each is one object within the size limits."""
    if max(map(len, lines), default=0) > MAX_CHARACTERS:
        return None
    try:
        rows: list[Record] = json.loads(f"[{','.join(lines)}]")
    except (ValueError, RecursionError):
        return None
    are_rows = len(rows) == len(lines) and all(isinstance(row, dict) for row in rows)
    return rows if are_rows and not any(map(_is_too_deep, rows, lines)) else None


def _decode_text(text: str, line: int, source: str) -> Iterator[tuple[int, Record]]:
    """Yield the objects of a text that starts in `line`. They may span lines, and may be the items of an array."""
    decode = json.JSONDecoder().raw_decode
    first_line = line
    start = end = 0
    in_array = False
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start, end = found.span()
        if found[0] == ("]" if in_array else "["):
            in_array = not in_array
            continue
        place = f"{source}, line {line}"
        try:
            row, end = decode(text, start)
        except json.JSONDecodeError as error:
            error_line = first_line + error.lineno - 1
            row_start = "" if error_line == line else f", in the row that starts in line {line}"
            raise InputError(
                f"{source}, line {error_line}, character {error.colno}{row_start}: "
                f"{error.msg.removesuffix(' at')}; {EXPECTED_FORMAT}"
            ) from error
        except RecursionError as error:
            raise too_deep(place) from error
        except ValueError as error:
            raise InputError(f"{place}: a number has too many digits") from error
        if not isinstance(row, dict):
            raise InputError(f"{place} holds {text[start:end][:40]!r}; {EXPECTED_FORMAT}")
        is_whole_file = line == 1 and not in_array and not _NEXT_VALUE.search(text, end)  # It may hold a table.
        if end - start > MAX_CHARACTERS and not is_whole_file:
            raise too_long(place, "a row")
        if _is_too_deep(row, text[start:end]):
            raise too_deep(place)
        yield line, row
    if in_array:
        line += text.count("\n", start)
        raise InputError(f"{source}, line {line}: the array is never closed; is the file cut off?")


def _is_too_deep(row: Record, written: str) -> bool:
    """Return whether a row has more than MAX_NESTING levels. It cannot have more than it has opening brackets."""
    if written.count("[") + written.count("{") <= MAX_NESTING:
        return False
    level: list[Any] = [row]
    for _ in range(MAX_NESTING):
        children = itertools.chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)

"""JSON Lines files, gzipped or not."""

import gzip
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jttm.study.data.columns import Columns
from jttm.trainables.errors import InputError

GZIP_MARK = b"\x1f\x8b"


def read_jsonl(path: Path, wanted: Sequence[str]) -> Columns:
    values: dict[str, list[Any]] = {name: [] for name in wanted}
    found: dict[str, Any] = {}
    lines = []
    for number, record in records(path):
        found.update(record)
        lines.append(number)
        for name, column in values.items():
            column.append(record.get(name))
    return Columns(str(path), {name: values[name] for name in values if name in found}, list(found), lines)


def records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its line's number, one at a time."""
    number = 0
    for number, line in numbered_lines(path):
        yield number, _parse(line, f"{path}, line {number}")
    if not number:
        raise InputError(f"{path} holds no rows")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    if path.is_fifo() or path.is_char_device():
        raise InputError(f"{path} is a pipe or a device, and it must be read twice; save it as a file")
    try:
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == GZIP_MARK else open
        with opener(path, "rt", encoding="utf-8-sig") as text:
            yield from ((number, line) for number, line in enumerate(text, start=1) if not line.isspace())
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _parse(line: str, place: str) -> dict[str, Any]:
    expected = "the file should be JSON Lines, with one JSON object on each line"
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}, character {error.pos + 1}: {error.msg}; {expected}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: a value is too long or nested too deeply") from error
    if not isinstance(record, dict):
        raise InputError(f"{place} holds {line.strip()[:40]!r}; {expected}")
    return record

"""A column's values as texts."""

import datetime
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jttm.study.io.columns import Columns
from jttm.study.io.limits import MOST_CHARACTERS, too_long
from jttm.trainables.errors import InputError

Keys = NDArray[np.uint64]

# What a spreadsheet or a DataFrame makes of a text such as 1984.
SCALARS = (int, float, Decimal, datetime.date, datetime.time, datetime.timedelta)

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_FEVER_TOKENS = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "-COLON-": ":",
    "``": '"',
    "''": '"',
    "--": "-",
}
_FEVER_TOKEN = re.compile("|".join(map(re.escape, _FEVER_TOKENS)))


def texts(columns: Columns, name: str, rows: Sequence[int]) -> list[str]:
    cells = columns.cells(name, rows)
    result: list[Any] = cells if set(map(type, cells)) == {str} else list(map(as_text, cells))
    if result is not cells and None in result:
        value = cells[index := result.index(None)]
        cause = "is missing or null" if is_null(value) else f"holds {str(value)[:60]}, which is not text"
        raise InputError(f"{columns.place(rows[index])}: {name!r} {cause}")
    if len(longest := max(result, key=len, default="")) > MOST_CHARACTERS:
        raise too_long(columns.place(rows[result.index(longest)]), repr(name))
    require_whole(result, name, lambda index: columns.place(rows[index]))
    return result


def as_text(value: object) -> str | None:
    """A list of sentences is joined."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and all(isinstance(sentence, str) for sentence in value):
        return " ".join(value)
    return str(value) if isinstance(value, SCALARS) and not is_null(value) else None


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def require_whole(column: list[str], name: str, place: Callable[[int], str]) -> None:
    if broken := next(filter(_HALF_A_CHARACTER.search, itertools.filterfalse(str.isascii, column)), None):
        raise InputError(
            f"{place(column.index(broken))}: {name!r} holds half of a Unicode character (a lone surrogate)"
        )


def cleaned(column: list[str], clean: str | None) -> list[str]:
    return list(map(clean_fever, column)) if clean else column


def clean_fever(text: str) -> str:
    """Turn the tokens in which FEVER spells punctuation back into punctuation."""
    return _FEVER_TOKEN.sub(lambda token: _FEVER_TOKENS[token[0]], text)


def text_keys(columns: Sequence[Sequence[str]]) -> Keys:
    """A number for each row, which is equal for duplicates: texts that differ in case and spacing at most."""
    keys = bytearray()
    for text in map("\0".join, zip(*columns, strict=True)):
        keys += hashlib.blake2b(text.casefold().encode().translate(None, b" \t\r\n"), digest_size=8).digest()
    return np.frombuffer(keys, "<u8").astype(np.uint64)

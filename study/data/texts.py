"""Read a column as texts, clean them, and hash them to find duplicates."""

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
from jttm.study.io.limits import MAX_CHARACTERS, too_long
from jttm.trainables.errors import InputError

Keys = NDArray[np.uint64]  # a hash for each row

# The types into which a spreadsheet or a DataFrame may convert a text such as "1984".
SCALARS = (int, float, Decimal, datetime.date, datetime.time, datetime.timedelta)

_SURROGATE = re.compile("[\ud800-\udfff]")
FEVER_TOKENS = {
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
_FEVER_TOKEN = re.compile("|".join(map(re.escape, FEVER_TOKENS)))


def texts(columns: Columns, name: str, rows: Sequence[int]) -> list[str]:
    """Return a column's texts. Raise InputError for a cell that is null, not text, too long or invalid Unicode."""

    def place(index: int) -> str:
        return columns.place(rows[index])

    cells = columns.cells(name, rows)
    column: list[Any] = cells
    if set(map(type, cells)) != {str}:
        column = list(map(as_text, cells))
        if None in column:
            index = column.index(None)
            raise _not_text(cells[index], name, place(index))
    longest = max(column, key=len, default="")
    if len(longest) > MAX_CHARACTERS:
        raise too_long(place(column.index(longest)), repr(name))
    require_valid_unicode(column, name, place)
    return column


def _not_text(cell: object, name: str, place: str) -> InputError:
    if is_null(cell):
        return InputError(f"{place}: {name!r} is missing or null; fill it in, or remove the row")
    return InputError(f"{place}: {name!r} holds {str(cell)[:60]}, which is not text; use a string or a list of strings")


def as_text(value: object) -> str | None:
    """Return a cell as text, or None if it is null or not text. A list of sentences is joined with spaces."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and all(isinstance(sentence, str) for sentence in value):
        return " ".join(value)
    return str(value) if isinstance(value, SCALARS) and not is_null(value) else None


def is_null(value: object) -> bool:
    """Return whether a cell is None or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def require_valid_unicode(column: list[str], name: str, place: Callable[[int], str]) -> None:
    """Raise InputError if a text has a lone surrogate. `place` gives the file and line of an index into `column`."""
    non_ascii = itertools.filterfalse(str.isascii, column)
    if invalid := next(filter(_SURROGATE.search, non_ascii), None):
        raise InputError(
            f"{place(column.index(invalid))}: {name!r} holds half of a Unicode character (a lone surrogate); "
            "correct the text, or remove the row"
        )


def cleaned(column: list[str], clean: str | None) -> list[str]:
    """Apply the `data.clean` setting to a column."""
    return list(map(clean_fever, column)) if clean else column


def clean_fever(text: str) -> str:
    """Replace FEVER's punctuation tokens, such as -LRB-, with the punctuation itself."""
    return _FEVER_TOKEN.sub(lambda token: FEVER_TOKENS[token[0]], text)


def text_keys(columns: Sequence[Sequence[str]]) -> Keys:
    """Return a hash of each row's texts. It ignores case and whitespace, and rows with equal hashes are duplicates."""
    keys = bytearray()
    for text in map("\0".join, zip(*columns, strict=True)):
        normalised = text.casefold().encode().translate(None, b" \t\r\n")
        keys += hashlib.blake2b(normalised, digest_size=8).digest()
    return np.frombuffer(keys, "<u8").astype(np.uint64)

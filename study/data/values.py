"""A source's values as texts and as names of categories."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from jttm.study.data.columns import Columns
from jttm.trainables.errors import InputError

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


def texts(columns: Columns, name: str, rows: Sequence[int], clean: str | None = None) -> list[str]:
    """A list of sentences is joined."""
    values, result = columns.values[name], []
    for row in rows:
        value = values[row]
        if isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
            value = " ".join(value)
        elif isinstance(value, int) and not isinstance(value, bool):
            value = str(value)
        elif value is None:
            raise InputError(f"{columns.place(row)}: {name!r} is missing or null")
        elif not isinstance(value, str):
            raise InputError(f"{columns.place(row)}: {name!r} holds {str(value)[:60]}, which is not text")
        result.append(_whole(value, columns, name, row))
    return list(map(clean_fever, result)) if clean else result


def categories(columns: Columns, name: str) -> list[str | None]:
    """Plain names, in which 1, 1.0 and "1" are the same. None where a row has no value."""
    result: list[str | None] = []
    for row, value in enumerate(columns.values[name]):
        if isinstance(value, str):
            result.append(_whole(plain_name(value), columns, name, row))
        elif value is None or (isinstance(value, float) and math.isnan(value)):
            result.append(None)
        elif isinstance(value, int | float):
            result.append(str(int(value) if isinstance(value, float) and value.is_integer() else value).lower())
        else:
            raise InputError(f"{columns.place(row)}: {name!r} holds {str(value)[:60]}, not one name or number")
    return result


def plain_name(name: str) -> str:
    """With one kind of space, none of them stray, and one spelling of each accent."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def look_alike(names: Sequence[str]) -> list[str]:
    plain = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names}
    spellings = Counter(plain.values())
    return [name for name in names if spellings[plain[name]] > 1]


def in_order(names: set[str]) -> list[str]:
    """Whole numbers by size, then the rest by alphabet."""
    return sorted(names, key=lambda name: (int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else math.inf, name))


def clean_fever(text: str) -> str:
    """Turn the tokens in which FEVER spells punctuation back into punctuation."""
    return _FEVER_TOKEN.sub(lambda token: _FEVER_TOKENS[token[0]], text)


def _whole(text: str, columns: Columns, name: str, row: int) -> str:
    if not text.isascii() and _HALF_A_CHARACTER.search(text):
        raise InputError(f"{columns.place(row)}: {name!r} holds half of a Unicode character (a lone surrogate)")
    return text

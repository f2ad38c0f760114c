"""Read a column of numbers that are compared with a threshold. "1,250" may be 1250 or 1.25."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.study.data.categories import name_key, read_values, spelling
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError

_NO_NUMBER = ("", "-", "na", "n/a", "#n/a", "null")
_BOOLEAN_DIGITS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}%?")
# Indian numbers have groups of two digits before the last group.
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[., '\u2019])(?:[0-9]{2,3}(?P=mark))*[0-9]{3}(?:(?!(?P=mark))[.,][0-9]+)?%?"
)
_WHOLE = re.compile(r"[-+]?[0-9]+")


class NumberReader:
    """Reads numeric columns in each split, and settles what a mark before three digits means in each column."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.warnings: list[str] = []
        self._decimal_by_column: dict[str, str] = {}

    def read(self, columns: Columns, name: str, rows: Sequence[int]) -> Floats:
        """Return a column's numbers, with NaN for empty cells. Raise InputError if one is invalid or ambiguous."""
        raw = read_values(columns, name, rows)
        decimal = columns.format.decimal or self._find_decimal_mark(columns, name)
        parsed = [as_number(value, decimal) for value in raw.values]
        if None in parsed:
            code = parsed.index(None)
            place = columns.place(rows[raw.first_row(code)])
            value = str(raw.values[code])[:60]
            raise InputError(f"{place}: {name!r} holds {value!r}, which is not a number; correct it, or leave it empty")
        return np.array(parsed, np.float64)[raw.codes]

    def _find_decimal_mark(self, columns: Columns, name: str) -> str:
        """Return the mark that the column's unambiguous numbers use, else an earlier split's, else a guess."""
        cells = columns.values[name]
        texts = [text.strip() for text in dict.fromkeys(cell for cell in cells if isinstance(cell, str))]
        ambiguous = [text for text in texts if _AMBIGUOUS.fullmatch(text)]
        shown = set(map(_shown_decimal_mark, texts)) - {""}
        if len(shown) > 1:
            return "either"
        if shown:
            self._decimal_by_column[name] = shown.pop()
        elif ambiguous and name not in self._decimal_by_column:
            return self._guess_decimal_mark(columns, name, texts, ambiguous)
        return self._decimal_by_column.get(name, "either")

    def _guess_decimal_mark(self, columns: Columns, name: str, texts: list[str], ambiguous: list[str]) -> str:
        """Choose between the two readings by what they mean for the threshold. Raise InputError if both make sense."""
        changed = [text for text in ambiguous if self._reaches(text, ".") != self._reaches(text, ",")]
        if not changed:
            return "either"
        example = changed[0]
        mark = "," if "," in example else "."
        whole_numbers = [abs(float(text)) for text in texts if _WHOLE.fullmatch(text)]
        decimals_divide_rows = len({self._reaches(text, mark) for text in texts} - {None}) > 1
        if decimals_divide_rows and mark == "." and max(whole_numbers, default=0) < 100:
            return "either"

        row = next(row for row, cell in enumerate(columns.values[name]) if str(cell).strip() == example)
        other_mark = _OTHER_MARK[mark]
        readings = f"{name!r} holds {example!r}, which may be {as_number(example, other_mark):g} or "
        readings += f"{as_number(example, mark):g}"
        remedy = f'set data.decimal to "{other_mark}" for the first, or to "{mark}" for the second'
        if decimals_divide_rows and mark == "," and whole_numbers:
            raise InputError(f"{columns.place(row)}: {readings}; {remedy}", "data.decimal")
        decimal = mark if decimals_divide_rows else other_mark
        self._decimal_by_column[name] = decimal
        self.warnings.append(
            f"{columns.place.briefly(row)}: {readings}, and was read as {as_number(example, decimal):g}; {remedy}"
        )
        return decimal

    def _reaches(self, text: str, decimal: str) -> bool | None:
        number = as_number(text, decimal)
        return None if number is None or math.isnan(number) else number >= self.threshold


def as_number(cell: Any, decimal: str = "either") -> float | None:
    """Parse a number. Return NaN for an empty cell or a marker such as "n/a", and None for any other text.

    Thousands separators, decimal commas and percentages are accepted. "yes" and "true" are 1, and "no" and "false" are
    0. `decimal` matters only for a text such as "1,250", in which any other mark separates thousands.
    """
    key = name_key(spelling(cell) or "")
    if key in _NO_NUMBER:
        return math.nan
    digits = _BOOLEAN_DIGITS.get(key, key)
    if isinstance(cell, str) and (grouped := _GROUPED.fullmatch(digits)):
        is_decimal_mark = _AMBIGUOUS.fullmatch(digits) and decimal in (grouped["mark"], "either")
        if not is_decimal_mark:
            digits = digits.replace(grouped["mark"], "")
    try:
        number = float(digits.replace(",", ".").rstrip("%"))
    except ValueError:
        return None
    return number / 100 if key.endswith("%") else number


def _shown_decimal_mark(text: str) -> str:
    """Return the decimal mark that a number proves, as "0,5" and "1.250.000" prove a comma, or "" if it proves none."""
    if _AMBIGUOUS.fullmatch(text):
        return ""
    if (grouped := _GROUPED.fullmatch(text)) and grouped["mark"] in _OTHER_MARK:
        return _OTHER_MARK[grouped["mark"]]
    return next((mark for mark in _OTHER_MARK if mark in text), "")

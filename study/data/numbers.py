"""Read a column of numbers that are compared with a threshold. "1,250" may be 1250 or 1.25."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jttm.study.data.categories import name_key, read_values, spelling
from jttm.study.data.doubt import Doubt
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError

MIN_BESIDE_THOUSANDS = 100  # Where no number is so large, "1.250" is a decimal.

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
        """Return the mark that the column's unambiguous numbers use, or else an earlier split's."""
        cells = columns.values[name]
        texts = [text.strip() for text in dict.fromkeys(cell for cell in cells if isinstance(cell, str))]
        ambiguous = [text for text in texts if _AMBIGUOUS.fullmatch(text)]
        shown = set(map(_shown_decimal_mark, texts)) - {""}
        if len(shown) == 1:
            self._decimal_by_column[name] = shown.pop()
        elif ambiguous and (shown or name not in self._decimal_by_column):
            sizes = [abs(float(text)) for text in texts if _WHOLE.fullmatch(text)]
            is_small = max([abs(self.threshold), *sizes]) < MIN_BESIDE_THOUSANDS
            if shown or not is_small or any("," in text for text in ambiguous):
                raise self._doubt(columns, name, texts, ambiguous, is_mixed=bool(shown))
        return self._decimal_by_column.get(name, "either")

    def _doubt(self, columns: Columns, name: str, texts: list[str], ambiguous: list[str], is_mixed: bool) -> Doubt:
        example = ambiguous[0]
        mark = "," if "," in example else "."
        other_mark = _OTHER_MARK[mark]
        row = next(row for row, cell in enumerate(columns.values[name]) if str(cell).strip() == example)
        # A stored study read thousands if decimals would have put every row on one side of the threshold.
        numbers = [as_number(text, mark) for text in texts]
        sides = {number >= self.threshold for number in numbers if number is not None and not math.isnan(number)}
        return Doubt(
            f"{columns.place(row)}: {name!r} holds {example!r}, which may be {as_number(example, other_mark):g} or "
            f'{as_number(example, mark):g}; set data.decimal to "{other_mark}" for the first, or to "{mark}" for the '
            "second",
            "decimal",
            other_mark if len(sides) == 1 and not is_mixed else "either",
        )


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

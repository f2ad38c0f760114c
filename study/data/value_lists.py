"""Read a column whose cells each hold any number of names."""

import re
from collections.abc import Sequence

from jttm.study.data.categories import Categorical, plain_name, spelling
from jttm.study.data.texts import SCALARS, is_null, require_valid_unicode
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError

_BRACKETED = re.compile(r"[\[({].*[\])}]", re.DOTALL)
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_SEPARATOR = re.compile(r"[,;|\n]")


def has_real_lists(cells: Sequence[object]) -> bool:
    """Return whether some cell is a list of several values, as JSON and Parquet can hold."""
    return any(isinstance(cell, list | tuple) and len(cell) > 1 for cell in cells)


def split_cell(cell: object) -> tuple[str, ...] | None:
    """Return the distinct names in a cell, or None if it holds something else, such as a dict.

    A list may also be written as text: as Python, NumPy or JSON prints it, or with `,` `;` or `|` between the names.
    """
    values: Sequence[object] = cell if isinstance(cell, list | tuple) else [cell]
    if isinstance(cell, str):
        text = cell.strip()
        is_bracketed = _BRACKETED.fullmatch(text)
        quoted = [single or double for single, double in _QUOTED.findall(text)] if is_bracketed else []
        values = quoted or _SEPARATOR.split(text[1:-1] if is_bracketed else text)
    if not all(is_null(value) or isinstance(value, (str, *SCALARS)) for value in values):
        return None
    return tuple(sorted({plain_name(spelling(value) or "") for value in values} - {""}))


def read_lists(columns: Columns, name: str, rows: Sequence[int]) -> Categorical:
    """Return each row's names as a tuple. Raise InputError if a cell holds something else."""
    lists = Categorical.of(map(split_cell, columns.cells(name, rows)))
    if None in lists.values:
        place = columns.place(rows[lists.first_row(lists.values.index(None))])
        raise InputError(f"{place}: {name!r} holds something other than a list of names or numbers")
    joined = list(map("".join, lists.values))
    require_valid_unicode(joined, name, lambda code: columns.place(rows[lists.first_row(code)]))
    return lists

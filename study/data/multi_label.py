"""Read labels that are written as flags, and find rows that have several. A study needs one label for each row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jttm.study.data.categories import Categorical, name_key, read_categories, read_values
from jttm.study.data.numbers import as_number
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, list_names

ONE_HOT = "one-hot:"  # `data.label` starts with this if it lists a flag column for each class.
NO_FLAG = "none"  # This is the label of a row in which every flag is 0.
ONE_LABEL = "jttm trains on one label for each row"
LIST_SEPARATORS = ",;|#"
WORD_SEPARATORS = "/+& "  # These also occur inside one name, as in "Sci/Tech".

_LIST_SYNTAX = re.compile(r"""[\[\](){}'"]""")  # as in a list that pandas has written to CSV
_WRITTEN_LIST = re.compile(r"[\[({](.*)[\])}]")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,(5|25|75)0?")


def one_hot_label(names: Sequence[str]) -> str:
    """Return the value of `data.label` that names these flag columns."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return ONE_HOT + line.getvalue()


def label_columns(label: str) -> list[str]:
    """Return the columns that a value of `data.label` names."""
    names = next(csv.reader(io.StringIO(label.removeprefix(ONE_HOT)), skipinitialspace=True), [])
    return names if label.startswith(ONE_HOT) and len(names) > 1 else [label]


def as_flag(cell: object) -> float | None:
    """Return 1 for a cell such as 1, yes or x, 0 for one such as 0 or no, NaN for an empty one, and else None."""
    number = 1.0 if isinstance(cell, str) and name_key(cell) == "x" else as_number(cell)
    return number if number is not None and (number in (0, 1) or np.isnan(number)) else None


def set_positions(cell: object) -> list[int] | None:
    """Return where a list of flags, which may be written as text, is 1. Return None for any other cell."""
    if isinstance(cell, str) and (written := _WRITTEN_LIST.fullmatch(cell.strip())):
        cell = written[1].replace(",", " ").split()
    if not isinstance(cell, list | tuple) or len(cell) < 2:
        return None
    flags = [each if each in (0, 1) else as_flag(each) for each in cell]
    return [index for index, flag in enumerate(flags) if flag] if set(flags) <= {0, 1} else None


def read_label_cells(columns: Columns, label: str, rows: Sequence[int]) -> Categorical:
    """Return each row's label as it is written. Raise InputError if a row has several, in a list or as flags."""
    if len(names := label_columns(label)) > 1:
        flags = np.column_stack([_read_flags(columns, name, rows) for name in names])
        held = [[names[index] for index in np.flatnonzero(row == 1)] for row in flags]
        none = [None if is_blank else NO_FLAG for is_blank in np.isnan(flags).all(axis=1)]
    else:
        cells = columns.cells(label, rows)
        lists = [cell if isinstance(cell, list | tuple) else () for cell in cells]
        if max(map(len, lists), default=0) < 2:
            return read_categories(columns, label, rows)
        positions = list(map(set_positions, lists))
        has_flags = len(set(map(len, filter(None, lists)))) == 1 and all(
            each is not None or not cell for each, cell in zip(positions, cells, strict=True)
        )
        held = [list(map(str, each or ())) for each in (positions if has_flags else lists)]
        none = [NO_FLAG if each else None for each in lists]
    if several := [index for index, each in enumerate(held) if len(each) > 1]:
        raise InputError(
            f"{columns.place(rows[several[0]])}: {label[:60]!r} holds several labels in {len(several):,} of "
            f"{len(rows):,} rows, such as {list_names(held[several[0]])[:60]}, and {ONE_LABEL}"
        )
    return Categorical.of(each[0] if each else other for each, other in zip(held, none, strict=True))


def _read_flags(columns: Columns, name: str, rows: Sequence[int]) -> np.ndarray:
    cells = read_values(columns, name, rows)
    flags = list(map(as_flag, cells.values))
    if None in flags:
        code = flags.index(None)
        place = columns.place(rows[cells.first_row(code)])
        raise InputError(f"{place}: {name!r} holds {str(cells.values[code])[:60]!r}, but a one-hot column holds 0 or 1")
    return np.array(flags, np.float32)[cells.codes]


def joined_labels(labels: Sequence[str]) -> list[str]:
    """Return the labels that are several labels in one text, such as `joy,anger` or `[1, 1, 0]`."""
    if all(positions := [set_positions(label) is not None for label in labels]) and positions:
        return [label for label in labels if len(set_positions(label) or ()) > 1]
    joined = (_joined_by(separator, labels) for separator in LIST_SEPARATORS + WORD_SEPARATORS)
    return next(filter(None, joined), [])


def _joined_by(separator: str, labels: Sequence[str]) -> list[str]:
    """Return the labels that `separator` joins from several, or [] if it seems to be a part of their names."""
    parts_of = {}
    for label in labels:
        parts = _LIST_SYNTAX.sub("", label).split(separator)
        parts_of[label] = {name_key(part) for part in parts} - {""}
    alone = {part for parts in parts_of.values() if len(parts) == 1 for part in parts}
    joined = [label for label, parts in parts_of.items() if len(parts) > 1]
    if separator in WORD_SEPARATORS:
        return [label for label in joined if parts_of[label] <= alone]
    if all(map(_DECIMAL_COMMA.fullmatch, joined)):
        return []
    uses = Counter(part for parts in parts_of.values() for part in parts)
    for label in joined:
        is_phrase = f"{separator} " in label  # as in "Yes, mostly"
        has_other_labels = parts_of[label] & alone and not is_phrase
        if _WRITTEN_LIST.fullmatch(label) or has_other_labels or all(uses[part] > 1 for part in parts_of[label]):
            return joined
    return []

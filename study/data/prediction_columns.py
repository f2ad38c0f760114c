"""Read a model's predictions from the columns of a table: its labels, or its probabilities."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from jttm.study.data.categories import plain_name, read_categories, sort_names
from jttm.study.data.label_matching import NO_ANSWER
from jttm.study.data.numbers import NumberReader
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError, list_names

# `jttm predict` writes these columns.
PREDICTION = "prediction"
PROBABILITY = "prediction_probability"
CLASS_PREFIX = "probability_"

ROUNDING = 0.0051  # how far a probability that is written with two decimals may be off


def label_after(prefix: str, column: str) -> str:
    """Return the rest of a column's name, or "" if it lacks the prefix. Case and word separators may differ."""
    pattern = r"[\s_-]".join(map(re.escape, re.split(r"[\s_-]", prefix)))
    match = re.match(pattern, plain_name(column), re.IGNORECASE)
    return plain_name(column)[match.end() :].lstrip("_ ") if match else ""


def probability_columns(prefix: str, names: Sequence[str], source: str) -> dict[str, str]:
    """Return the column of each label. Raise InputError if there is none."""
    by_label = {label: name for name in names if (label := label_after(prefix, name))}
    if not by_label:
        listed = list_names([repr(name[:60]) for name in names], 30)
        raise InputError(f"{source} has no column named {prefix!r} and a label; its columns are {listed}")
    return by_label


def read_answers(columns: Columns, name: str, rows: Sequence[int]) -> tuple[list[str], Ints]:
    """Return the distinct labels in a column, and each row's index among them."""
    answers = read_categories(columns, name, rows).mapped(lambda cell: plain_name(cell or "") or NO_ANSWER)
    labels = sort_names(answers.values)
    index_of = {label: index for index, label in enumerate(labels)}
    return labels, np.array([index_of[label] for label in answers.values], np.int64)[answers.codes]


def read_probabilities(columns: Columns, names: Sequence[str], rows: Sequence[int]) -> Floats:
    """Return the probabilities [rows, classes] as they are written. A single column is that of the second class."""
    values = np.column_stack([_read_numbers(columns, name, rows) for name in names])
    is_invalid = ~((values >= 0) & (values <= 1 + 1e-6))
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        content = "no number" if np.isnan(values[row, column]) else f"{values[row, column]:g}"
        raise InputError(
            f"{columns.place(rows[row])}: {names[column]!r} holds {content}, and a probability lies between 0 and 1"
        )
    if len(names) == 1:
        return np.column_stack([1 - np.minimum(values, 1), values])
    sums = values.sum(axis=1)
    is_invalid = (sums > 1 + ROUNDING * len(names)) | (sums == 0)
    if is_invalid.any():
        row = int(np.argmax(is_invalid))
        raise InputError(
            f"{columns.place(rows[row])}: the columns {list_names(list(map(repr, names)))} add up to {sums[row]:g}, so "
            "they are not the probabilities of one label for each row"
        )
    return values


def _read_numbers(columns: Columns, name: str, rows: Sequence[int]) -> Floats:
    with suppress(TypeError, ValueError, OverflowError):  # Plain numbers are read much faster this way.
        return np.fromiter(map(float, columns.cells(name, rows)), float, len(rows))
    return NumberReader(0.5).read(columns, name, rows)

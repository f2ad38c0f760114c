"""A column that says which split each row belongs to."""

import numpy as np

from jttm.study.config.schema import SPLITS, Division
from jttm.study.data.categories import categories, name_key, spelling
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError

COLUMN_NAMES = ("split", "set", "partition", "subset", "fold")
USUAL_VALUES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def rows_by_split(columns: Columns, division: Division) -> dict[str, list[int]]:
    """Of the splits that have rows, train first."""
    assert division.column
    declared = {name_key(str(spelling(value))): split for value, split in division.values.items()}
    known: dict[str, str | None] = {**USUAL_VALUES, **declared}
    written = categories(columns, division.column, range(len(columns))).mapped(lambda own: name_key(own or ""))
    if (unknown := written.where(lambda value: value not in known)).any():
        row = int(np.argmax(unknown))
        raise InputError(
            f"{columns.place(row)}: {division.column!r} holds {written.values[written.codes[row]][:60]!r}, which names "
            "no split; map it to train, validation, test or null in data.split.values"
        )
    splits = written.mapped(known.get)
    if "train" not in splits.values:
        raise InputError(f"{columns.source}: no row's {division.column!r} is train")
    return {
        name: np.flatnonzero(splits.codes == splits.values.index(name)).tolist()
        for name in SPLITS
        if name in splits.values
    }

"""Read `data.split.column`, which says which split each row belongs to."""

import numpy as np

from jttm.study.data.categories import name_key, read_categories, spelling
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.spec import SPLITS, Division

# The values that name a split without an entry in `data.split.values`.
USUAL_VALUES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def rows_by_split(columns: Columns, division: Division) -> dict[str, list[int]]:
    """Return the row indices of each split that has rows, train first."""
    assert division.column
    declared = {name_key(str(spelling(value))): split for value, split in division.values.items()}
    split_of_value: dict[str, str | None] = {**USUAL_VALUES, **declared}
    raw = read_categories(columns, division.column, range(len(columns)))
    keys = raw.mapped(lambda value: name_key(value or ""))

    is_unknown = keys.where(lambda key: key not in split_of_value)
    if is_unknown.any():
        row = int(np.argmax(is_unknown))
        unknown = keys.take(is_unknown).values
        raise InputError(
            f"{columns.place(row)}: {division.column!r} holds {list_names([repr(value[:60]) for value in unknown])}, "
            "which is not the name of a split; map each such value to train, validation, test or null in "
            "data.split.values. To draw the splits instead, set data.split.validation and no data.split.column",
            "data.split.values",
        )
    splits = keys.mapped(split_of_value.get)
    if "train" not in splits.values:
        raise InputError(
            f"{columns.source}: the column {division.column!r} assigns no row to train; "
            "map one of its values to train in data.split.values",
            "data.split.values",
        )
    return {
        name: np.flatnonzero(splits.codes == splits.values.index(name)).tolist()
        for name in SPLITS
        if name in splits.values
    }

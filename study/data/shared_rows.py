"""Find the validation and test rows that an earlier split also has, and leave them out."""

from collections.abc import Mapping, Sequence

import numpy as np

from jttm.analysis.results import SharedRows
from jttm.study.data.rows import Rows
from jttm.trainables.errors import InputError

MIN_ROWS_LEFT = 5  # A label cannot be scored if it is left with fewer rows, and with under half of those that it had.
HOW_TO_KEEP = "to keep them, as for reproducing a paper, set data.keep_shared_rows: true"


def count_shared(name: str, rows: Rows, earlier: Mapping[str, Rows]) -> list[SharedRows]:
    """For each earlier split, count the rows of the split `name` that have a duplicate in it."""
    return [
        {"split": name, "with": other, "rows": int(np.isin(rows.keys, other_rows.keys).sum())}
        for other, other_rows in earlier.items()
    ]


def without_shared(name: str, rows: Rows, earlier: Mapping[str, Rows], warnings: list[str]) -> Rows | None:
    """Return the rows that no earlier split has, and append to `warnings` if there are others.

    If too few remain, return None for the test split, and raise InputError for validation.
    """
    is_shared = np.zeros(len(rows), bool)
    places = []
    for other, other_rows in earlier.items():
        if (is_in_other := np.isin(rows.keys, other_rows.keys)).any():
            is_shared |= is_in_other
            places.append(other)
    if not places:
        return rows
    cause = f"the text of {int(is_shared.sum()):,} of {len(rows):,} rows is also in {' or '.join(places)}"
    labels = rows.parts[0].codes
    given = np.bincount(labels)
    left = np.bincount(labels[~is_shared], minlength=len(given))
    can_be_scored = (left > 0) & (left >= np.minimum(MIN_ROWS_LEFT, given / 2))
    if can_be_scored.sum() < min(2, np.count_nonzero(given)):
        warnings.insert(0, too_few_left(name, f"{cause}, and the rest are too few to score two labels"))
        return None
    warnings.append(f"{name}: {cause}, so those rows are left out; {HOW_TO_KEEP}")
    return rows.take(np.flatnonzero(~is_shared))


def too_few_left(name: str, cause: str) -> str:
    """Return the warning of a study that goes on without its test split. For validation, raise InputError."""
    advice = f"Shared rows do not count, so give {name} rows of its own; {HOW_TO_KEEP}"
    if name == "validation":
        raise InputError(f"validation: {cause}. {advice}")
    return f"test: {cause}, so the study has no test split and gives no verdict. {advice}"


def has_shared(name: str, shared: Sequence[SharedRows]) -> bool:
    return any(overlap["split"] == name and overlap["rows"] for overlap in shared)

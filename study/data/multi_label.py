"""Find rows that have several labels. A study needs one label for each row."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from jttm.study.data.categories import name_key
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError

LIST_SEPARATORS = ",;|#"
WORD_SEPARATORS = "/+& "  # these also occur inside one name, as in "Sci/Tech"

_LIST_SYNTAX = re.compile(r"""[\[\](){}'"]""")  # as in a list that pandas has written to CSV
_HALF = re.compile(r"-?[0-9]+,5")


def refuse_label_lists(columns: Columns, name: str, rows: Sequence[int]) -> None:
    """Raise InputError if a cell of the label column is a list of several labels."""
    cells = columns.cells(name, rows)
    if {list, tuple}.isdisjoint(map(type, cells)):
        return
    lists = [(row, cell) for row, cell in zip(rows, cells, strict=True) if isinstance(cell, list | tuple)]
    if several := [(row, cell) for row, cell in lists if len(cell) > 1]:
        row, cell = several[0]
        raise InputError(
            f"{columns.place(row)}: {name!r} holds several labels in {len(several):,} of {len(rows):,} rows, such as "
            f"{str(cell)[:60]}; a study needs one label for each row, so keep one or remove those rows"
        )


def multi_label_warning(counts: Mapping[str | None, int], column: str) -> str | None:
    """Return a warning if some labels are other labels joined by a separator. `counts` has each label's rows."""
    labels = [label for label in counts if label is not None]
    for separator in LIST_SEPARATORS + WORD_SEPARATORS:
        if joined := _joined_labels(labels, separator):
            rows = sum(counts[label] for label in joined)
            return (
                f"{column!r} holds several labels in {rows:,} of {sum(counts.values()):,} rows, such as "
                f"{joined[0][:60]!r}, and each combination is a class of its own; a study needs one label for each "
                "row, so rename the combinations in data.label_map, or map them to null to drop their rows"
            )
    return None


def _joined_labels(labels: Sequence[str], separator: str) -> list[str]:
    """Return the labels that `separator` joins from several, or [] if it seems to be a part of their names."""
    parts_of = {}
    for label in labels:
        parts = _LIST_SYNTAX.sub("", label).split(separator)
        parts_of[label] = {name_key(part) for part in parts} - {""}
    alone = {part for parts in parts_of.values() if len(parts) == 1 for part in parts}
    joined = [label for label, parts in parts_of.items() if len(parts) > 1]
    if separator in WORD_SEPARATORS:
        return [label for label in joined if parts_of[label] <= alone]
    if len(joined) > 1 and all(map(_HALF.fullmatch, joined)):  # ratings with a decimal comma
        return []
    uses = Counter(part for parts in parts_of.values() for part in parts)
    for label in joined:
        if parts_of[label] & alone and all(uses[part] > 1 for part in parts_of[label]):
            return joined
    return []

"""Which rows have a label, and which labels a study has."""

from collections.abc import Sequence

from jttm.study.data.columns import Columns
from jttm.study.data.values import in_order
from jttm.trainables.errors import InputError

MOST_LABELS = 1000
UNLABELLED = frozenset({"-1", "-", ""})


def unlabelled_marks(train_labels: Sequence[str | None], declared: Sequence[str] | None) -> frozenset[str | None]:
    if declared is not None:
        return frozenset({None, *declared})
    is_signed_binary = set(train_labels) - {None, "-", ""} == {"-1", "1"}
    return frozenset({None, *(UNLABELLED - {"-1"} if is_signed_binary else UNLABELLED)})


def label_names(train_labels: Sequence[str], source: str, column: str) -> list[str]:
    names = set(train_labels)
    if len(names) < 2:
        raise InputError(f"{source}: every row's {column!r} is {train_labels[0]!r}; training needs two labels or more")
    if len(names) > MOST_LABELS:
        raise InputError(
            f"{source}: {column!r} has {len(names):,} different values, and the limit for labels is "
            f"{MOST_LABELS:,}; is it an id or free text?"
        )
    return in_order(names)


def require_known(labels: Sequence[str], rows: Sequence[int], known: Sequence[str], columns: Columns) -> None:
    known_set = set(known)
    for row, label in zip(rows, labels, strict=True):
        if label not in known_set:
            listed = ", ".join(map(repr, known[:20]))
            raise InputError(f"{columns.place(row)}: no training row has the label {label!r}; theirs are {listed}")

"""Read the label column, and validate a study's labels."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jttm.study.data.categories import (
    Categorical,
    Spellings,
    name_key,
    plain_name,
    single_value,
    sort_names,
    spelling,
)
from jttm.study.data.doubt import Doubt
from jttm.study.data.multi_label import NO_FLAG, ONE_LABEL, joined_labels, label_columns, read_label_cells
from jttm.study.data.numbers import NumberReader
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.spec import Data

MAX_LABELS = 1000
UNLABELLED = frozenset({"-1", "-", ""})  # the default for `data.unlabelled`

_NOT_POSITIVE = re.compile(r"0|-[0-9.,]+")


class LabelReader:
    """Reads each split's labels, applying `data.label_threshold`, `data.label_map` and `data.unlabelled`.

    Read the training split first: it decides how labels are spelt, and whether -1 is a class.
    """

    def __init__(self, data: Data) -> None:
        self._data = data
        self._spellings = Spellings()
        self._label_map = {plain_name(str(spelling(key))): spelling(name) for key, name in data.label_map.items()}
        self._map_keys_by_name_key: dict[str, list[str]] = {}
        for key in self._label_map:
            self._map_keys_by_name_key.setdefault(name_key(key), []).append(key)
        self._used_map_keys: set[str] = set()
        self._unmapped: dict[str, None] = {}  # These labels have been read, and `data.label_map` does not name them.
        self._scores = None if data.label_threshold is None else NumberReader(data.label_threshold)
        self._unlabelled_markers: set[str] | None = None  # Without data.unlabelled, the first `read` sets them.
        if data.unlabelled is not None:
            self._unlabelled_markers = {name_key(str(spelling(marker))) for marker in data.unlabelled}

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        """Return each row's label, or None for an unlabelled row."""
        raw = self._read_raw(columns, rows)
        if len(raw.values) > 10 * MAX_LABELS:  # Merging spellings would not bring so many within the limit.
            raise _too_many_labels(len(raw.values), columns.source, self._data.label)

        def place(label: str) -> str:
            return columns.place(rows[raw.first_row(raw.values.index(label))])

        if self._unlabelled_markers is None:
            self._unlabelled_markers = default_markers(raw)
            self._refuse_doubtful_minus_one(raw, place)
        self._refuse_other_than_one_label(raw, columns, place)
        return self._spellings.unify(raw.mapped(self._map_label))

    def warnings(self) -> Iterator[str]:
        """Yield warnings about the splits that have been read."""
        if merged := self._spellings.merged():
            yield (
                f"labels that differ only in case or spaces were merged: {list_names(merged)}; "
                "use data.label_map to keep them apart"
            )
        if unused := [repr(key) for key in self._label_map if key not in self._used_map_keys]:
            yield f"data.label_map: no row has the label {list_names(unused)}; check the spelling"

    def _refuse_doubtful_minus_one(self, raw: Categorical, place: Callable[[str], str]) -> None:
        """Raise Doubt if -1 would be dropped, though 0 or another negative number is a class."""
        classes = set(filter(None, map(self._map_label, raw.values)))
        is_dropped = "-1" in raw.values and "-1" not in self._map_keys_by_name_key and "-1" not in classes
        if is_dropped and any(map(_NOT_POSITIVE.fullmatch, classes)):
            as_class, as_none = ("['-']", "[-1, '-']") if "-" in raw.values else ("[]", "[-1]")
            raise Doubt(
                f"{place('-1')}: {self._data.label!r} holds -1 in {raw.counts()['-1']:,} of {len(raw.codes):,} rows; "
                f"set data.unlabelled to {as_class} if it is a class, or to {as_none} if it means no label",
                "unlabelled",
                sorted(UNLABELLED - {""}),
            )

    def _refuse_other_than_one_label(self, raw: Categorical, columns: Columns, place: Callable[[str], str]) -> None:
        """Raise InputError if a text joins several labels or a row sets no flag, unless `data.label_map` names it."""
        label = self._data.label
        unmapped = [each for each in raw.values if each and name_key(each) not in self._map_keys_by_name_key]
        cells = columns.values.get(label, label_columns(label))
        if NO_FLAG in unmapped and NO_FLAG not in map(single_value, cells):
            raise InputError(
                f"{place(NO_FLAG)}: no flag of {label[:60]!r} is set in {raw.counts()[NO_FLAG]:,} rows; set "
                f"data.label_map to {{{NO_FLAG}: NAME}} if they are a class, or to {{{NO_FLAG}: null}} to drop them",
                "data.label_map",
            )
        self._unmapped |= dict.fromkeys(filter(self._map_label, unmapped))
        joined = [each for each in joined_labels(list(self._unmapped)) if each in unmapped]
        if joined and len(label_columns(label)) == 1:
            count = int(raw.where(set(joined).__contains__).sum())
            raise Doubt(
                f"{place(joined[0])}: {label!r} holds several labels in {count:,} of {len(raw.codes):,} rows, such as "
                f"{joined[0][:60]!r}, and {ONE_LABEL}; if such a cell is one class, name it in data.label_map",
                "label_map",
                self._data.label_map | {each: each for each in joined},
            )

    def _read_raw(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        """Return the labels before `data.label_map`. With `data.label_threshold`, they are "0" and "1"."""
        data = self._data
        if self._scores is None:
            return read_label_cells(columns, data.label, rows)
        if len(label_columns(data.label)) > 1:
            raise InputError("data.label_threshold cuts one column of scores, and data.label names several; remove it")
        scores = self._scores.read(columns, data.label, rows)
        is_unlabelled = np.isnan(scores)
        # By default -1 marks an unlabelled row, unless there are other negative scores.
        if data.unlabelled is None and (scores[scores < 0] == -1).all():
            is_unlabelled |= scores == -1
        codes = np.where(scores >= self._scores.threshold, 1, 0)
        codes[is_unlabelled] = 2
        return Categorical(["0", "1", None], codes)

    def _map_label(self, raw: str | None) -> str | None:
        """Apply `data.label_map` to one label, or else return None if the label marks an unlabelled row."""
        assert self._unlabelled_markers is not None
        if raw is None:
            return None
        if map_keys := self._map_keys_by_name_key.get(name_key(raw)):
            # Prefer an exact match, so that a map can keep `A` and `a` apart.
            key = plain_name(raw) if plain_name(raw) in map_keys else map_keys[0]
            self._used_map_keys.add(key)
            return self._label_map[key]
        return None if name_key(raw) in {"", *self._unlabelled_markers} else raw


def default_markers(train_labels: Categorical) -> set[str]:
    """Return the labels that mark an unlabelled row. -1 is a class if the only other class is 1."""
    classes = {name_key(label or "") for label in train_labels.values} - {"-", ""}
    if classes == {"-1", "1"}:
        return set(UNLABELLED - {"-1"})
    return set(UNLABELLED)


def label_names(train_labels: Categorical, source: str, column: str) -> list[str]:
    """Return the study's labels, sorted. Raise InputError if there is only one, or too many."""
    names = train_labels.values
    if len(names) < 2:
        raise InputError(
            f"{source}: every labelled row has {names[0]!r} in {column!r}, but training needs two labels or more; "
            "check that data.label names the right column",
            "data.label",
        )
    if len(names) > MAX_LABELS:
        raise _too_many_labels(len(names), source, column)
    return sort_names(names)


def require_known_labels(labels: Categorical, train_labels: Sequence[str], place: Callable[[int], str]) -> None:
    """Raise InputError if a row has a label that no training row has. `place` gives a row's file and line."""
    is_unknown = labels.where(lambda label: label not in train_labels)
    if is_unknown.any():
        row = int(np.argmax(is_unknown))
        label = labels.values[labels.codes[row]]
        known = list_names([repr(name) for name in train_labels], 20)
        raise InputError(
            f"{place(row)}: no training row has the label {label[:60]!r} (the training labels are {known}); "
            "rename it in data.label_map, or map it to null to drop its rows",
            "data.label_map",
        )


def _too_many_labels(count: int, source: str, column: str) -> InputError:
    return InputError(
        f"{source}: {column!r} has {count:,} different values, and the limit for labels is {MAX_LABELS:,}; "
        "set data.label to a column of classes, or set data.label_threshold if this column is a score",
        "data.label",
    )

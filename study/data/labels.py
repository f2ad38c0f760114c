"""Read the label column, and validate a study's labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jttm.study.data.categories import (
    Categorical,
    Spellings,
    name_key,
    plain_name,
    read_categories,
    sort_names,
    spelling,
)
from jttm.study.data.multi_label import multi_label_warning, refuse_label_lists
from jttm.study.data.numbers import NumberReader
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, list_names
from jttm.trainables.spec import Data

MAX_LABELS = 1000
UNLABELLED = frozenset({"-1", "-", ""})  # the default for `data.unlabelled`


class UnknownLabels(InputError):
    """Validation or test rows have labels that no training row has."""

    labels: Sequence[str] = ()
    share = 0.0  # of the split's rows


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
        self._label_counts: Counter[str | None] = Counter()
        self._scores = None if data.label_threshold is None else NumberReader(data.label_threshold)
        self._unlabelled_markers: set[str] | None = None  # Without data.unlabelled, the first `read` sets them.
        if data.unlabelled is not None:
            self._unlabelled_markers = {name_key(str(spelling(marker))) for marker in data.unlabelled}

    def read(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        """Return each row's label, or None for an unlabelled row."""
        raw = self._read_raw(columns, rows)
        if len(raw.values) > 10 * MAX_LABELS:  # Merging spellings would not bring so many within the limit.
            raise _too_many_labels(len(raw.values), columns.source, self._data.label)
        if self._unlabelled_markers is None:
            self._unlabelled_markers = default_markers(raw)
        labels = self._spellings.unify(raw.mapped(self._map_label))
        self._label_counts.update(labels.counts())
        return labels

    def warnings(self) -> Iterator[str]:
        """Yield warnings about the splits that have been read."""
        if self._scores:
            yield from self._scores.warnings
        if warning := multi_label_warning(self._label_counts, self._data.label):
            yield warning
        if merged := self._spellings.merged():
            yield (
                f"labels that differ only in case or spaces were merged: {list_names(merged)}; "
                "use data.label_map to keep them apart"
            )
        if unused := [repr(key) for key in self._label_map if key not in self._used_map_keys]:
            yield f"data.label_map: no row has the label {list_names(unused)}; check the spelling"

    def _read_raw(self, columns: Columns, rows: Sequence[int]) -> Categorical:
        """Return the labels before `data.label_map`. With `data.label_threshold`, they are "0" and "1"."""
        data = self._data
        if self._scores is None:
            refuse_label_lists(columns, data.label, rows)
            return read_categories(columns, data.label, rows)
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
    """Raise UnknownLabels if a row has a label that no training row has. `place` gives a row's file and line."""
    is_unknown = labels.where(lambda label: label not in train_labels)
    if is_unknown.any():
        row = int(np.argmax(is_unknown))
        label = labels.values[labels.codes[row]]
        known = list_names([repr(name) for name in train_labels], 20)
        error = UnknownLabels(
            f"{place(row)}: no training row has the label {label[:60]!r} (the training labels are {known}); "
            "rename it in data.label_map, or map it to null to drop its rows",
            "data.label_map",
        )
        error.labels = labels.take(is_unknown).values
        error.share = float(is_unknown.mean())
        raise error


def _too_many_labels(count: int, source: str, column: str) -> InputError:
    return InputError(
        f"{source}: {column!r} has {count:,} different values, and the limit for labels is {MAX_LABELS:,}; "
        "set data.label to a column of classes, or set data.label_threshold if this column is a score",
        "data.label",
    )

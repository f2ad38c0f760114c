"""Which rows have a label, and which labels a study has."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jttm.study.config.schema import Data
from jttm.study.data.categories import Coded, Spellings, categories, in_order, name_key, numbers, plain_name, spelling
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, some

MOST_LABELS = 1000
UNLABELLED = frozenset({"-1", "-", ""})


class LabelReader:
    """Give it the training rows first: they settle the spellings, and whether -1 is a class."""

    def __init__(self, data: Data) -> None:
        self._data, self._spellings = data, Spellings()
        self._map = {plain_name(str(spelling(key))): spelling(name) for key, name in data.label_map.items()}
        self._keys_like: dict[str, list[str]] = {}
        for key in self._map:
            self._keys_like.setdefault(name_key(key), []).append(key)
        self._used_keys: set[str] = set()
        self._marks = None if data.unlabelled is None else {name_key(str(spelling(own))) for own in data.unlabelled}

    def read(self, columns: Columns, rows: Sequence[int]) -> Coded:
        """None for a row without a label."""
        written = self._written(columns, rows)
        if len(written.values) > 10 * MOST_LABELS:  # no merging of spellings would bring it within the limit
            raise _too_many(len(written.values), columns.source, self._data.label)
        if self._marks is None:
            is_signed_binary = {name_key(own or "") for own in written.values} - {"-", ""} == {"-1", "1"}
            self._marks = set(UNLABELLED - {"-1"} if is_signed_binary else UNLABELLED)
        return self._spellings.unify(written.mapped(self._named))

    def warnings(self) -> Iterator[str]:
        if merged := self._spellings.merged():
            yield f"labels that differ only in case or spaces were merged: {some(merged)}"
        if unused := [repr(key) for key in self._map if key not in self._used_keys]:
            yield f"data.label_map: no row has the label {some(unused)}"

    def _written(self, columns: Columns, rows: Sequence[int]) -> Coded:
        if self._data.label_threshold is None:
            return categories(columns, self._data.label, rows)
        scores = numbers(columns, self._data.label, rows)
        # Among other negative scores, -1 is one too.
        is_mark = (scores == -1) & (self._data.unlabelled is None) & ((scores == -1) == (scores < 0)).all()
        sides = np.where(np.isnan(scores) | is_mark, 2, scores >= self._data.label_threshold)
        return Coded(["0", "1", None], sides)

    def _named(self, written: str | None) -> str | None:
        assert self._marks is not None
        if written is None:
            return None
        if alike := self._keys_like.get(name_key(written)):
            # An exact key first, so that a map can keep `A` and `a` apart.
            key = plain_name(written) if plain_name(written) in alike else alike[0]
            self._used_keys.add(key)
            return self._map[key]
        return None if name_key(written) in {"", *self._marks} else written


def label_names(train_labels: Coded, source: str, column: str) -> list[str]:
    names = train_labels.values
    if len(names) < 2:
        raise InputError(f"{source}: every row's {column!r} is {names[0]!r}; training needs two labels or more")
    if len(names) > MOST_LABELS:
        raise _too_many(len(names), source, column)
    return in_order(names)


def require_known(labels: Coded, known: Sequence[str], place: Callable[[int], str]) -> None:
    unknown = labels.where(lambda label: label not in known)
    if unknown.any():
        row = int(np.argmax(unknown))
        raise InputError(
            f"{place(row)}: no training row has the label {labels.values[labels.codes[row]][:60]!r}; theirs are "
            f"{some(list(map(repr, known)), 20)}. data.label_map can rename or drop it"
        )


def _too_many(count: int, source: str, column: str) -> InputError:
    return InputError(
        f"{source}: {column!r} has {count:,} different values, and the limit for labels is {MOST_LABELS:,}; "
        "is it an id or free text? A score needs data.label_threshold"
    )

"""Read a study's sources into the labelled rows of each split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.data.attributes import GroupAttribute
from jttm.study.data.categories import Categorical
from jttm.study.data.labels import LabelReader
from jttm.study.data.multi_label import label_columns
from jttm.study.data.split_column import rows_by_split
from jttm.study.data.tables import Tables
from jttm.study.data.texts import Keys, cleaned, is_null, text_keys, texts
from jttm.study.io.chunks import column_key
from jttm.study.io.columns import Columns, Places
from jttm.study.io.in_memory import Source
from jttm.trainables.data.split import MISSING, Floats, Ints
from jttm.trainables.errors import InputError
from jttm.trainables.spec import SPLITS, Data


@dataclass(frozen=True)
class Rows:
    """The labelled rows of one split."""

    source: str  # as messages name it
    origin: Source  # the path or the table in memory, from which `Tables` gives the other columns
    places: Places
    rows: Ints  # each row's index among the source's rows, from 0
    dropped: int  # how many rows had no label, or a null text
    texts: list[list[str]]  # one list for each text column
    keys: Keys  # equal for duplicate texts
    parts: list[Categorical]  # the label, then each attribute
    ties: list[Ints]  # for each `keep_together` column, codes that are equal for rows that must share a split
    columns: Sequence[str] = ()  # the names of the source's columns, other than those of the label
    weights: Floats | None = None  # in the average, if the split has more than its share of the small groups

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, index: int) -> str:
        """Return a row's file and line, for a message."""
        return self.places(int(self.rows[index]))

    def take(self, chosen: Ints) -> "Rows":
        """Return the rows at these indices, without `ties`, which only drawing the splits needs."""
        indices = chosen.tolist()
        return replace(
            self,
            rows=self.rows[chosen],
            texts=[[column[index] for index in indices] for column in self.texts],
            keys=self.keys[chosen],
            parts=[part.take(chosen) for part in self.parts],
            ties=[],
            weights=None if self.weights is None else self.weights[chosen],
        )


class RowReader:
    """Read the sources that a study's `data` section names, and collect warnings about them."""

    def __init__(self, data: Data, attributes: Sequence[GroupAttribute], tables: Tables) -> None:
        self._data = data
        self._tables = tables
        self._attributes = attributes
        self._attribute_columns = [column for attribute in attributes for column in attribute.columns]
        self._labels = LabelReader(data)
        self._warnings: list[str] = []

    def splits(self) -> dict[str, Rows]:
        """Return the rows of each split that has a source or appears in the split column. No split is drawn here."""
        data = self._data
        splits: dict[str, Rows] = {}
        for name, source in data.sources().items():
            required = self._required_columns(name)
            columns = self._tables.columns(data, source, required, self._attribute_columns, self._warnings)
            if name == "train" and data.split.column:
                splits |= self._read_by_split_column(columns)
            else:
                splits[name] = self._read_rows(columns, range(len(columns)), name)
            if data.validation is None and not data.split.column and "split" in map(column_key, columns.found):
                self._warnings.append(f"{name}: the column 'split' is not used; set data.split.column to use it")
        return splits

    def read_alone(self, source: Source, split: str) -> Rows:
        """Return the rows of a table that is no part of a study. An attribute whose columns it lacks is MISSING."""
        data = replace(self._data, dataset=None)
        columns = self._tables.columns(data, source, _text_and_label(data), self._attribute_columns, self._warnings)
        return self._read_rows(columns, range(len(columns)), split)

    def warnings(self) -> Iterator[str]:
        """Yield the warnings about everything read so far, each once."""
        yield from dict.fromkeys(self._warnings)
        yield from self._labels.warnings()
        for attribute in self._attributes:
            yield from attribute.warnings()

    def _required_columns(self, split: str) -> dict[str, str]:
        """Map each column that a split's source must have to the study-file key that names it."""
        data = self._data
        required = _text_and_label(data)
        if split == "train":
            required |= dict.fromkeys(data.split.keep_together, "data.split.keep_together")
            if data.split.column:
                required[data.split.column] = "data.split.column"
        # JTT does not use the groups of training rows, so those need attributes only if a split is drawn from them.
        if split != "train" or data.validation is None or data.split.test:
            for attribute in self._attributes:
                required = dict.fromkeys(attribute.columns, f"groups.{attribute.name}.{attribute.key}") | required
        return required

    def _read_by_split_column(self, columns: Columns) -> dict[str, Rows]:
        """Divide the training source into the splits that its split column names."""
        data = self._data
        splits: dict[str, Rows] = {}
        for split, rows in rows_by_split(columns, data.split).items():
            if split != "train" and split in data.sources():
                raise InputError(
                    f"both data.{split} and {data.split.column!r} in {columns.source} give {split} rows; "
                    "use only one of them"
                )
            splits[split] = self._read_rows(replace(columns, split=split), rows, split)
        return splits

    def _read_rows(self, columns: Columns, rows: Sequence[int], split: str) -> Rows:
        """Read the label, texts and attributes of the given rows. Rows without a label or text are dropped."""
        data = self._data
        row_count = len(rows)
        rows = self._rows_with_text(columns, rows, split)
        labels = self._labels.read(columns, rows)
        is_labelled = labels.where(lambda label: label is not None)
        if not is_labelled.any():
            raise InputError(f"{columns.source}: no row has a label in {data.label!r}", "data.label")
        if not is_labelled.all():
            self._warn_of_unlabelled(columns, np.array(rows)[~is_labelled].tolist(), split)
            rows = np.array(rows)[is_labelled].tolist()
        row_texts = [cleaned(texts(columns, name, rows), data.clean) for name in data.text]
        attributes = [_read_attribute(attribute, columns, rows) for attribute in self._attributes]
        ties = [_tie_codes(columns, name, rows) for name in data.split.keep_together if split == "train"]
        label_keys = set(map(column_key, label_columns(data.label)))
        return Rows(
            source=columns.source,
            origin=columns.origin,
            places=columns.place,
            rows=np.array(rows, np.int64),
            dropped=row_count - len(rows),
            texts=row_texts,
            keys=text_keys(row_texts),
            parts=[labels.take(is_labelled), *attributes],
            ties=ties,
            columns=[name for name in columns.found if column_key(name) not in label_keys],
        )

    def _rows_with_text(self, columns: Columns, rows: Sequence[int], split: str) -> Sequence[int]:
        """Return the rows in which no text is null, and warn of the others."""
        for name in self._data.text:
            cells = columns.cells(name, rows)
            if set(map(type, cells)) == {str}:
                continue
            null_rows = [row for row, cell in zip(rows, cells, strict=True) if is_null(cell)]
            if len(null_rows) == len(rows):
                raise InputError(
                    f"{columns.source}: {name!r} is missing or null in every row; check data.text", "data.text"
                )
            if null_rows:
                self._warnings.append(
                    f"{split}: rows in which {name!r} is missing or null were dropped: {len(null_rows):,}, the first "
                    f"in {columns.place.briefly(null_rows[0])}"
                )
                rows = [row for row, cell in zip(rows, cells, strict=True) if not is_null(cell)]
        return rows

    def _warn_of_unlabelled(self, columns: Columns, unlabelled: list[int], split: str) -> None:
        self._warnings.append(
            f"{split}: rows without a label were dropped: {len(unlabelled):,}, the first in "
            f"{columns.place.briefly(unlabelled[0])}"
        )


def given_splits(data: Data, tables: Tables) -> list[str]:
    """Return the splits that have a source or appear in the split column, and so are not drawn."""
    given = set(data.sources())
    if data.split.column:
        required = _text_and_label(data) | {data.split.column: "data.split.column"}
        given.update(rows_by_split(tables.columns(data, data.train, required, (), []), data.split))
    return [name for name in SPLITS if name in given]


def _text_and_label(data: Data) -> dict[str, str]:
    return dict.fromkeys(data.text, "data.text") | dict.fromkeys(label_columns(data.label), "data.label")


def _read_attribute(attribute: GroupAttribute, columns: Columns, rows: Sequence[int]) -> Categorical:
    """Return an attribute's value in each row, or MISSING in all of them if the source lacks its columns."""
    if all(name in columns.values for name in attribute.columns):
        return attribute.read(columns, rows).take(np.arange(len(rows)))
    return Categorical([MISSING], np.zeros(len(rows), np.int64))


def _tie_codes(columns: Columns, name: str, rows: Sequence[int]) -> Ints:
    """Return codes that are equal for rows with the same value in a column. A row without one gets a unique code."""
    cells = columns.cells(name, rows)
    if set(map(type, cells)) != {str}:
        cells = ["" if is_null(cell) else str(cell) for cell in cells]
    keys = Categorical.of(map(str.strip, map(str.casefold, cells)))
    unique_codes = len(keys.values) + np.arange(len(rows))
    return np.where(keys.where(bool), keys.codes, unique_codes)

"""From a study's sources to each split's labelled rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.config.schema import Data
from jttm.study.data.attributes import MISSING, ColumnAttribute, GroupAttribute
from jttm.study.data.categories import Coded, spelling
from jttm.study.data.hub import hub_split
from jttm.study.data.labels import LabelReader
from jttm.study.data.split_column import rows_by_split
from jttm.study.data.texts import Keys, cleaned, is_null, text_keys, texts
from jttm.study.io.chunks import column_key
from jttm.study.io.columns import Columns, Places, read_columns
from jttm.trainables.data.split import Ints
from jttm.trainables.errors import InputError, some


@dataclass(frozen=True)
class Rows:
    source: str
    places: Places
    rows: Ints  # each one's place among the source's rows, from 0
    dropped: int
    texts: list[list[str]]  # by column
    keys: Keys
    parts: list[Coded]  # the label, then each attribute
    ties: list[Ints]  # equal for rows that a seeded split keeps together

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, index: int) -> str:
        return self.places(int(self.rows[index]))

    def take(self, chosen: Ints) -> "Rows":
        indices = chosen.tolist()
        return replace(
            self,
            rows=self.rows[chosen],
            texts=[[column[index] for index in indices] for column in self.texts],
            keys=self.keys[chosen],
            parts=[part.take(chosen) for part in self.parts],
            ties=[],
        )


class RowReader:
    def __init__(self, data: Data, attributes: Sequence[GroupAttribute]) -> None:
        self._data, self._attributes, self._labels = data, attributes, LabelReader(data)
        self._warnings: list[str] = []

    def splits(self) -> dict[str, Rows]:
        """Those that have a source of their own, or a value in the split column."""
        data, splits = self._data, {}
        for name, written in data.sources().items():
            source = hub_split(data, str(written)) if data.dataset else written
            optional = [column for attribute in self._attributes for column in attribute.columns]
            columns = read_columns(source, self._required(name), optional, self._warnings)
            if name == "train" and data.split.column:
                for own, rows in rows_by_split(columns, data.split).items():
                    if own != "train" and own in data.sources():
                        raise InputError(f"both data.{own} and {data.split.column!r} in {source} give {own} rows")
                    splits[own] = self._read(replace(columns, source=f"{source} (its {own} rows)"), rows, own)
            else:
                splits[name] = self._read(columns, range(len(columns)), name)
            if data.validation is None and not data.split.column and "split" in map(column_key, columns.found):
                self._warnings.append(f"{name}: the column 'split' is not used; data.split.column would use it")
        return splits

    def warnings(self) -> Iterator[str]:
        yield from dict.fromkeys(self._warnings)
        yield from self._labels.warnings()
        for attribute in self._attributes:
            if isinstance(attribute, ColumnAttribute) and (merged := attribute.spellings.merged()):
                yield f"groups.{attribute.name}: values that differ only in case or spaces were merged: {some(merged)}"

    def _required(self, split: str) -> dict[str, str]:
        data = self._data
        required = dict.fromkeys(data.text, "data.text") | {data.label: "data.label"}
        if split == "train":
            required |= dict.fromkeys(data.split.keep_together, "data.split.keep_together")
            required |= {data.split.column: "data.split.column"} if data.split.column else {}
        # JTT reads no training row's group. But rows that other splits are drawn from need theirs.
        if split != "train" or data.validation is None or data.split.test:
            for attribute in self._attributes:
                required = dict.fromkeys(attribute.columns, f"groups.{attribute.name}.{attribute.key}") | required
        return required

    def _read(self, columns: Columns, rows: Sequence[int], split: str) -> Rows:
        data, labels = self._data, self._labels.read(columns, rows)
        is_labelled = labels.where(lambda label: label is not None)
        if not is_labelled.any():
            raise InputError(f"{columns.source}: no row has a label in {data.label!r}")
        if dropped := len(rows) - int(is_labelled.sum()):
            unlabelled = np.array(rows)[~is_labelled].tolist()
            marks = set(map(spelling, set(columns.cells(data.label, unlabelled))))
            hint = "; if -1 is a class, set data.unlabelled: []" if "-1" in marks else ""
            self._warnings.append(
                f"{split}: rows without a label were dropped: {dropped:,}, the first in "
                f"{columns.place.briefly(unlabelled[0])}{hint}"
            )
            rows = np.array(rows)[is_labelled].tolist()
        row_texts = [cleaned(texts(columns, name, rows), data.clean) for name in data.text]
        parts = [labels.take(is_labelled), *(_values(own, columns, rows) for own in self._attributes)]
        ties = [_tie(columns, name, rows) for name in data.split.keep_together if split == "train"]
        return Rows(
            columns.source,
            columns.place,
            np.array(rows, np.int64),
            dropped,
            row_texts,
            text_keys(row_texts),
            parts,
            ties,
        )


def _values(attribute: GroupAttribute, columns: Columns, rows: Sequence[int]) -> Coded:
    if all(name in columns.values for name in attribute.columns):
        return attribute.read(columns, rows).take(np.arange(len(rows)))
    return Coded([MISSING], np.zeros(len(rows), np.int64))


def _tie(columns: Columns, name: str, rows: Sequence[int]) -> Ints:
    """A row without a value is tied to no other."""
    cells = columns.cells(name, rows)
    written = cells if set(map(type, cells)) == {str} else ["" if is_null(cell) else str(cell) for cell in cells]
    keys = Coded.of(map(str.strip, map(str.casefold, written)))
    return np.where(keys.where(bool), keys.codes, len(keys.values) + np.arange(len(rows)))

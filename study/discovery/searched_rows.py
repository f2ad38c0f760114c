"""The rows that shortcuts are looked for in: their texts, and the file's other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from jttm.study.data.attribute_settings import parse_attribute
from jttm.study.data.categories import Categorical
from jttm.study.data.groups import levels_of
from jttm.study.data.multi_label import label_columns
from jttm.study.data.rows import Rows
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import column_key
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.spec import Attribute, Data, from_keys


@dataclass(frozen=True)
class SearchedRows:
    data: Data
    columns: Columns  # Its cells are those of these rows alone.

    @classmethod
    def of(cls, data: Data, rows: Rows, tables: Tables, other_columns: Sequence[str] = ()) -> Self:
        texts = dict(zip(data.text, rows.texts, strict=True))
        if not other_columns:
            return cls(data, Columns(rows.source, texts, list(texts), rows.places))
        required = dict.fromkeys([*data.text, *label_columns(data.label)], "data")
        columns = tables.columns(replace(data, dataset=None), rows.origin, required, other_columns, [])
        others = {name: columns.cells(name, rows.rows.tolist()) for name in other_columns}
        return cls(data, replace(columns, values=texts | others))

    def __len__(self) -> int:
        return len(self.columns.values[self.data.text[0]])

    @property
    def texts(self) -> dict[str, list[str]]:
        return {name: self.columns.values[name] for name in self.data.text}

    @property
    def other_columns(self) -> list[str]:
        return [name for name in self.columns.values if name not in self.data.text]

    def take(self, rows: Ints) -> Self:
        values = {name: self.columns.cells(name, rows.tolist()) for name in self.columns.values}
        return replace(self, columns=replace(self.columns, values=values))

    def read(self, name: str, keys: Mapping[str, Any]) -> Categorical:
        """Return each row's value of an attribute, exactly as a study would read it."""
        return parse_attribute(name, as_attribute(keys), self.data.text).read(self.columns, range(len(self)))


def as_attribute(keys: Mapping[str, Any]) -> Attribute:
    """Return the attribute that a shortcut gives as the keys of a study file."""
    attribute = from_keys(Attribute, keys)
    if isinstance(keys.get("in"), str):
        attribute = replace(attribute, within=[keys["in"]])
    return replace(attribute, rule="unicode") if attribute.words else attribute


def unused_columns(data: Data, splits: Sequence[Rows]) -> list[str]:
    """Return the columns that every one of these splits has, other than the texts, the label and the split."""
    taken = set(map(column_key, [*data.text, data.label, data.split.column or "", *data.split.keep_together]))
    shared = set.intersection(*(set(map(column_key, rows.columns)) for rows in splits)) - taken
    return list({column_key(name): name for name in splits[0].columns if column_key(name) in shared}.values())


def has_level(values: Categorical, level: str) -> Flags:
    return values.where(lambda value: level in levels_of(value))

"""The rows that shortcuts are looked for in: their texts, and the file's other columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from jttm.study.config.schema import Attribute, Data
from jttm.study.data.attribute_settings import parse_attribute
from jttm.study.data.categories import Categorical
from jttm.study.data.groups import levels_of
from jttm.study.data.hub import hub_split
from jttm.study.data.rows import Rows, read_options
from jttm.study.io.chunks import column_key
from jttm.study.io.columns import Columns, read_columns
from jttm.trainables.data.split import Flags, Ints


@dataclass(frozen=True)
class Table:
    data: Data
    columns: Columns  # its cells are those of the rows alone

    @classmethod
    def of(cls, data: Data, rows: Rows, other_columns: Sequence[str] = (), split: str = "train") -> Self:
        """`other_columns` are read from the source of `split`, or from that of the training rows if it has none."""
        values = dict(zip(data.text, rows.texts, strict=True))
        if other_columns:
            source = data.sources().get(split, data.train)
            source = hub_split(data, str(source)) if data.dataset else source
            required = dict.fromkeys([*data.text, data.label], "data")
            read = read_columns(source, required, other_columns, [], **read_options(data))
            values |= {name: read.cells(name, rows.rows.tolist()) for name in other_columns}
        return cls(data, Columns(rows.source, values, list(values), rows.places))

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

    def read(self, name: str, keys: dict[str, object]) -> Categorical:
        """Return each row's value of an attribute, exactly as a study would read it."""
        return parse_attribute(name, Attribute.model_validate(keys), self.data).read(self.columns, range(len(self)))


def unused_columns(data: Data, splits: Sequence[Rows]) -> list[str]:
    """Return the columns that every one of these splits has, other than the texts, the label and the split."""
    taken = set(map(column_key, [*data.text, data.label, data.split.column or "", *data.split.keep_together]))
    shared = set.intersection(*(set(map(column_key, rows.columns)) for rows in splits)) - taken
    return list({column_key(name): name for name in splits[0].columns if column_key(name) in shared}.values())


def has_level(values: Categorical, level: str) -> Flags:
    return values.where(lambda value: level in levels_of(value))

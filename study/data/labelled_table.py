"""Read the table to evaluate on, with the columns and groups of a study file or of an exported model."""

from dataclasses import dataclass

import numpy as np

from jttm.study.config.loading import Overrides, StudySource, load_settings
from jttm.study.config.schema import Settings
from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.attributes import MISSING
from jttm.study.data.categories import sort_names
from jttm.study.data.groups import Grouping, levels_of
from jttm.study.data.rows import RowReader, Rows
from jttm.study.io.in_memory import Source
from jttm.study.results.export_description import Description
from jttm.trainables.data.split import Flags
from jttm.trainables.errors import InputError


@dataclass(frozen=True)
class LabelledTable:
    rows: Rows
    text_columns: list[str]
    labels: list[str]  # those that occur
    grouping: Grouping
    min_group_size: int
    by_value: dict[str, dict[str, Flags]]  # the rows that have each value of each attribute
    warnings: list[str]


def table_settings(study: StudySource | None, description: Description | None, overrides: Overrides) -> Settings:
    """Return the settings of `study`, else those that the exported model was trained with, else the defaults."""
    if study is None:
        table = description.table if description else {}
        columns = {"text": description.text, "clean": description.clean} if description else {}
        study = table | {"data": table.get("data", {}) | columns | {"train": "unused"}}
    return load_settings(study, overrides)


def read_table(source: Source, settings: Settings) -> LabelledTable:
    attributes = parse_attributes(settings)
    reader = RowReader(settings.data, attributes)
    rows = reader.read_alone(source, "the table")
    warnings = list(reader.warnings())
    labels = sort_names(rows.parts[0].values)

    present = []
    for attribute, part in zip(attributes, rows.parts[1:], strict=True):
        if part.values == [MISSING]:
            warnings.append(f"the table has no values for groups.{attribute.name}, so that attribute is left out")
        else:
            present.append((attribute, part))
    parts = [rows.parts[0], *(part for _, part in present)]
    grouping = Grouping.of(parts, [lambda seen: labels, *(attribute.levels for attribute, _ in present)])
    if (largest := max(grouping.sizes().values())) < settings.min_group_size:
        raise InputError(
            f"min_group_size is {settings.min_group_size:,}, but the largest group of {rows.source} has {largest:,} "
            "rows; add --set min_group_size=1"
        )

    by_value = {}
    for attribute, part in present:
        seen = {level for value in part.values for level in levels_of(value)}
        by_value[attribute.name] = {
            level: np.array([level in levels_of(value) for value in part.values])[part.codes]
            for level in attribute.levels(seen)
            if level in seen
        }
    return LabelledTable(rows, settings.data.text, labels, grouping, settings.min_group_size, by_value, warnings)

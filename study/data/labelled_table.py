"""Read a labelled table that is no split of a study, for `jttm evaluate` or `data.extra_tests`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.categories import sort_names
from jttm.study.data.groups import Grouping, levels_of
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.rows import RowReader, Rows
from jttm.study.data.tables import Tables
from jttm.study.io.in_memory import Source
from jttm.trainables.data.split import MISSING, Flags, Split
from jttm.trainables.errors import InputError
from jttm.trainables.spec import StudySpec


@dataclass(frozen=True)
class LabelledTable:
    rows: Rows
    labels: list[str]  # those that occur
    grouping: Grouping
    split: Split
    by_value: dict[str, dict[str, Flags]]  # the rows that have each value of each attribute
    warnings: list[str]


def read_table(source: Source, spec: StudySpec, tables: Tables) -> LabelledTable:
    """Read a table with the columns and groups of `spec`. It may have no group that is large enough to count."""
    attributes = parse_attributes(spec)
    reader = RowReader(spec.data, attributes, tables)
    rows = reader.read_alone(source, "the table")
    warnings = list(reader.warnings())
    label_column, *attribute_columns = rows.parts
    labels = sort_names(label_column.values)

    present = []
    by_value = {}
    for attribute, part in zip(attributes, attribute_columns, strict=True):
        if part.values == [MISSING]:
            warnings.append(f"the table has no values for groups.{attribute.name}, so that attribute is left out")
            continue
        present.append((attribute, part))
        seen = {level for value in part.values for level in levels_of(value)}
        by_value[attribute.name] = {
            level: np.array([level in levels_of(value) for value in part.values])[part.codes]
            for level in attribute.levels(seen)
            if level in seen
        }
    parts = [label_column, *(part for _, part in present)]
    grouping = Grouping.of(parts, [lambda seen: labels, *(attribute.levels for attribute, _ in present)])
    classes = np.array(list(map(labels.index, label_column.values)))[label_column.codes]
    split = Split(rows.rows, classes, grouping.groups(spec.min_group_size, spec.count_missing_groups))
    return LabelledTable(rows, labels, grouping, split, by_value, warnings)


def read_extra_test(spec: StudySpec, name: str, labels: Sequence[str]) -> LabelledTable:
    """Read an entry of `data.extra_tests`. Raise InputError if a model with these labels cannot be scored on it."""
    extra = spec.data.extra_tests[name]
    # These keys describe the study's own files. The form of this one is detected.
    data = replace(spec.data, encoding=None, columns=None, extra_fields=None, decimal=None)
    groups = spec.attributes if extra.groups is None else extra.groups
    spec = replace(spec, data=data, groups=groups, discovery=replace(spec.discovery, found_groups={}))
    try:
        table = read_table(extra.file, spec, Tables())
        check_label_map(extra.labels, labels, table.labels)
        advice = f"Map them in data.extra_tests.{name}.labels, as in {{MODEL_LABEL: TABLE_LABEL}}"
        table_label_of_each("the study's model", labels, table.labels, extra.labels, advice)
    except InputError as error:
        raise InputError(f"data.extra_tests.{name}: {error}") from error
    if table.split.groups.counted.any():
        return table
    warning = f"every group has fewer rows than min_group_size ({spec.min_group_size:,}), so all of them count"
    split = replace(table.split, groups=table.grouping.groups(1, spec.count_missing_groups))
    return replace(table, split=split, warnings=[*table.warnings, warning])


def check_extra_tests(spec: StudySpec, labels: Sequence[str]) -> list[str]:
    """Read each file of `data.extra_tests` as scoring will. Return the warnings, or raise InputError."""
    return [
        f"data.extra_tests.{name}: {warning}"
        for name in spec.data.extra_tests
        for warning in read_extra_test(spec, name, labels).warnings
    ]

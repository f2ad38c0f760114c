"""Read a labelled table that is no split of a study, for `jttm evaluate` or `data.extra_tests`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jttm.study.data.attribute_settings import parse_attributes
from jttm.study.data.attributes import GroupAttribute
from jttm.study.data.categories import Categorical, read_categories, sort_names
from jttm.study.data.division import join_clusters
from jttm.study.data.families import find_families
from jttm.study.data.groups import Grouping, levels_of
from jttm.study.data.label_matching import check_label_map, table_label_of_each
from jttm.study.data.multi_label import label_columns
from jttm.study.data.rows import RowReader, Rows
from jttm.study.data.tables import Tables
from jttm.study.io.in_memory import Source
from jttm.trainables.data.split import MISSING, Flags, Ints, Split
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Data, StudySpec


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
    for attribute, part in zip(attributes, attribute_columns, strict=True):
        if part.values == [MISSING]:
            warnings.append(f"the table has no values for groups.{attribute.name}, so that attribute is left out")
            continue
        present.append((attribute, part))
    parts = [label_column, *(part for _, part in present)]
    grouping = Grouping.of(parts, [lambda seen: labels, *(attribute.levels for attribute, _ in present)])
    classes = np.array(list(map(labels.index, label_column.values)))[label_column.codes]
    groups = grouping.groups(spec.min_group_size, spec.count_missing_groups)
    split = Split(rows.rows, classes, groups, families=_families(rows, classes, spec.data, tables))
    by_value = {attribute.name: _rows_by_level(attribute, part) for attribute, part in present}
    return LabelledTable(rows, labels, grouping, split, by_value, warnings)


def _rows_by_level(attribute: GroupAttribute, part: Categorical) -> dict[str, Flags]:
    has_level: dict[str, Flags] = defaultdict(lambda: np.zeros(len(part.values), bool))
    for code, value in enumerate(part.values):
        for level in levels_of(value):
            has_level[level][code] = True
    return {level: has_level[level][part.codes] for level in attribute.levels(set(has_level)) if level in has_level}


def _families(rows: Rows, classes: Ints, data: Data, tables: Tables) -> Ints | None:
    """Return each row's family. Rows with one value in a column of `data.split.keep_together` are in one too."""
    if not data.find_families:
        return None
    clusters = [find_families(rows.texts, classes)]
    if tied := data.split.keep_together:
        required = dict.fromkeys([*data.text, *label_columns(data.label)], "data")
        columns = tables.columns(replace(data, dataset=None), rows.origin, required, tied, [])
        for name in filter(columns.values.__contains__, tied):
            ids = read_categories(columns, name, rows.rows.tolist())
            clusters.append(np.where(ids.where(bool), ids.codes, len(ids.values) + np.arange(len(rows))))
    return join_clusters(clusters)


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

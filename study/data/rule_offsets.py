"""Offsets to a model's logits that depend on a row's attribute values."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from jttm.study.data.attributes import GroupAttribute
from jttm.study.data.categories import name_key
from jttm.study.data.groups import levels_of, zip_columns
from jttm.study.io.columns import Columns
from jttm.trainables.data.split import MISSING, Floats, Ints

Values = tuple[str, ...]  # one for each attribute


class ValueOffsets(TypedDict):
    """What is added to the logits of the rows that have these attribute values."""

    values: list[str]  # one for each attribute
    offsets: list[float]  # in the order of the model's labels


def rows_by_values(attributes: Sequence[GroupAttribute], columns: Columns, rows: Sequence[int]) -> dict[Values, Ints]:
    """Return the positions in `rows` that have each combination of values. A row can have several, or none."""
    kinds = zip_columns([attribute.read(columns, rows) for attribute in attributes])
    rows_by_kind = np.split(np.argsort(kinds.codes, kind="stable"), np.cumsum(np.bincount(kinds.codes))[:-1])
    parts: dict[Values, list[Ints]] = {}
    for kind, positions in zip(kinds.values, rows_by_kind, strict=True):
        for values in itertools.product(*map(levels_of, kind)):
            if MISSING not in values:
                parts.setdefault(values, []).append(positions)
    return {values: np.sort(np.concatenate(parts[values])) for values in sorted(parts)}


def add_offsets(logits: Floats, entries: Sequence[ValueOffsets], by_values: Mapping[Values, Ints]) -> Floats:
    """Return the logits with the offsets of each row's values. Values match whatever their case, and others add 0."""
    offsets = {tuple(map(name_key, entry["values"])): entry["offsets"] for entry in entries}
    logits = logits.copy()
    for values, positions in by_values.items():
        logits[positions] += offsets.get(tuple(map(name_key, values)), 0.0)
    return logits

"""A split's labels and groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]

MISSING = "(missing)"  # an attribute's value in the rows that have none


class GroupKey(NamedTuple):
    label: str
    values: tuple[str, ...]  # one for each attribute


@dataclass(frozen=True)
class Groups:
    """The groups of one split. They may overlap, so a row can be in several."""

    keys: list[GroupKey]
    names: list[str]  # as reports show them
    mask: Flags  # [rows, groups]
    min_size: int  # a smaller group is scored, but does not count for worst-group accuracy
    counts_missing: bool = True  # whether MISSING is a value like any other

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(self.mask.sum(axis=0))

    @cached_property
    def no_value(self) -> list[str]:
        """The groups that do not count because their rows lack an attribute's value.

        They do count if their label has no other group that does. Otherwise a model could give up that class for free.
        """
        if self.counts_missing:
            return []
        groups = list(zip(self.keys, self.names, self.sizes.tolist(), strict=True))
        scored = {key.label for key, _, size in groups if MISSING not in key.values and size >= self.min_size}
        return [name for key, name, size in groups if size and MISSING in key.values and key.label in scored]

    @cached_property
    def trained_for(self) -> Flags:
        """Which groups a method that trains on groups is given: those that have rows, and are not in `no_value`."""
        no_value = set(self.no_value)
        return np.asarray((self.sizes > 0) & np.array([name not in no_value for name in self.names], bool))

    @cached_property
    def counted(self) -> Flags:
        """Which groups count for worst-group accuracy."""
        return np.asarray((self.sizes >= self.min_size) & self.trained_for)

    def count_rows(self, chosen: Flags | None = None) -> dict[str, int]:
        """Return each group's number of rows, or of those rows where the mask `chosen` is true."""
        counts = self.sizes if chosen is None else self.mask[chosen].sum(axis=0)
        return dict(zip(self.names, counts.tolist(), strict=True))

    def rows_by_value(self) -> dict[str, Flags]:
        """Return the rows of each combination of attribute values, whatever their label."""
        by_value: dict[str, Flags] = {}
        for key, members in zip(self.keys, self.mask.T, strict=True):
            if key.values:
                name = "/".join(key.values)
                by_value[name] = by_value.get(name, False) | members
        return {name: rows for name, rows in by_value.items() if rows.any()}


@dataclass(frozen=True)
class Split:
    """The labels and groups of the train, validation or test split. Its token ids are in a separate `Tokens`."""

    rows: Ints  # [rows], each row's index in the source file, from 0; dropped rows leave gaps
    labels: Ints  # [rows], class indices
    groups: Groups
    weights: Floats | None = None  # [rows], in the average; they undo the oversampling of small groups
    families: Ints | None = None  # [rows], equal for near-duplicates, which are not independent evidence

    def __len__(self) -> int:
        return len(self.labels)

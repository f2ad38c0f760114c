"""Assign rows to groups. A group is a label and one level of every attribute."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jttm.study.data.categories import Categorical
from jttm.trainables.data.split import GroupKey, Groups, Ints
from jttm.trainables.errors import InputError

MAX_GROUPS = 2000

Group = tuple[str, ...]
# Given the levels of the label or an attribute that occur in a split, returns the levels that get groups.
Levels = Callable[[Collection[str]], list[str]]


@dataclass(frozen=True)
class Grouping:
    """The groups of one split, and the rows in each.

    A row's kind is the tuple of its label and attribute values. Rows of one kind are in the same groups, so groups are
    stored for each kind and not for each row.
    """

    keys: list[GroupKey]
    names: list[str]
    kinds: Categorical
    groups_by_kind: list[list[int]]  # indices into `names`

    @classmethod
    def of(cls, parts: Sequence[Categorical], levels: Sequence[Levels]) -> Self:
        """Group the rows. `parts` and `levels` have an entry for the label, then one for each attribute."""
        group_levels = []
        for part, choose_levels in zip(parts, levels, strict=True):
            seen = {level for value in part.values for level in levels_of(value)}
            group_levels.append(choose_levels(seen))
        groups = all_groups(group_levels)
        index_of = {group: index for index, group in enumerate(groups)}

        kinds = zip_columns(parts)
        groups_by_kind = []
        for kind in kinds.values:
            kind_groups = itertools.product(*map(levels_of, kind))
            groups_by_kind.append([index_of[group] for group in kind_groups])
        return cls([GroupKey(group[0], group[1:]) for group in groups], group_names(groups), kinds, groups_by_kind)

    def sizes(self) -> dict[str, int]:
        """Return the number of rows in each group."""
        sizes = np.zeros(len(self.names), np.int64)
        for groups, count in zip(self.groups_by_kind, self.kinds.counts().values(), strict=True):
            sizes[groups] += count
        return dict(zip(self.names, sizes.tolist(), strict=True))

    def smallest_group(self) -> Ints:
        """Return, for each row, the index of the smallest group that contains it."""
        sizes = list(self.sizes().values())
        smallest_by_kind = [min(groups, key=sizes.__getitem__) for groups in self.groups_by_kind]
        return np.array(smallest_by_kind, np.int64)[self.kinds.codes]

    def groups(self, min_size: int, counts_missing: bool) -> Groups:
        """Return the groups with a mask of their rows."""
        mask_by_kind = np.zeros((len(self.groups_by_kind), len(self.names)), bool)
        for kind, groups in enumerate(self.groups_by_kind):
            mask_by_kind[kind, groups] = True
        return Groups(self.keys, self.names, mask_by_kind[self.kinds.codes], min_size, counts_missing)


def levels_of(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """Return the levels in a row's value. Identity columns and a column of lists can give several."""
    return value if isinstance(value, tuple) else (value,)


def all_groups(levels: Sequence[Sequence[str]]) -> list[Group]:
    """Return every combination of the levels. Raise InputError if there are too many."""
    count = math.prod(map(len, levels))
    if count > MAX_GROUPS:
        sizes = " x ".join(f"{len(names):,}" for names in levels)
        raise InputError(
            f"the labels and attributes make {count:,} groups ({sizes}), and the limit is {MAX_GROUPS:,}; "
            "use fewer attributes under `groups`, and check that no column holds ids or free text",
            "groups",
        )
    return list(itertools.product(*levels))


def group_names(groups: Sequence[Group]) -> list[str]:
    """Name each group by joining its levels with "/". Slashes in levels are escaped only if two names would clash."""
    names = list(map("/".join, groups))
    if len(set(names)) == len(names):
        return names
    return ["/".join(map(_escape_slashes, group)) for group in groups]


def _escape_slashes(level: str) -> str:
    return level.replace("\\", "\\\\").replace("/", "\\/")


def zip_columns(columns: Sequence[Categorical]) -> Categorical:
    """Return a column that holds, for each row, the tuple of its values in `columns`."""
    values: list[tuple[Any, ...]] = [()]
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        width = len(column.values)
        pairs, codes = np.unique(codes * width + column.codes, return_inverse=True)
        values = [(*values[pair // width], column.values[pair % width]) for pair in pairs.tolist()]
    return Categorical(values, codes)

"""Groups: a label and one value of every attribute."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jttm.study.data.categories import Coded
from jttm.trainables.data.split import Flags, Ints
from jttm.trainables.errors import InputError

MOST_GROUPS = 2000

Group = tuple[str, ...]
Levels = Callable[[Collection[str]], list[str]]  # from the values that a split has, those of its groups


@dataclass(frozen=True)
class Grouping:
    """Rows of one label and the same attribute values are of one kind, and in the same groups."""

    names: list[str]
    kinds: Coded
    members: list[list[int]]  # each kind's groups

    @classmethod
    def of(cls, parts: Sequence[Coded], levels: Sequence[Levels]) -> Self:
        """`parts` are the label, then the attributes."""
        seen = [{level for value in part.values for level in levels_of(value)} for part in parts]
        groups = all_groups([own(values) for own, values in zip(levels, seen, strict=True)])
        index = {group: column for column, group in enumerate(groups)}
        kinds = _crossed(parts)
        members = [[index[group] for group in itertools.product(*map(levels_of, kind))] for kind in kinds.values]
        return cls(list(group_names(groups).values()), kinds, members)

    def sizes(self) -> dict[str, int]:
        sizes = np.zeros(len(self.names), np.int64)
        for groups, count in zip(self.members, self.kinds.counts().values(), strict=True):
            sizes[groups] += count
        return dict(zip(self.names, sizes.tolist(), strict=True))

    def smallest_group(self) -> Ints:
        """Of each row."""
        sizes = list(self.sizes().values())
        return np.array([min(groups, key=sizes.__getitem__) for groups in self.members], np.int64)[self.kinds.codes]

    def group_mask(self) -> Flags:
        by_kind = np.zeros((len(self.members), len(self.names)), bool)
        for kind, groups in enumerate(self.members):
            by_kind[kind, groups] = True
        return by_kind[self.kinds.codes]


def levels_of(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else (value,)


def all_groups(levels: Sequence[Sequence[str]]) -> list[Group]:
    count = math.prod(map(len, levels))
    if count > MOST_GROUPS:
        sizes = " x ".join(f"{len(level):,}" for level in levels)
        raise InputError(
            f"the labels and attributes make {count:,} groups ({sizes}), and the limit is {MOST_GROUPS:,}; "
            "is one of those columns an id or free text?"
        )
    return list(itertools.product(*levels))


def group_names(groups: Sequence[Group]) -> dict[Group, str]:
    """The parts joined by "/". Only where that would give two groups one name are the parts' own slashes escaped."""
    names = {group: "/".join(group) for group in groups}
    if len(set(names.values())) == len(names):
        return names
    return {group: "/".join(part.replace("\\", "\\\\").replace("/", "\\/") for part in group) for group in groups}


def _crossed(parts: Sequence[Coded]) -> Coded:
    values: list[tuple[Any, ...]] = [()]
    codes = np.zeros(len(parts[0].codes), np.int64)
    for part in parts:
        width = len(part.values)
        pairs, codes = np.unique(codes * width + part.codes, return_inverse=True)
        values = [(*values[pair // width], part.values[pair % width]) for pair in pairs.tolist()]
    return Coded(values, codes)

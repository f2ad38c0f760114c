"""Groups: a label and one value of every attribute."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from jttm.trainables.corpus import Flags
from jttm.trainables.errors import InputError

MOST_GROUPS = 2000

Group = tuple[str, ...]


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


def membership(row_groups: Sequence[Group], groups: Sequence[Group]) -> Flags:
    index = {group: column for column, group in enumerate(groups)}
    matrix = np.zeros((len(row_groups), len(groups)), bool)
    matrix[np.arange(len(row_groups)), [index[group] for group in row_groups]] = True
    return matrix

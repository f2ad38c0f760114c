"""A split's labels and groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Split:
    rows: Ints  # each kept row's place in its file, from 0
    labels: Ints
    groups: list[str]
    group_mask: Flags  # [rows, groups]; a row may belong to several groups
    min_group_size: int = 1  # a smaller group is scored, but is never the worst

    def __len__(self) -> int:
        return len(self.labels)

    def count_by_group(self, chosen: Flags | None = None) -> dict[str, int]:
        group_mask = self.group_mask if chosen is None else self.group_mask[chosen]
        return dict(zip(self.groups, group_mask.sum(axis=0).tolist(), strict=True))

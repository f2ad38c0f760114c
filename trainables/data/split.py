"""A split's labels and groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Split:
    """The labels and groups of the train, validation or test split. Its token ids are in a separate `Tokens`."""

    rows: Ints  # [rows], each row's index in the source file, from 0; dropped rows leave gaps
    labels: Ints  # [rows], class indices
    groups: list[str]  # the name of each column of `group_mask`
    group_mask: Flags  # [rows, groups]; a row may belong to several groups
    min_group_size: int = 1  # a smaller group is scored, but does not count for worst-group accuracy
    weights: Floats | None = None  # [rows], in the average; they undo the oversampling of small groups

    def __len__(self) -> int:
        return len(self.labels)

    def count_by_group(self, chosen: Flags | None = None) -> dict[str, int]:
        """Return each group's number of rows, counting only those where the mask `chosen` is true, if it is given."""
        group_mask = self.group_mask if chosen is None else self.group_mask[chosen]
        return dict(zip(self.groups, group_mask.sum(axis=0).tolist(), strict=True))

    def rows_by_value(self, labels: Sequence[str]) -> dict[str, Flags]:
        """Return the rows of each combination of attribute values, whatever their label.

        It is empty if the groups are the labels. Groups are ordered by label, and then alike within each label.
        """
        if self.groups == list(labels):
            return {}
        masks = np.asarray(self.group_mask.reshape(len(self), len(labels), -1).any(axis=1))
        names = [group.removeprefix(f"{labels[0]}/") for group in self.groups[: masks.shape[1]]]
        return {name: rows for name, rows in zip(names, masks.T, strict=True) if rows.any()}

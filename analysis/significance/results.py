"""One method's test results over its seeds, from a study or from any other trainer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.errors import InputError

HEADLINE_METRICS = ("worst_group", "average")


def group_metric(group: str) -> str:
    """A group's accuracy goes by the group's name, unless a label such as "average" has taken that."""
    return f"{group} (group)" if group in HEADLINE_METRICS else group


@dataclass(frozen=True)
class ScoredRows:
    """The rows that were scored, with ids that are numbers in rising order. Every group has some rows."""

    ids: NDArray[np.str_]
    groups: list[str]
    group_mask: Flags  # [rows, groups]
    fingerprint: str | None = None
    min_group_size: int = 1

    @property
    def counted(self) -> Flags:
        """The groups that can be the worst."""
        return np.asarray(self.group_mask.sum(axis=0) >= self.min_group_size)

    def same_as(self, other: Self) -> bool:
        if self.fingerprint and other.fingerprint:
            return self.fingerprint == other.fingerprint
        if set(self.groups) != set(other.groups) or not np.array_equal(self.ids, other.ids):
            return False
        return np.array_equal(self.group_mask, other.group_mask[:, list(map(other.groups.index, self.groups))])


@dataclass(frozen=True)
class Results:
    method: str
    seeds: list[str]
    metrics: dict[str, Floats]  # each [seeds]
    rows: ScoredRows | None = None  # None where only the metrics are known
    correct: Flags | None = None  # [seeds, rows]

    @classmethod
    def of_predictions(cls, method: str, seeds: list[str], rows: ScoredRows, correct: Flags) -> Self:
        by_group = np.stack([correct[:, members].mean(axis=1) for members in rows.group_mask.T])
        metrics = {"worst_group": by_group[rows.counted].min(axis=0), "average": correct.mean(axis=1)}
        return cls(
            method, seeds, metrics | dict(zip(map(group_metric, rows.groups), by_group, strict=True)), rows, correct
        )

    def with_min_group_size(self, size: int) -> Self:
        """Metrics that came without their rows stay as they are."""
        if self.rows is None or self.correct is None or size == self.rows.min_group_size:
            return self
        if not (rows := replace(self.rows, min_group_size=size)).counted.any():
            raise InputError(f"min_group_size is {size:,}, but no group of {self.method} has that many rows")
        return self.of_predictions(self.method, self.seeds, rows, self.correct)

    def rows_behind(self, metric: str) -> int:
        """How many rows the metric rests on; for the worst group, the fewest of any group that is a seed's worst."""
        assert self.rows is not None
        sizes = dict(zip(map(group_metric, self.rows.groups), self.rows.group_mask.sum(axis=0).tolist(), strict=True))
        if metric == "worst_group":
            worst = [size for name, size in sizes.items() if (self.metrics[name] == self.metrics[metric]).any()]
            return int(min(size for size in worst if size >= self.rows.min_group_size))
        return int(sizes.get(metric, len(self.rows.ids)))

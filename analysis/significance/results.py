"""One method's test results over its seeds, from a study or from any other trainer."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from jttm.analysis.significance.resampling import independent_rows
from jttm.trainables.data.split import Flags, Floats, Ints
from jttm.trainables.errors import InputError

HeadlineMetric = Literal["worst_group", "average"]
HEADLINE_METRICS: tuple[HeadlineMetric, ...] = ("worst_group", "average")


def group_metric(group: str) -> str:
    """Return the name of a group's accuracy metric: the group's name, with a suffix if that is "average" or such."""
    return f"{group} (group)" if group in HEADLINE_METRICS else group


@dataclass(frozen=True)
class ScoredRows:
    """The test rows and their groups. The ids are numbers in ascending order, and no group is empty."""

    ids: NDArray[np.str_]
    groups: list[str]
    group_mask: Flags  # [rows, groups]
    fingerprint: str | None = None
    min_group_size: int = 1
    weights: Floats | None = None  # [rows], in the average
    no_value: frozenset[str] = frozenset()  # the groups that do not count, because they lack an attribute's value
    families: Ints | None = None  # [rows], equal for near-duplicates

    @property
    def counted(self) -> Flags:
        """A mask of the groups that count for worst-group accuracy."""
        has_value = np.array([group not in self.no_value for group in self.groups], bool)
        return np.asarray((self.group_mask.sum(axis=0) >= self.min_group_size) & has_value)

    def same_as(self, other: Self) -> bool:
        if self.fingerprint and other.fingerprint:
            return self.fingerprint == other.fingerprint
        if set(self.groups) != set(other.groups) or not np.array_equal(self.ids, other.ids):
            return False
        return np.array_equal(self.group_mask, other.group_mask[:, list(map(other.groups.index, self.groups))])


@dataclass(frozen=True)
class Results:
    """One method's test scores for each seed, with its per-row outcomes if they are known."""

    method: str
    seeds: list[str]
    metrics: dict[str, Floats]  # each [seeds]
    rows: ScoredRows | None = None  # None where only the metrics are known
    correct: Flags | None = None  # [seeds, rows]
    runs: tuple[str, ...] = ()  # the keys of a study's runs

    @classmethod
    def of_predictions(cls, method: str, seeds: list[str], rows: ScoredRows, correct: Flags) -> Self:
        by_group = np.stack([correct[:, mask].mean(axis=1) for mask in rows.group_mask.T])
        metrics = {"worst_group": by_group[rows.counted].min(axis=0), "average": np.average(correct, 1, rows.weights)}
        metrics |= dict(zip(map(group_metric, rows.groups), by_group, strict=True))
        return cls(method, seeds, metrics, rows, correct)

    def scored_on(self, rows: ScoredRows) -> Self:
        """Return the results of the same predictions, with the rows in other groups."""
        assert self.correct is not None
        return replace(self.of_predictions(self.method, self.seeds, rows, self.correct), runs=self.runs)

    def has_same_runs_as(self, other: Self) -> bool:
        """Return whether both are the same models. Two studies on GPUs can train different ones under one key."""
        if self.correct is None or other.correct is None:
            return False
        return bool(self.runs) and self.runs == other.runs and np.array_equal(self.correct, other.correct)

    def among(self, chosen: Flags) -> Self:
        """Return the results on some of the rows, for their average. Their groups are numbered, and all count."""
        assert self.rows is not None and self.correct is not None
        mask = np.column_stack([chosen, self.rows.group_mask])[chosen]
        mask = mask[:, mask.any(axis=0)]
        weights = None if self.rows.weights is None else self.rows.weights[chosen]
        families = None if self.rows.families is None else self.rows.families[chosen]
        names = list(map(str, range(mask.shape[1])))
        rows = ScoredRows(self.rows.ids[chosen], names, mask, weights=weights, families=families)
        return self.of_predictions(self.method, self.seeds, rows, self.correct[:, chosen])

    def with_min_group_size(self, size: int) -> Self:
        """Recompute worst-group accuracy with this min_group_size. Results without rows are returned unchanged."""
        if self.rows is None or size == self.rows.min_group_size:
            return self
        rows = replace(self.rows, min_group_size=size)
        if not rows.counted.any():
            raise InputError(f"min_group_size is {size:,}, but no group of {self.method} has that many rows; lower it")
        return self.scored_on(rows)

    def with_no_value(self, groups: frozenset[str]) -> Self:
        """Recompute worst-group accuracy without these groups. Results without rows are returned unchanged."""
        if self.rows is None or groups == self.rows.no_value:
            return self
        rows = replace(self.rows, no_value=groups)
        # Rows of which no group is left are not those of the other sources, and comparing them is refused.
        return self.scored_on(rows) if rows.counted.any() else self

    def count_rows(self, metric: str) -> int:
        """Count the rows that a metric is computed on. For worst_group, use the smallest of the seeds' worst groups."""
        return min(int(mask.sum()) for mask in self._masks(metric))

    def independent_rows(self, metric: str) -> float:
        """Count as `count_rows` does, but take the rows of a family as one."""
        assert self.rows is not None
        if self.rows.families is None:
            return self.count_rows(metric)
        return min(independent_rows(self.rows.families[mask]) for mask in self._masks(metric))

    def _masks(self, metric: str) -> list[Flags]:
        assert self.rows is not None
        masks = dict(zip(map(group_metric, self.rows.groups), self.rows.group_mask.T, strict=True))
        if metric == "worst_group":
            counted = compress(masks, self.rows.counted)
            return [masks[name] for name in counted if (self.metrics[name] == self.metrics[metric]).any()]
        return [masks.get(metric, np.ones(len(self.rows.ids), bool))]

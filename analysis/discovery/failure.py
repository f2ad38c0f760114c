"""Test a model's results on held-out rows: whether it fails against a rule, and whether the rule is evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from jttm.analysis.discovery.association import one_sided_p
from jttm.analysis.significance.inference import ALPHA, holm
from jttm.trainables.data.split import Flags, Floats, Ints

MIN_GAP = 0.05
MIN_SHARE_OF_LABEL = 0.1
# Among a rule's rows, a model must keep these shares of its lead over guessing in all rows, and in the other rows.
MIN_SHARE_OF_WHOLE_LEAD = 0.25
MIN_SHARE_OF_OTHER_LEAD = 0.5


class Gap(NamedTuple):
    """A model's accuracy on some rows, and on other rows that are weighted to have the same mix of labels."""

    rows: Flags
    accuracy: float
    others: float

    @property
    def size(self) -> float:
        return self.others - self.accuracy

    def is_failure(self, p_adjusted: float) -> bool:
        return p_adjusted < ALPHA and self.size >= MIN_GAP


class RuleFailure(NamedTuple):
    gap: Gap  # of the worse kind of rows against the rule
    is_real: bool


def rule_failures(
    rules: Sequence[tuple[Flags, int]], labels: Ints, is_correct: Flags, families: Ints | None = None
) -> list[RuleFailure]:
    """Test whether a model is wrong more often on the rows against each rule than on others with the same labels.

    A rule is a mask of the rows that have it, and the label that it points to. The model must not have been trained on
    these rows. Holm's adjustment runs over the rules.
    """
    p_values = [
        one_sided_p(rows_against(has_rule, labels == label), ~is_correct, labels, families) for has_rule, label in rules
    ]
    gaps = [worse_side(has_rule, label, labels, is_correct)[1] for has_rule, label in rules]
    return [RuleFailure(gap, gap.is_failure(p)) for gap, p in zip(gaps, holm(p_values), strict=True)]


def rows_against(has_rule: Flags, has_label: Flags) -> Flags:
    """Return the rows that have the rule and another label, or the rule's label without the rule.

    Rows without a rare rule are nearly all of its label's, so they tell nothing about where the model fails.
    """
    is_rare = (has_rule & has_label).sum() < MIN_SHARE_OF_LABEL * has_label.sum()
    return np.asarray(has_rule & ~has_label if is_rare else has_rule != has_label)


def worse_side(
    has_rule: Flags, label: int, labels: Ints, is_correct: Flags, weights: Floats | None = None
) -> tuple[bool, Gap]:
    """Return the kind of rows against the rule that has the larger gap, and whether those rows have the rule."""
    against = rows_against(has_rule, labels == label)
    with_rule, without = (
        gap_of(against & side, ~against, labels, is_correct, weights) for side in (has_rule, ~has_rule)
    )
    return (True, with_rule) if with_rule.size >= without.size else (False, without)


def gap_of(rows: Flags, others: Flags, labels: Ints, is_correct: Flags, weights: Floats | None = None) -> Gap:
    """Compare `rows` with `others`. Rows are left out if none of the others has their label."""
    rows = rows & np.isin(labels, labels[others])
    if not rows.any():
        return Gap(rows, 0.0, 0.0)
    weights = np.ones(len(labels)) if weights is None else weights
    correct, total = (
        np.bincount(labels[others], each[others])[labels[rows]] for each in (weights * is_correct, weights)
    )
    return Gap(rows, *(float(np.average(each, weights=weights[rows])) for each in (is_correct[rows], correct / total)))


def is_evidence(
    has_rule: Flags, has_label: Flags, scores: Floats, families: Ints | None = None, is_pair: bool = False
) -> bool:
    """Return whether a model's `scores` for the rule's label hardly tell that label among the rows that have the rule.

    Evening out a rule takes away its own odds. That lowers the average at the training mix even for a shortcut, so the
    average cannot tell a shortcut from evidence. But only without evidence is the model left guessing on those rows.
    A small model may not learn a relation between two texts at all, so for pairs only a clear shortfall counts.
    """
    families = np.arange(len(scores)) if families is None else families
    own, other, whole = (
        _lead(scores[rows], has_label[rows], families[rows]) for rows in (has_rule, ~has_rule, np.ones_like(has_rule))
    )
    if is_pair:
        return own.value + own.margin < MIN_SHARE_OF_OTHER_LEAD * (other.value - other.margin)
    return own.value <= max(own.margin, MIN_SHARE_OF_OTHER_LEAD * other.value, MIN_SHARE_OF_WHOLE_LEAD * whole.value)


class _Lead(NamedTuple):
    value: float  # the area under the ROC curve, less a half
    margin: float  # Guessing exceeds this with the chance ALPHA.


def _lead(scores: Floats, has_label: Flags, families: Ints) -> _Lead:
    """Return the lead over guessing, by Mann and Whitney's U. A family's rows of one label count as one."""
    units, unit_of_row, sizes = np.unique(2 * families + has_label, return_inverse=True, return_counts=True)
    is_first = units % 2 == 1
    pairs = int(is_first.sum() * (~is_first).sum())
    if not pairs:
        return _Lead(0.0, 0.5)
    means = np.bincount(unit_of_row, scipy.stats.rankdata(scores)) / sizes
    area = scipy.stats.mannwhitneyu(means[is_first], means[~is_first], method="asymptotic").statistic / pairs
    return _Lead(float(area - 0.5), float(scipy.stats.norm.isf(ALPHA) * np.sqrt((len(units) + 1) / (12 * pairs))))

"""Compute intervals and p-values for a difference in scores. docs/statistics.md explains the method."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from jttm.analysis.results import Remedy, Verdict
from jttm.trainables.data.split import Floats

ALPHA = 0.05
POWER = 0.8
TOLERANCE = 1e-12  # scores that differ by less are equal
# The minimum standard error, in rows. By the rule of three, n rows that all agree still leave a 95% margin of 3/n,
# which is two standard errors of 1.5/n.
MIN_ERROR_IN_ROWS = 1.5


@dataclass(frozen=True)
class Estimate:
    """A difference between two methods' mean scores, with its variance from seeds and from test rows."""

    difference: float
    seed_variance: float
    row_variance: float
    seed_degrees_of_freedom: float

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.seed_variance + self.row_variance)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's approximation. Few seeds estimate their variance poorly, which widens the interval."""
        if not self.seed_variance:
            return math.inf
        return self.seed_degrees_of_freedom * (self.standard_error**2 / self.seed_variance) ** 2

    def interval(self) -> list[float]:
        """Return the 95% interval, clipped to the differences that two accuracies can have."""
        margin = float(scipy.stats.t.isf(ALPHA / 2, self.degrees_of_freedom)) * self.standard_error
        return [max(-1.0, self.difference - margin), min(1.0, self.difference + margin)]

    def p_value(self) -> float:
        """Return the two-sided p-value, which is never exactly 0."""
        t = abs(self.difference) / self.standard_error
        return max(sys.float_info.min, 2 * float(scipy.stats.t.sf(t, self.degrees_of_freedom)))

    def detectable(self, alpha: float) -> float:
        """Return the smallest true difference that a test at level `alpha` finds 80% of the time. It can exceed 1."""
        t = scipy.stats.t.isf(alpha / 2, self.degrees_of_freedom) + scipy.stats.t.ppf(POWER, self.degrees_of_freedom)
        return float(t) * self.standard_error

    def remedy(self) -> Remedy:
        """Return what widens the interval most: "seeds", "rows" or "both"."""
        from_seeds = self.seed_variance * scipy.stats.t.isf(ALPHA / 2, self.seed_degrees_of_freedom) ** 2
        from_rows = self.row_variance * scipy.stats.norm.isf(ALPHA / 2) ** 2
        if from_seeds > 2 * from_rows:
            return "seeds"
        return "rows" if from_rows > 2 * from_seeds else "both"


def estimate_over_seeds(a: Floats, b: Floats, paired: bool) -> Estimate:
    """Estimate the difference as the paired t-test does, or as Welch's does if the seeds are not paired."""
    samples = [sample for sample in ([a - b] if paired else [a, b]) if not is_constant(sample)]
    variances = [float(sample.var(ddof=1)) / len(sample) for sample in samples]
    denominator = sum(variance**2 / (len(sample) - 1) for variance, sample in zip(variances, samples, strict=True))
    degrees_of_freedom = sum(variances) ** 2 / denominator if denominator else math.inf
    return Estimate(round(float(a.mean() - b.mean()), 12), sum(variances), 0.0, degrees_of_freedom)


def estimate_over_seeds_and_rows(
    a: Floats, b: Floats, a_draws: Floats, b_draws: Floats, paired: bool, rows: float, generator: np.random.Generator
) -> Estimate:
    """Estimate the difference with a bootstrap over both seeds and test rows.

    `a` and `b` are the scores [seeds]. `a_draws` and `b_draws` are the scores on resampled rows [draws, seeds].
    `rows` counts the independent ones. The seeds are resampled here. That shows only (n - 1)/n of the variance of n
    seeds, so the bootstrap's seed variance is replaced with the unbiased one.
    """
    a_seeds = generator.integers(len(a), size=a_draws.shape)
    b_seeds = a_seeds if paired else generator.integers(len(b), size=b_draws.shape)
    both_resampled = np.take_along_axis(a_draws, a_seeds, 1).mean(1) - np.take_along_axis(b_draws, b_seeds, 1).mean(1)
    seeds_resampled = a[a_seeds].mean(1) - b[b_seeds].mean(1)
    row_variance = max(float(both_resampled.var() - seeds_resampled.var()), (MIN_ERROR_IN_ROWS / rows) ** 2)
    return replace(estimate_over_seeds(a, b, paired), row_variance=row_variance)


def is_constant(sample: Floats) -> bool:
    return bool(np.ptp(sample) < TOLERANCE)


def paired_t_p(a: Floats, b: Floats) -> float | None:
    """Return the paired t-test's p-value: 1 for identical scores, and None for one seed or a constant difference."""
    if len(a) < 2:
        return None
    if is_constant(a - b):
        return 1.0 if abs(a[0] - b[0]) < TOLERANCE else None
    return max(sys.float_info.min, float(scipy.stats.ttest_rel(a, b).pvalue))


def constant_difference_p(a_seeds: int, b_seeds: int, paired: bool) -> float:
    """Return the p-value of the exact two-sided permutation test, for scores with no variance for a t-test to use."""
    permutations = 2**a_seeds if paired else math.comb(a_seeds + b_seeds, a_seeds)
    return max(sys.float_info.min, float(2 / permutations))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values with Holm's adjustment for multiple comparisons, in the same order."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


def verdict(difference: float, p_adjusted: float) -> Verdict:
    if p_adjusted >= ALPHA:
        return "inconclusive"
    return "better" if difference > 0 else "worse"


def wilson_interval(accuracy: float, rows: int) -> tuple[float, float]:
    """Return the 95% Wilson interval. SciPy's needs a whole number of correct rows, which a mean over seeds is not."""
    z2 = float(scipy.stats.norm.isf(ALPHA / 2)) ** 2
    centre = rows * accuracy + z2 / 2
    margin = math.sqrt(z2 * (rows * accuracy * (1 - accuracy) + z2 / 4))
    return max(0.0, (centre - margin) / (rows + z2)), min(1.0, (centre + margin) / (rows + z2))

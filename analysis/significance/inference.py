"""From scores to an interval and a p-value. docs/statistics.md gives the reasoning."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from jttm.trainables.data.split import Floats

ALPHA = 0.05
POWER = 0.8
ROUNDING = 1e-12
# A result that never varies in n rows is still uncertain by 3/n at 95% (the rule of three): two errors of 1.5/n.
LEAST_ERROR_IN_ROWS = 1.5


@dataclass(frozen=True)
class Estimate:
    """A difference, with the two parts of its variance."""

    difference: float
    seed_variance: float
    row_variance: float
    seed_freedom: float

    @property
    def error(self) -> float:
        return math.sqrt(self.seed_variance + self.row_variance)

    @property
    def freedom(self) -> float:
        """Satterthwaite's. Few seeds give a poor estimate of their own variance, which widens the tails."""
        return self.seed_freedom * (self.error**2 / self.seed_variance) ** 2 if self.seed_variance else math.inf

    def interval(self) -> list[float]:
        margin = float(stats.t.isf(ALPHA / 2, self.freedom)) * self.error
        return [max(-1.0, self.difference - margin), min(1.0, self.difference + margin)]

    def p_value(self) -> float:
        return max(sys.float_info.min, 2 * float(stats.t.sf(abs(self.difference) / self.error, self.freedom)))

    def detectable(self, alpha: float) -> float:
        """The smallest true difference that a test at level `alpha` finds about four times in five."""
        return float(stats.t.isf(alpha / 2, self.freedom) + stats.t.ppf(POWER, self.freedom)) * self.error

    def remedy(self) -> str:
        """Which part widens the interval most."""
        seeds = self.seed_variance * stats.t.isf(ALPHA / 2, self.seed_freedom) ** 2
        rows = self.row_variance * stats.norm.isf(ALPHA / 2) ** 2
        return "seeds" if seeds > 2 * rows else "rows" if rows > 2 * seeds else "both"


def estimate_over_seeds(a: Floats, b: Floats, paired: bool) -> Estimate:
    """The paired t-test's estimate, or Welch's."""
    samples = [sample for sample in ([a - b] if paired else [a, b]) if not is_constant(sample)]
    variances = [float(sample.var(ddof=1)) / len(sample) for sample in samples]
    weights = sum(variance**2 / (len(sample) - 1) for variance, sample in zip(variances, samples, strict=True))
    freedom = sum(variances) ** 2 / weights if weights else math.inf
    return Estimate(round(float(a.mean() - b.mean()), 12), sum(variances), 0.0, freedom)


def estimate_over_seeds_and_rows(
    a: Floats, b: Floats, a_drawn: Floats, b_drawn: Floats, paired: bool, rows: int, generator: np.random.Generator
) -> Estimate:
    """`a` and `b` are [seeds]; `a_drawn` and `b_drawn` are [draws, seeds], on rows drawn again. Seeds are drawn here.

    Drawing n seeds from n shows only (n - 1)/n of their variance, so that part is swapped for the unbiased one.
    """
    a_seeds = generator.integers(len(a), size=a_drawn.shape)
    b_seeds = a_seeds if paired else generator.integers(len(b), size=b_drawn.shape)
    drawn = np.take_along_axis(a_drawn, a_seeds, 1).mean(1) - np.take_along_axis(b_drawn, b_seeds, 1).mean(1)
    seeds_alone = a[a_seeds].mean(1) - b[b_seeds].mean(1)
    row_variance = max(float(drawn.var() - seeds_alone.var()), (LEAST_ERROR_IN_ROWS / rows) ** 2)
    over_seeds = estimate_over_seeds(a, b, paired)
    return Estimate(over_seeds.difference, over_seeds.seed_variance, row_variance, over_seeds.seed_freedom)


def is_constant(sample: Floats) -> bool:
    return bool(np.ptp(sample) < ROUNDING)


def paired_t_p(a: Floats, b: Floats) -> float | None:
    """SciPy's, but 1 for identical scores, and undefined for one seed or a difference that never varies."""
    if len(a) < 2:
        return None
    if is_constant(a - b):
        return 1.0 if abs(a[0] - b[0]) < ROUNDING else None
    return max(sys.float_info.min, float(stats.ttest_rel(a, b).pvalue))


def constant_difference_p(a_seeds: int, b_seeds: int, paired: bool) -> float:
    """The exact two-sided permutation test, where scores never vary and a t-test has no answer."""
    return max(sys.float_info.min, 2 / (2**a_seeds if paired else math.comb(a_seeds + b_seeds, a_seeds)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


def wilson_interval(accuracy: float, rows: int) -> tuple[float, float]:
    """SciPy's takes a whole count, which a mean over seeds is not."""
    z2 = float(stats.norm.isf(ALPHA / 2)) ** 2
    centre, margin = rows * accuracy + z2 / 2, math.sqrt(z2 * (rows * accuracy * (1 - accuracy) + z2 / 4))
    return max(0.0, (centre - margin) / (rows + z2)), min(1.0, (centre + margin) / (rows + z2))

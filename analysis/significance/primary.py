"""A study's primary test: the worst-group accuracy of the recommended method against ERM's."""

from jttm.analysis.results import Comparison, PrimaryTest
from jttm.analysis.significance.inference import ALPHA, Estimate, verdict

# What `detectable_gain` assumes before anything is trained.
ROW_VARIANCE = 0.22  # of the difference between two methods on one row, in a group that they get half right
SEED_DEVIATION = 0.04  # of one method's worst-group accuracy


def selection_factor(candidates: int) -> float:
    """Return the factor on the two-sided p-value that allows for choosing the best of `candidates` methods.

    The choice uses the same seeds as the test, so lucky seeds can win both. Only a gain can be confirmed, so this is
    Bonferroni's correction of the one-sided test, which holds however the method was chosen.
    """
    return max(1.0, candidates / 2)


def verdict_after_selection(comparison: Comparison, candidates: int, looks: int = 1) -> PrimaryTest:
    """Return the primary test, from the comparison of worst-group accuracies."""
    test = PrimaryTest(p_value=comparison["p_value"], p_adjusted=None, verdict="inconclusive", more=comparison["more"])
    if test["p_value"] is not None:
        test["p_adjusted"] = p_adjusted = min(1.0, test["p_value"] * selection_factor(candidates) * looks)
        test["verdict"] = verdict(comparison["difference"], p_adjusted)
    return test


def detectable_gain(rows: int, seeds: int, candidates: int) -> float:
    """Return about the smallest gain that is confirmed four times in five, if the worst group has `rows` test rows."""
    estimate = Estimate(0.0, 2 * SEED_DEVIATION**2 / seeds, ROW_VARIANCE / rows, seeds - 1)
    return estimate.detectable(ALPHA / selection_factor(candidates))

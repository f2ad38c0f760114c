"""Compare pairs of methods, and give each comparison a verdict: better, worse or inconclusive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jttm.analysis.results import Comparison, MeanScore, Significance
from jttm.analysis.significance.declared import Pairs, all_pairs, check_metrics, check_pairs
from jttm.analysis.significance.inference import (
    ALPHA,
    constant_difference_p,
    estimate_over_seeds,
    estimate_over_seeds_and_rows,
    holm,
    paired_t_p,
    verdict,
)
from jttm.analysis.significance.resampling import resample_rows
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError

WEIGHT_TOLERANCE = 0.01  # a table's weights may have been rounded
Resampled = dict[str, dict[str, Floats]]  # scores on resampled test rows, by method and metric: [draws, seeds]


def compare(
    results: Sequence[Results],
    pairs: Pairs | None = None,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    looks: int = 1,
) -> Significance:
    """Return what `jttm compare --json` prints, without its warnings.

    All of `results` must list their seeds in the same order. By default, every pair of methods is compared on
    worst-group and average accuracy. `seed` seeds the resampling. The adjusted p-values are multiplied by `looks`, the
    number of times that verdicts were drawn from these test rows.
    """
    _require_same_rows(results)
    results = _with_shared_families(_with_shared_weights(results))
    by_method = {result.method: result for result in results}
    shared_metrics = [metric for metric in results[0].metrics if all(metric in result.metrics for result in results)]
    if not shared_metrics:
        raise InputError("the sources have no metric in common")
    if pairs is None:
        pairs = all_pairs(list(by_method))
    metrics = metrics or [metric for metric in HEADLINE_METRICS if metric in shared_metrics] or shared_metrics
    check_pairs(pairs, list(by_method), "pairs")
    check_metrics(metrics, shared_metrics, "metrics")

    in_a_pair = [result for result in results if any(result.method in pair for pair in pairs)]
    resampled = _resample(in_a_pair, metrics, seed)
    comparison_count = len(pairs) * len(metrics) * looks
    comparisons = [
        _compare_pair(by_method[a], by_method[b], metric, resampled, comparison_count, seed)
        for metric in metrics
        for a, b in pairs
    ]
    _add_verdicts(comparisons, looks)
    return {
        "comparisons": comparisons,
        "scores": {
            method: {metric: _mean_and_deviation(result.metrics[metric]) for metric in shared_metrics}
            for method, result in by_method.items()
        },
        "t_tests": [
            {"a": a, "b": b, "p": {metric: _t_test(by_method[a], by_method[b], metric) for metric in shared_metrics}}
            for a, b in pairs
        ],
    }


def _require_same_rows(results: Sequence[Results]) -> None:
    scored = [(result.method, result.rows) for result in results if result.rows]
    if not scored:
        return
    # Start from rows that have a fingerprint, so that all fingerprints are compared.
    scored.sort(key=lambda entry: entry[1].fingerprint is None)
    first_method, first_rows = scored[0]
    for method, rows in scored[1:]:
        if not first_rows.same_as(rows):
            raise InputError(
                f"{first_method} and {method} were tested on different rows or groups, so they cannot be compared; "
                "evaluate both on the same test split"
            )


def _with_shared_weights(results: Sequence[Results]) -> Sequence[Results]:
    """Give the rows' weights to the results that came without them, so that all averages are of the same mix."""
    weighted = {each.method: each.rows.weights for each in results if each.rows and each.rows.weights is not None}
    if not weighted:
        return results
    (first_method, first), *others = weighted.items()
    for method, weights in others:
        if not np.allclose(weights / weights.mean(), first / first.mean(), rtol=WEIGHT_TOLERANCE):
            raise InputError(
                f"{first_method} and {method} weight the test rows differently; give both the same weights"
            )
    return [each.scored_on(replace(each.rows, weights=first)) if each.rows else each for each in results]


def _with_shared_families(results: Sequence[Results]) -> Sequence[Results]:
    """Give all results the first families that any of them knows."""
    families = next((each.rows.families for each in results if each.rows and each.rows.families is not None), None)
    return [replace(each, rows=replace(each.rows, families=families)) if each.rows else each for each in results]


def _resample(results: Sequence[Results], metrics: Sequence[str], seed: int) -> Resampled:
    """Score every run on the same resampled test rows. A method without per-row predictions is left out."""
    correct = {result.method: result.correct for result in results if result.correct is not None}
    rows = next((result.rows for result in results if result.rows), None)
    if rows is None:
        return {}
    groups = {group_metric(name): index for index, name in enumerate(rows.groups) if group_metric(name) in metrics}
    generator = np.random.default_rng([seed, 0])
    runs = np.concatenate(list(correct.values()))
    draws = resample_rows(
        runs,
        rows.group_mask,
        list(groups.values()),
        generator,
        counted=rows.counted,
        weights=rows.weights,
        families=rows.families,
    )
    seed_counts = list(map(len, correct.values()))
    by_method = np.split(draws, np.cumsum(seed_counts)[:-1], axis=2)
    names = [*HEADLINE_METRICS, *groups]
    return {method: dict(zip(names, scores, strict=True)) for method, scores in zip(correct, by_method, strict=True)}


def _compare_pair(
    a: Results, b: Results, metric: str, resampled: Resampled, comparison_count: int, seed: int
) -> Comparison:
    """Return one comparison. Its verdict is "inconclusive" until `_add_verdicts` has seen all comparisons."""
    paired = a.seeds == b.seeds
    has_rows = a.method in resampled and b.method in resampled
    if has_rows:
        estimate = estimate_over_seeds_and_rows(
            a.metrics[metric],
            b.metrics[metric],
            resampled[a.method][metric],
            resampled[b.method][metric],
            paired,
            rows=min(a.independent_rows(metric), b.independent_rows(metric)),
            generator=np.random.default_rng([seed, 1]),
        )
    else:
        estimate = estimate_over_seeds(a.metrics[metric], b.metrics[metric], paired)
    comparison: Comparison = {
        "a": a.method,
        "b": b.method,
        "metric": metric,
        "difference": estimate.difference,
        "interval": None,
        "p_value": None,
        "detectable": None,
        "more": "seeds",
        "p_adjusted": None,
        "paired_t_p": _t_test(a, b, metric),
        "verdict": "inconclusive",
        "seeds": [len(a.seeds), len(b.seeds)],
        "paired": paired,
        "resampled_rows": has_rows,
        "same_runs": a.has_same_runs_as(b),
    }
    if min(comparison["seeds"]) < 2:  # the variance over seeds is unknown
        comparison["interval"] = estimate.interval() if estimate.row_variance else None
    elif not estimate.standard_error:
        comparison["interval"] = [estimate.difference] * 2
        comparison["p_value"] = (
            constant_difference_p(len(a.seeds), len(b.seeds), paired) if estimate.difference else 1.0
        )
    else:
        comparison["interval"] = estimate.interval()
        comparison["p_value"] = estimate.p_value()
        comparison["detectable"] = estimate.detectable(ALPHA / comparison_count)  # This is Holm's strictest step.
        comparison["more"] = estimate.remedy()
    return comparison


def _add_verdicts(comparisons: Sequence[Comparison], looks: int) -> None:
    """Fill in the Holm-adjusted p-values, and the verdict of each comparison that is significant."""
    p_values = [1.0 if comparison["p_value"] is None else comparison["p_value"] for comparison in comparisons]
    for comparison, p_adjusted in zip(comparisons, holm([looks * p for p in p_values]), strict=True):
        if comparison["p_value"] is not None:
            comparison["p_adjusted"] = p_adjusted
        if p_adjusted < ALPHA:
            comparison["verdict"] = verdict(comparison["difference"], p_adjusted)
            comparison["more"] = None


def _t_test(a: Results, b: Results, metric: str) -> float | None:
    return paired_t_p(a.metrics[metric], b.metrics[metric]) if a.seeds == b.seeds else None


def _mean_and_deviation(scores: Floats) -> MeanScore:
    deviation = float(scores.std(ddof=1)) if len(scores) > 1 else None
    return {"mean": float(scores.mean()), "deviation": deviation, "seeds": len(scores)}

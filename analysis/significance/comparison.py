"""Compare methods' results, and give each declared comparison a verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jttm.analysis.significance.declared import Pairs, all_pairs, check_metrics, check_pairs
from jttm.analysis.significance.inference import (
    ALPHA,
    Estimate,
    constant_difference_p,
    estimate_over_seeds,
    estimate_over_seeds_and_rows,
    holm,
    paired_t_p,
)
from jttm.analysis.significance.resampling import resample_rows
from jttm.analysis.significance.results import HEADLINE_METRICS, Results, group_metric
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import InputError

Drawn = dict[str, dict[str, Floats]]  # by method, then metric: [draws, seeds]


def compare(
    results: Sequence[Results], pairs: Pairs | None = None, metrics: Sequence[str] | None = None, seed: int = 0
) -> dict[str, Any]:
    """The `compare` JSON of docs/reference.md. Each method's seeds must be in one order common to all."""
    by_name = {own.method: own for own in results}
    shared = [metric for metric in results[0].metrics if all(metric in own.metrics for own in results)]
    if not shared:
        raise InputError("the sources have no metric in common")
    pairs = all_pairs(list(by_name)) if pairs is None else pairs
    metrics = metrics or [metric for metric in HEADLINE_METRICS if metric in shared] or shared
    check_pairs(pairs, list(by_name), "pairs")
    check_metrics(metrics, shared, "metrics")
    _require_same_rows(results)

    drawn = _draw_rows([own for own in results if any(own.method in pair for pair in pairs)], metrics, seed)
    family = len(pairs) * len(metrics)
    comparisons = [
        _compare(by_name[a], by_name[b], metric, drawn, family, seed) for metric in metrics for a, b in pairs
    ]
    adjusted = holm([1.0 if own["p_value"] is None else own["p_value"] for own in comparisons])
    for own, p_adjusted in zip(comparisons, adjusted, strict=True):
        if own["p_value"] is not None:
            own["p_adjusted"] = p_adjusted
            if p_adjusted < ALPHA:
                own |= {"verdict": "better" if own["difference"] > 0 else "worse", "more": None}
    return {
        "comparisons": comparisons,
        "scores": {name: {metric: _spread(own.metrics[metric]) for metric in shared} for name, own in by_name.items()},
        "t_tests": [
            {"a": a, "b": b, "p": {metric: _t_test(by_name[a], by_name[b], metric) for metric in shared}}
            for a, b in pairs
        ],
    }


def _require_same_rows(results: Sequence[Results]) -> None:
    scored = [(own.method, own.rows) for own in results if own.rows]
    # One with a fingerprint leads, so that any two with one are held to each other.
    scored.sort(key=lambda entry: entry[1].fingerprint is None)
    for method, rows in scored[1:]:
        if not scored[0][1].same_as(rows):
            raise InputError(
                f"{scored[0][0]} and {method} were tested on different rows or groups, so they cannot be paired"
            )


def _draw_rows(results: Sequence[Results], metrics: Sequence[str], seed: int) -> Drawn:
    correct = {own.method: own.correct for own in results if own.correct is not None}
    rows = next((own.rows for own in results if own.rows), None)
    if rows is None:
        return {}
    groups = {group_metric(name): index for index, name in enumerate(rows.groups) if group_metric(name) in metrics}
    generator = np.random.default_rng([seed, 0])
    runs = np.concatenate(list(correct.values()))
    drawn = resample_rows(runs, rows.group_mask, list(groups.values()), generator, min_group_size=rows.min_group_size)
    by_method = np.split(drawn, np.cumsum([len(own) for own in correct.values()])[:-1], axis=2)
    names = [*HEADLINE_METRICS, *groups]
    return {method: dict(zip(names, own, strict=True)) for method, own in zip(correct, by_method, strict=True)}


def _compare(a: Results, b: Results, metric: str, drawn: Drawn, family: int, seed: int) -> dict[str, Any]:
    paired, has_rows = a.seeds == b.seeds, a.method in drawn and b.method in drawn
    scores = a.metrics[metric], b.metrics[metric]
    if has_rows:
        rows = min(a.rows_behind(metric), b.rows_behind(metric))
        draws = drawn[a.method][metric], drawn[b.method][metric]
        estimate = estimate_over_seeds_and_rows(*scores, *draws, paired, rows, np.random.default_rng([seed, 1]))
    else:
        estimate = estimate_over_seeds(*scores, paired)
    return {
        "a": a.method,
        "b": b.method,
        "metric": metric,
        "difference": estimate.difference,
        **_evidence(estimate, len(a.seeds), len(b.seeds), paired, family),
        "p_adjusted": None,
        "paired_t_p": _t_test(a, b, metric),
        "verdict": "inconclusive",
        "seeds": [len(a.seeds), len(b.seeds)],
        "paired": paired,
        "resampled_rows": has_rows,
    }


def _evidence(estimate: Estimate, a_seeds: int, b_seeds: int, paired: bool, family: int) -> Mapping[str, Any]:
    unknown = {"interval": None, "p_value": None, "detectable": None, "more": "seeds"}
    if min(a_seeds, b_seeds) < 2:  # nothing is known of how much a seed matters
        return unknown | {"interval": estimate.interval() if estimate.row_variance else None}
    if not estimate.error:
        p_value = constant_difference_p(a_seeds, b_seeds, paired) if estimate.difference else 1.0
        return unknown | {"interval": [estimate.difference] * 2, "p_value": p_value}
    return {
        "interval": estimate.interval(),
        "p_value": estimate.p_value(),
        "detectable": estimate.detectable(ALPHA / family),
        "more": estimate.remedy(),
    }


def _t_test(a: Results, b: Results, metric: str) -> float | None:
    return paired_t_p(a.metrics[metric], b.metrics[metric]) if a.seeds == b.seeds else None


def _spread(scores: Floats) -> dict[str, Any]:
    deviation = float(scores.std(ddof=1)) if len(scores) > 1 else None
    return {"mean": float(scores.mean()), "deviation": deviation, "seeds": len(scores)}

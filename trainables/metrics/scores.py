"""Compute group accuracies, and rank epochs and trials by them."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from statistics import fmean

import numpy as np

from jttm.trainables.data.split import Ints, Split
from jttm.trainables.store.records import Count, Evaluation, Scores


def score(split: Split, predicted: Ints) -> Scores:
    """Return the worst-group accuracy, average accuracy and counts per group of the classes `predicted` on `split`.

    The average is over rows, with the split's weights. Empty groups are left out. Groups with fewer than
    `split.groups.min_size` rows are listed under "too_small". Neither they nor those under "no_value" count for
    worst-group accuracy.
    """
    is_correct = predicted == split.labels
    correct = split.groups.count_rows(is_correct)
    totals = split.groups.count_rows()
    groups = {name: Count(correct=correct[name], total=total) for name, total in totals.items() if total}
    worst = min(accuracy(groups[name]) for name in compress(split.groups.names, split.groups.counted))
    scores = Scores(worst_group=worst, average=float(np.average(is_correct, weights=split.weights)), groups=groups)
    too_small = [name for name, count in groups.items() if count["total"] < split.groups.min_size]
    if too_small:
        scores["too_small"] = too_small
    if split.groups.no_value:
        scores["no_value"] = list(split.groups.no_value)
    return scores


def counted_groups(scores: Scores) -> list[str]:
    """Return the names of the groups that count for worst-group accuracy."""
    return [name for name in scores["groups"] if not why_uncounted(name, scores)]


def why_uncounted(group: str, scores: Scores) -> str | None:
    """Return the note beside a group that does not count for worst-group accuracy, or None if it counts."""
    if group in scores.get("no_value", ()):
        return "no value, so not counted"
    return "too small to count" if group in scores.get("too_small", ()) else None


def worst_quarter(scores: Scores) -> float:
    """Return the mean accuracy of the worst quarter of the groups that count, rounded up to a whole group."""
    accuracies = sorted(accuracy(scores["groups"][name]) for name in counted_groups(scores))
    return fmean(accuracies[: math.ceil(len(accuracies) / 4)])


def mean_over_groups(scores: Scores) -> float:
    """Return the mean accuracy of the groups that count. Always naming one class does not raise it."""
    return fmean(accuracy(scores["groups"][name]) for name in counted_groups(scores))


def accuracy(count: Count) -> float:
    return count["correct"] / count["total"]


def mean_scores(seeds: Sequence[Scores]) -> Scores:
    """Combine the scores of several seeds: average the two accuracies, and add up each group's counts."""
    mean = Scores(
        worst_group=fmean(scores["worst_group"] for scores in seeds),
        average=fmean(scores["average"] for scores in seeds),
        groups={
            name: Count(
                correct=sum(scores["groups"][name]["correct"] for scores in seeds),
                total=sum(scores["groups"][name]["total"] for scores in seeds),
            )
            for name in seeds[0]["groups"]
        },
    )
    if "too_small" in seeds[0]:
        mean["too_small"] = seeds[0]["too_small"]
    if "no_value" in seeds[0]:
        mean["no_value"] = seeds[0]["no_value"]
    if "objective" in seeds[0]:
        mean["objective"] = fmean(scores["objective"] for scores in seeds)
    return mean


def mean_values(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Return each metric's mean over the seeds for which it is defined."""
    defined = {name: [value for values in seeds if (value := values.get(name)) is not None] for name in seeds[0]}
    return {name: fmean(values) if values else None for name, values in defined.items()}


def objective(scores: Scores) -> float:
    """Return what the search maximises. It lies between 0 and 1."""
    return scores.get("objective", scores["worst_group"])


def rank_key(scores: Scores) -> tuple[float, float]:
    """Return the sort key of epochs and trials: the objective, then the average, as small groups often tie."""
    return objective(scores), scores["average"]


def best_epoch(evaluations: Sequence[Evaluation]) -> Evaluation:
    """Return the evaluation with the best validation scores. The earliest epoch wins a tie."""
    return max(evaluations, key=lambda evaluation: rank_key(evaluation["validation"]))


def has_stalled(evaluations: Sequence[Evaluation], patience: int) -> bool:
    """Return whether neither the objective nor the average has reached a new high in the last `patience` epochs."""
    best_average = max(evaluations, key=lambda evaluation: evaluation["validation"]["average"])
    last_progress = max(best_epoch(evaluations)["epoch"], best_average["epoch"])
    return 0 < patience <= evaluations[-1]["epoch"] - last_progress

"""Group accuracies, and the one rule by which epochs and trials are ranked."""

from collections.abc import Sequence
from statistics import fmean

from jttm.trainables.data.split import Ints, Split
from jttm.trainables.store.records import Count, Evaluation, Scores


def score(split: Split, predicted: Ints) -> Scores:
    right = predicted == split.labels
    correct = split.count_by_group(right)
    groups = {
        name: Count(correct=correct[name], total=total) for name, total in split.count_by_group().items() if total
    }
    worst = min(accuracy(count) for count in groups.values() if count["total"] >= split.min_group_size)
    scores = Scores(worst_group=worst, average=float(right.mean()), groups=groups)
    if too_small := [name for name, count in groups.items() if count["total"] < split.min_group_size]:
        scores["too_small"] = too_small
    return scores


def counted_groups(scores: Scores) -> list[str]:
    return [name for name in scores["groups"] if name not in scores.get("too_small", ())]


def accuracy(count: Count) -> float:
    return count["correct"] / count["total"]


def mean_scores(seeds: Sequence[Scores]) -> Scores:
    """Over several seeds the two accuracies are means and the counts are sums."""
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
    return mean


def rank_key(scores: Scores) -> tuple[float, float]:
    """Worst group first. Small groups tie often, so the average decides next."""
    return scores["worst_group"], scores["average"]


def shortfall(scores: Scores, floor: float | None) -> float:
    """How far the average lies below `floor`. Rounded, so that a drop of exactly the limit is allowed."""
    return 0.0 if floor is None else round(floor - scores["average"], 12)


def best_epoch(evaluations: Sequence[Evaluation]) -> Evaluation:
    """The best epoch on validation; of equal ones, the earliest."""
    return max(evaluations, key=lambda evaluation: rank_key(evaluation["validation"]))

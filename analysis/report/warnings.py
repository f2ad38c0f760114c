"""Warnings about results that could mislead a reader of the report."""

from collections.abc import Iterator

from jttm.analysis.filtering import filter_warnings
from jttm.analysis.selection import NEAR_GUESSING, Selection
from jttm.trainables.metrics.limits import Limit, depends_on_erm, qualifies
from jttm.trainables.metrics.scores import mean_scores
from jttm.trainables.store.records import Manifest, trial_name


def guessing_level(manifest: Manifest) -> float:
    """Return the accuracy of a uniform random guess, which is the same in every group."""
    return 1 / len(manifest.labels)


def study_warnings(manifest: Manifest, selection: Selection) -> Iterator[str]:
    """Yield every warning about a study's results."""
    if selection.looks > 1:
        changes = "; ".join(manifest.late_changes) or "a method has another best trial"
        yield (
            f"the study was changed after its test scores were seen ({changes}), so its adjusted p-values are "
            f"multiplied by {selection.looks}, the number of looks at the test split"
        )
    if "test" not in manifest.splits and any(selection.confirmations.values()):
        yield (
            "there is no test split, so the fresh seeds are scored on the validation rows that selected the best "
            "trials and epochs; the scores are optimistic, most of all for the method with the most trials; "
            "set data.test for unbiased scores"
        )
    for trials in [selection.race_runs, *selection.confirmations.values()]:
        for trial in trials:
            if trial["failure"]:
                yield f"{trial_name(trial)} failed: {trial['failure']['message']}"
    yield from _limit_warnings(manifest, selection)
    yield from _guessing_warnings(guessing_level(manifest), selection)
    yield from filter_warnings(selection)


def _limit_warnings(manifest: Manifest, selection: Selection) -> Iterator[str]:
    """Warn if the limits rule out all of a method's trials, or cannot be applied."""
    for method in dict.fromkeys(trial["method"] for trial in selection.trials if trial["state"] == "complete"):
        if selection.limits and method not in selection.best_trials:
            bounds = " and ".join(map(_describe_limit, selection.limits))
            keys = " or ".join(f"search.{limit.name}" for limit in selection.limits)
            yield f"{method} has no best trial, because no trial has {bounds}; loosen {keys}"
    if "erm" in selection.best_trials:
        broken = [limit for limit in selection.limits if not qualifies(selection.best_trials["erm"], [limit])]
        if broken:
            yield f"erm does not have {' or '.join(map(_describe_limit, broken))}, as search.constraints asks"
    elif depends_on_erm(manifest.spec.search) and selection.best_trials:
        yield "search.max_average_drop and other limits measured from erm are not applied, as erm has no complete trial"


def _describe_limit(limit: Limit) -> str:
    metric = "an average accuracy" if limit.metric == "average" else limit.metric
    return f"{metric} of at {'most' if limit.is_upper else 'least'} {limit.bound:.1%}"


def _guessing_warnings(level: float, selection: Selection) -> Iterator[str]:
    """Warn about methods whose average, or else whose worst group, is hardly better than random guessing."""
    low_worst_group = []
    for method, best in selection.best_trials.items():
        trials = selection.confirmed(method) or [best]
        mean = mean_scores([scores for trial in trials if (scores := trial["test"] or trial["validation"])])
        if mean["average"] <= level + NEAR_GUESSING:
            yield (
                f"{method}'s average accuracy, {mean['average']:.1%}, is near random guessing ({level:.1%}), so the "
                f"model has learnt little"
            )
        elif mean["worst_group"] <= level + NEAR_GUESSING:
            low_worst_group.append(f"{method} ({mean['worst_group']:.1%})")
    if low_worst_group:
        yield f"worst-group accuracy is near or below random guessing ({level:.1%}) for {', '.join(low_worst_group)}"

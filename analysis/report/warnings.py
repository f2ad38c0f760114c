"""What a reader must know before trusting a study's numbers."""

from collections.abc import Iterator

from jttm.analysis.filtering import filter_warnings
from jttm.analysis.selection import Selection
from jttm.trainables.metrics.scores import mean_scores
from jttm.trainables.store.records import Manifest, trial_name

NEAR_GUESSING = 0.05


def guessing_level(manifest: Manifest) -> float:
    """What a uniform random guess scores, on every group alike."""
    return 1 / len(manifest["recipe"]["labels"])


def study_warnings(manifest: Manifest, selection: Selection) -> Iterator[str]:
    if manifest["late_changes"]:
        yield (
            f"the study was changed after its test scores were seen ({'; '.join(manifest['late_changes'])}); "
            "the verdicts do not allow for that second look"
        )
    elif selection.has_former_best_trials:
        yield "a winner changed after test scores were seen; the verdicts do not allow for that second look"
    if "test" not in manifest["splits"] and any(selection.confirmations.values()):
        yield (
            "without a test split, fresh seeds remove the luck of the search's seed but not that of the validation "
            "rows, which chose each winner and epoch: the scores read high, most for the method with most trials"
        )
    for trials in selection.confirmations.values():
        yield from (
            f"{trial_name(trial)} failed: {trial['failure']['message']}" for trial in trials if trial["failure"]
        )
    if selection.floor is not None:
        complete = dict.fromkeys(trial["method"] for trial in selection.trials if trial["state"] == "complete")
        for method in [method for method in complete if method not in selection.best_trials]:
            yield f"{method} has no winner: no trial's average reaches {selection.floor:.1%} (search.max_average_drop)"
    elif manifest["settings"]["search"]["max_average_drop"] is not None and selection.best_trials:
        yield "search.max_average_drop is not applied, because ERM has no result to measure from"
    yield from _near_guessing(guessing_level(manifest), selection)
    yield from filter_warnings(selection)


def _near_guessing(level: float, selection: Selection) -> Iterator[str]:
    low_worst_group = []
    for method, winner in selection.best_trials.items():
        runs = selection.confirmed(method) or [winner]
        scores = mean_scores([own for trial in runs if (own := trial["test"] or trial["validation"])])
        if scores["average"] <= level + NEAR_GUESSING:
            yield (
                f"{method}'s average, {scores['average']:.1%}, is near guessing ({level:.1%}): the model has learnt "
                "little" + ("" if method == "erm" else "; search.max_average_drop keeps a search from winning so")
            )
        elif scores["worst_group"] <= level + NEAR_GUESSING:
            low_worst_group.append(f"{method} ({scores['worst_group']:.1%})")
    if low_worst_group:
        yield f"the worst group is near or below guessing ({level:.1%}) for {', '.join(low_worst_group)}"

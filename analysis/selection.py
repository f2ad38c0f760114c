"""Which trial wins a method's search."""

from collections.abc import Iterable

from jttm.trainables.records import Trial
from jttm.trainables.scores import merit


def best_trial(trials: Iterable[Trial], method: str) -> Trial | None:
    """By the rule that chooses epochs; of equal trials, the earliest."""
    ranked = [
        (merit(trial["validation"]), -trial["number"], trial)
        for trial in trials
        if trial["method"] == method and trial["validation"] is not None
    ]
    return max(ranked, key=lambda entry: entry[:2])[2] if ranked else None

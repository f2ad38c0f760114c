"""Numbers and verdicts in words."""

from collections.abc import Iterable, Mapping
from typing import Any

MISSING = "-"
METRIC_TITLES = {"worst_group": "worst group", "average": "average"}
REMEDIES = {"seeds": "More seeds", "rows": "More test rows", "both": "More seeds and more test rows"}


def printable(text: str) -> str:
    """Users' text must not steer a terminal, or break a line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{100 * fraction:.1f}"


def points(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{100 * fraction:+z.1f}"


def p_text(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def metric_title(metric: str) -> str:
    return METRIC_TITLES.get(metric, metric)


def group_title(group: str, scores: Iterable[Mapping[str, Any]]) -> str:
    """A group below the worst group's score needs its reason beside it."""
    return f"{group} (too small to count)" if any(group in own.get("too_small", ()) for own in scores) else group


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def params_text(params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in params.items()
    )


def group_labels_text(uses: Mapping[str, str]) -> str:
    return ", ".join(f"{split}: {'fitted on' if use == 'fit' else 'to select'}" for split, use in uses.items())


def cross_fitting_note(methods: Mapping[str, Any]) -> str | None:
    names = [name for name, own in methods.items() if own["validation_folds"] and own["validation"]]
    note = "each validation row is scored by a last layer that was fitted on other rows."
    return f"Validation scores are cross-fitted for {' and '.join(names)}: {note}" if names else None


def verdict_sentence(comparison: Mapping[str, Any]) -> str:
    a, b, interval, detectable = (comparison[key] for key in ("a", "b", "interval", "detectable"))
    subject = {"worst_group": "Worst group", "average": "Average"}.get(comparison["metric"], comparison["metric"])
    size = f"{points(comparison['difference'])} points"
    if interval:
        size += f", 95% interval {points(interval[0])} to {points(interval[1])}"
    if comparison["verdict"] != "inconclusive":
        return f"{subject}: {a} is {comparison['verdict']} than {b} ({size})."
    if min(comparison["seeds"]) < 2:
        reach = "One seed cannot tell a method from its luck."
    elif detectable is None:
        reach = "The difference is the same on every seed, and the seeds are too few to rule out chance."
        reach = reach if comparison["difference"] else "The scores are identical."
    elif detectable >= 1:
        reach = "This study could have missed a difference of any size."
    else:
        reach = f"This study would usually find a difference of {percent(detectable)} points or more."
    if detectable is not None and not interval[0] <= 0 <= interval[1]:
        reach = f"It would pass alone, but not as one of several comparisons. {reach}"
    return f"{subject}: {a} against {b} is inconclusive ({size}). {reach} {REMEDIES[comparison['more']]} would help."


def comparison_notes(comparisons: list[dict[str, Any]]) -> list[str]:
    """Where a comparison had less to go on than a study gives."""
    notes = [
        f"{own['a']} and {own['b']} have different seeds, so they are compared as independent samples, without a "
        "paired t-test"
        for own in comparisons
        if not own["paired"]
    ]
    if not all(own["resampled_rows"] for own in comparisons):
        notes.append(
            "without each row's prediction only the seeds count: a verdict holds for these very test rows, and on a "
            "small group may not hold for others"
        )
    return list(dict.fromkeys(notes))


def no_verdict(untested: str | None) -> str:
    if untested is None:
        return "No verdict: there is no pair of confirmed methods to compare."
    return f"No verdict: {untested}. The validation rows chose each winner and epoch, so their scores read high."

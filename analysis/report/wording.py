"""Format the numbers and sentences that the terminal, report.html and MLflow share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from jttm.analysis.results import Comparison, MethodResult, Report, Significance, StudyModel, Verdict
from jttm.trainables.metrics.scores import why_uncounted
from jttm.trainables.parameters import Params
from jttm.trainables.store.records import MethodTraits, Scores

MISSING = "-"
Z_95 = 1.96
REMEDIES = {"seeds": "More seeds", "rows": "More test rows", "both": "More seeds and more test rows"}
NO_DESCRIPTION = "A custom method. Its class has no docstring to show here."


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot control a terminal or break a line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def count_text(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 trial" or "1,200 trials". The noun's plural must end in a plain "s"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{100 * fraction:.1f}"


def points(fraction: float | None) -> str:
    """Format a difference as signed percentage points."""
    return MISSING if fraction is None else f"{100 * fraction:+z.1f}"


def interval_text(interval: Sequence[float] | None, number_text: Callable[[float], str] = points) -> str:
    return f"[{number_text(interval[0])}, {number_text(interval[1])}]" if interval else MISSING


def p_text(p: float | None) -> str:
    if p is None:
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def gpu_hours_text(hours: float) -> str:
    return f"{hours:,.1f} GPU-hours" if hours >= 1 else f"{hours:.2g} GPU-hours"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def metric_title(metric: str) -> str:
    return "worst group" if metric == "worst_group" else metric


def objective_title(report: Report) -> str:
    """Name what the search maximises."""
    metric, direction = report["objective"]["metric"], report["objective"]["direction"]
    if direction == "minimize":
        return f"1 minus {metric}"
    titles = {"worst_group": "worst-group accuracy", "worst_quarter": "accuracy in the worst quarter of the groups"}
    return titles.get(metric, metric)


def model_sentence(model: StudyModel) -> str:
    """Name the study's model, and say how it is trained and why it was chosen."""
    training = "frozen (only its head is trained)" if model["freeze"] else "fine-tuned"
    return f"Model: {model['name']}, {training}." + (f" Why this one: {model['choice']}." if model["choice"] else "")


def group_title(group: str, all_scores: Iterable[Scores]) -> str:
    """Return the group's name, with a note if it does not count for worst-group accuracy."""
    return next((f"{group} ({note})" for scores in all_scores if (note := why_uncounted(group, scores))), group)


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def params_text(params: Params) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in params.items()
    )


def method_description(traits: MethodTraits | MethodResult) -> str:
    """Return the line that explains a method. It can be a user's text, so the caller must escape it."""
    return traits["description"] or NO_DESCRIPTION


def group_labels_text(uses: Mapping[str, str]) -> str:
    """Say how a method uses the group labels of each split."""
    return ", ".join(f"{split}: {'fitted on' if use == 'fit' else 'to select'}" for split, use in uses.items())


def cross_fitting_note(methods: Mapping[str, MethodResult]) -> str | None:
    """Return a note on the methods that fit their last layer on validation rows, or None if there are none."""
    names = [name for name, method in methods.items() if method["validation_folds"] and method["validation"]]
    if not names:
        return None
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return (
        f"Validation scores are cross-fitted for {listed}: each validation row is scored by a last layer "
        "that was fitted on other validation rows."
    )


def is_too_small_to_detect(comparison: Comparison, compared: Significance) -> bool:
    """Return whether the smallest detectable gain is impossible, because it would take method b's score past 100%."""
    if comparison["detectable"] is None or comparison["verdict"] != "inconclusive":
        return False
    return comparison["detectable"] >= 1 - compared["scores"][comparison["b"]][comparison["metric"]]["mean"]


def verdict_sentences(compared: Significance) -> list[str]:
    """Return the verdicts in the JSON of `jttm report` or `jttm compare`, in words."""
    return [*verdicts_by_sentence(compared), *same_runs_sentences(compared)]


def verdicts_by_sentence(compared: Significance) -> dict[str, Verdict]:
    return {_verdict_sentence(each, compared): each["verdict"] for each in distinct_comparisons(compared)}


def distinct_comparisons(compared: Significance) -> list[Comparison]:
    """Return the comparisons, without those of a model with itself."""
    return [each for each in compared["comparisons"] if not each["same_runs"]]


def same_runs_pairs(compared: Significance) -> list[tuple[str, str]]:
    return list(dict.fromkeys((each["a"], each["b"]) for each in compared["comparisons"] if each["same_runs"]))


def same_runs_sentences(compared: Significance) -> list[str]:
    return [f"{a} trained the same models as {b}, so they are not compared." for a, b in same_runs_pairs(compared)]


def _verdict_sentence(comparison: Comparison, compared: Significance) -> str:
    a = comparison["a"]
    b = comparison["b"]
    metric = {"worst_group": "Worst group", "average": "Average"}.get(comparison["metric"], comparison["metric"])
    difference = f"{points(comparison['difference'])} points"
    if interval := comparison["interval"]:
        difference += f", 95% interval {points(interval[0])} to {points(interval[1])}"
    if comparison["verdict"] != "inconclusive":
        return f"{metric}: {a} is {comparison['verdict']} than {b} ({difference})."

    sentences = [f"{metric}: {a} against {b} is inconclusive ({difference})."]
    if comparison["detectable"] is not None and interval and not interval[0] <= 0 <= interval[1]:
        sentences.append("The difference is significant alone, but not after adjusting for multiple comparisons.")
    sentences.append(_power_sentence(comparison, compared))
    if comparison["more"]:
        sentences.append(f"{REMEDIES[comparison['more']]} would help.")
    return " ".join(sentences)


def _power_sentence(comparison: Comparison, compared: Significance) -> str:
    """Say what an inconclusive comparison could have detected."""
    if min(comparison["seeds"]) < 2:
        return "With one seed, a real difference cannot be told from chance."
    if comparison["detectable"] is None and not comparison["difference"]:
        return "The scores are identical."
    if comparison["detectable"] is None:
        return "The difference is the same on every seed, but there are too few seeds to rule out chance."
    if is_too_small_to_detect(comparison, compared):
        return f"This study is too small to detect any gain over {comparison['b']}."
    return f"This study would usually detect a difference of {percent(comparison['detectable'])} points or more."


def comparison_notes(comparisons: list[Comparison]) -> list[str]:
    """Return warnings for comparisons that lack paired seeds or per-row predictions."""
    notes = [
        f"{comparison['a']} and {comparison['b']} have different seeds, so they are compared as independent samples, "
        "without a paired t-test"
        for comparison in comparisons
        if not comparison["paired"]
    ]
    if not all(comparison["resampled_rows"] for comparison in comparisons):
        notes.append(
            "without per-row predictions, the intervals cover only the variation between seeds; a verdict holds for "
            "these very test rows, and for a small group it may not hold on new data"
        )
    return list(dict.fromkeys(notes))


def no_verdict(untested: str | None) -> str:
    """Say why a report has no comparisons. `untested` is the reason that it has no test results, if so."""
    if untested is None:
        return "No verdict: there is no pair of methods with test results to compare."
    return (
        f"No verdict: {untested}. Validation scores are optimistic, because the best trials and epochs were selected "
        "on the same rows."
    )

"""Build the tables of results from the JSON of `jttm report` or `jttm compare`."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from jttm.analysis.filtering import Distances
from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import (
    MISSING,
    distinct_comparisons,
    group_labels_text,
    group_title,
    interval_text,
    is_too_small_to_detect,
    metric_title,
    p_text,
    params_text,
    percent,
    points,
    same_runs_pairs,
)
from jttm.analysis.results import MeanScore, Report, Significance, TrialResult
from jttm.analysis.significance.inference import ALPHA, wilson_interval
from jttm.analysis.significance.results import HEADLINE_METRICS
from jttm.trainables.metrics.scores import accuracy, counted_groups, mean_scores
from jttm.trainables.store.records import Scores, Trial


def comparisons_table(compared: Significance) -> Table:
    """Tabulate each comparison's difference, interval, p-values and verdict."""
    rows = [
        [
            metric_title(comparison["metric"]),
            f"{comparison['a']} vs {comparison['b']}",
            points(comparison["difference"]),
            interval_text(comparison["interval"]),
            p_text(comparison["p_value"]),
            p_text(comparison["p_adjusted"]),
            "study too small" if is_too_small_to_detect(comparison, compared) else percent(comparison["detectable"]),
            comparison["verdict"],
        ]
        for comparison in distinct_comparisons(compared)
    ]
    header = ["metric", "methods", "difference", "95% interval", "p", "Holm p", "detectable", "verdict"]
    return Table("Differences in test accuracy (percentage points)", header, rows, text_columns=(0, 1, 7))


def scores_table(compared: Significance, guessing: float | None = None) -> Table:
    """Tabulate test accuracies and paired t-tests, in the layout of the JTT-m paper."""
    by_method = compared["scores"]
    t_tests = [test for test in compared["t_tests"] if (test["a"], test["b"]) not in same_runs_pairs(compared)]

    def score_cell(score: MeanScore) -> str:
        return percent(score["mean"]) + ("" if score["deviation"] is None else f" ± {percent(score['deviation'])}")

    def p_cell(p: float | None) -> str:
        return p_text(p) + ("*" if p is not None and p < ALPHA else "")

    rows = []
    for metric in next(iter(by_method.values()), ()):
        score_cells = [score_cell(scores[metric]) for scores in by_method.values()]
        p_cells = [p_cell(test["p"][metric]) for test in t_tests]
        rows.append([metric_title(metric), *score_cells, *p_cells])
    title = (
        f"Test accuracy (%), mean ± standard deviation over seeds{_guessing_note(guessing)}. The vs columns are "
        f"p-values of paired t-tests over seeds (* is p < {ALPHA}), unadjusted and valid only for these test rows"
    )
    return Table(title, ["", *by_method, *(f"{test['a']} vs {test['b']}" for test in t_tests)], rows)


def most_reliable_scores(report: Report) -> tuple[str, dict[str, int], dict[str, Scores]]:
    """Return the title, the group sizes and each method's mean of the most reliable scores that the study has.

    Those are the test scores, or else validation scores on fresh seeds, or else the best trials' validation scores.
    """
    methods = report["methods"]
    if report["untested"] is None:
        tested = {name: method["test"] for name, method in methods.items() if method["test"]}
        first_run = next(iter(tested.values()))[0]
        sizes = {name: count["total"] for name, count in first_run["groups"].items()}
        return "Test accuracy on fresh seeds", sizes, {name: mean_scores(runs) for name, runs in tested.items()}
    selected = {name: method for name, method in methods.items() if method["validation"]}
    if selected and all(method["fresh_validation"] for method in selected.values()):
        scores = {name: mean_scores(method["fresh_validation"]) for name, method in selected.items()}
        return "Validation accuracy on fresh seeds", report["groups"], scores
    scores = {name: method["validation"] for name, method in methods.items() if method["validation"]}
    return "Validation accuracy of each method's best trial", report["groups"], scores


def groups_table(report: Report, intervals: bool = True, max_groups: int | None = None) -> Table:
    """Tabulate each method's and baseline's accuracy in each group, or in the `max_groups` worst ones."""
    title, sizes, by_method = most_reliable_scores(report)
    columns = [*by_method.values(), *report["baselines"].values()]
    note = ""
    if by_method and max_groups and len(sizes) > max_groups:
        recommendation = report["recommendation"]
        method = recommendation["method"] if recommendation else None
        method = method if method in by_method else next(iter(by_method))
        ranked = by_method[method]
        worst = sorted(counted_groups(ranked), key=lambda group: accuracy(ranked["groups"][group]))[:max_groups]
        note = f"; {method}'s worst {len(worst)} of {len(sizes):,} groups (report.html has all)"
        sizes = {group: sizes[group] for group in worst}

    def cell(scores: Scores, group: str) -> str:
        if group not in scores["groups"]:
            return MISSING
        value = accuracy(scores["groups"][group])
        return percent(value) + (
            f" {interval_text(wilson_interval(value, sizes[group]), percent)}" if intervals else ""
        )

    rows = [
        [group_title(group, columns), f"{size:,}", *(cell(scores, group) for scores in columns)]
        for group, size in sizes.items()
    ]
    rows.append(["worst group", "", *(percent(scores["worst_group"]) for scores in columns)])
    rows.append(["average", "", *(percent(scores["average"]) for scores in columns)])
    title += " (%), with 95% Wilson intervals" if intervals else " (%)"
    header = ["group", "rows", *by_method, *report["baselines"]]
    return Table(title + note + _guessing_note(report["guessing"]), header, rows if by_method else [])


def best_trials_table(report: Report) -> Table:
    """Tabulate each method's best trial, its parameters, and how the method uses group labels."""
    rows = []
    for name, method in report["methods"].items():
        if method["validation"]:
            params = params_text(method["params"] or {}) or MISSING
            rows.append([name, str(method["trial"]), params, group_labels_text(method["group_labels"])])
    header = ["method", "trial", "parameters", "group labels"]
    return Table("Each method's best trial on the validation split", header, rows, text_columns=(0, 2, 3))


def drop_table(report: Report) -> Table:
    """Tabulate how each best trial's score in the search changes on fresh seeds and on the test split."""
    rows = []
    for metric in HEADLINE_METRICS:
        for name, method in report["methods"].items():
            if not (method["validation"] and method["fresh_validation"]):
                continue
            search_score = method["validation"][metric]
            row = [metric_title(metric), name, percent(search_score)]
            for runs in (method["fresh_validation"], method["test"]):
                mean = fmean(run[metric] for run in runs) if runs else None
                row += [percent(mean), points(None if mean is None else mean - search_score)]
            rows.append(row)
    header = ["metric", "method", "search", "fresh seeds", "change", "test", "change"]
    title = "Accuracy (%) of each best trial: validation in the search, validation on fresh seeds, and test"
    return Table(title, header, rows, text_columns=(0, 1))


def trials_table(title: str, trials: Sequence[TrialResult]) -> Table:
    rows = [
        [
            trial["method"],
            str(trial["number"]),
            *(percent(trial["validation"][metric] if trial["validation"] else None) for metric in HEADLINE_METRICS),
            params_text(trial["params"]) + _state_note(trial),
        ]
        for trial in trials
    ]
    return Table(title, ["method", "trial", "worst group", "average", "parameters"], rows, text_columns=(0, 4))


def _state_note(trial: TrialResult) -> str:
    if trial["state"] == "pruned":
        return f" (pruned at {trial['checks'][-1]['fraction']:.0%} of its training)"
    return f" (failed: {trial['failure']})" if trial["failure"] else ""


def front_table(report: Report) -> Table:
    trials = {(trial["method"], trial["number"]): trial for trial in report["trials"]}
    on_front = [trials[entry["method"], entry["number"]] for entry in report["front"]]
    return trials_table("Pareto front: the trials that no other trial beats on both validation scores (%)", on_front)


def outliers_table(trial: Trial, by_seed: Sequence[Distances], labels: Sequence[str]) -> Table:
    """Tabulate a JTT-m trial's errors and outliers by class and by group, summed over its seeds."""

    def row(kind: str, name: str, errors: int, outliers: int) -> list[str]:
        return [kind, name, f"{errors:,}", f"{outliers:,}", percent(outliers / errors if errors else None)]

    errors = Counter(label for rows in by_seed for label in rows.labels[rows.errors].tolist())
    outliers = Counter(label for rows in by_seed for label in rows.labels[rows.outliers].tolist())
    rows = [row("class", label, errors[index], outliers[index]) for index, label in enumerate(labels)]
    assert trial["errors"] and trial["outliers"]
    for group, error_count in trial["errors"]["groups"].items():
        rows.append(row("group", group, error_count, trial["outliers"]["groups"][group]))
    title = "Stage-1 errors that the best trial of jtt-m treats as outliers, summed over its seeds"
    return Table(title, ["", "name", "errors", "outliers", "share (%)"], rows, text_columns=(0, 1))


def _guessing_note(level: float | None) -> str:
    return "" if level is None else f"; random guessing scores {percent(level)}"

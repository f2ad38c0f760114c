"""The tables of a report, from its JSON."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import (
    MISSING,
    group_labels_text,
    group_title,
    metric_title,
    p_text,
    params_text,
    percent,
    points,
)
from jttm.analysis.significance.inference import ALPHA, wilson_interval
from jttm.analysis.significance.results import HEADLINE_METRICS
from jttm.trainables.metrics.scores import accuracy, mean_scores
from jttm.trainables.store.records import Scores

Json = Mapping[str, Any]


def comparisons_table(comparisons: Sequence[Json]) -> Table:
    rows = [
        [
            metric_title(own["metric"]),
            f"{own['a']} vs {own['b']}",
            points(own["difference"]),
            f"[{points(own['interval'][0])}, {points(own['interval'][1])}]" if own["interval"] else MISSING,
            p_text(own["p_value"]),
            p_text(own["p_adjusted"]),
            percent(own["detectable"]),
            own["verdict"],
        ]
        for own in comparisons
    ]
    header = ["metric", "methods", "difference", "95% interval", "p", "Holm p", "detectable", "verdict"]
    return Table("Differences in test accuracy (points)", header, rows, text_columns=(0, 1, 7))


def scores_table(compared: Json, guessing: float | None = None) -> Table:
    """As the paper prints it."""
    scores, tests = compared["scores"], compared["t_tests"]

    def spread(own: Json) -> str:
        return percent(own["mean"]) + ("" if own["deviation"] is None else f" ± {percent(own['deviation'])}")

    def starred(p: float | None) -> str:
        return p_text(p) + ("*" if p is not None and p < ALPHA else "")

    rows = [
        [metric_title(metric), *(spread(own[metric]) for own in scores.values())]
        + [starred(test["p"][metric]) for test in tests]
        for metric in next(iter(scores.values()))
    ]
    title = (
        f"Test accuracy (%), mean ± deviation over seeds{_guessing(guessing)}. Then paired t-tests: * is p < {ALPHA}, "
        "on these very rows and unadjusted"
    )
    return Table(title, ["", *scores, *(f"{test['a']} vs {test['b']}" for test in tests)], rows)


def best_evidence(report: Json) -> tuple[str, dict[str, int], dict[str, Scores]]:
    """The most trustworthy scores that the study has so far: their name, the groups' sizes, each method's mean."""
    methods = report["methods"]
    if report["untested"] is None:
        tested = {name: own["test"] for name, own in methods.items() if own["test"]}
        sizes = {name: count["total"] for name, count in next(iter(tested.values()))[0]["groups"].items()}
        return "Test accuracy on fresh seeds", sizes, {name: mean_scores(runs) for name, runs in tested.items()}
    best_trials = {name: own for name, own in methods.items() if own["validation"]}
    if best_trials and all(own["fresh_validation"] for own in best_trials.values()):
        fresh = {name: mean_scores(own["fresh_validation"]) for name, own in best_trials.items()}
        return "Validation accuracy on fresh seeds", report["groups"], fresh
    return (
        "Validation accuracy of each winner",
        report["groups"],
        {name: own["validation"] for name, own in best_trials.items()},
    )


def groups_table(report: Json, intervals: bool = True) -> Table:
    evidence, sizes, scores = best_evidence(report)

    def cell(own: Scores, group: str) -> str:
        if group not in own["groups"]:
            return MISSING
        value = accuracy(own["groups"][group])
        low, high = wilson_interval(value, sizes[group])
        return percent(value) + (f" [{percent(low)}, {percent(high)}]" if intervals else "")

    rows = [
        [group_title(group, scores.values()), f"{size:,}", *(cell(own, group) for own in scores.values())]
        for group, size in sizes.items()
    ]
    rows += [["worst group", "", *(percent(own["worst_group"]) for own in scores.values())]]
    rows += [["average", "", *(percent(own["average"]) for own in scores.values())]]
    title = f"{evidence} (%){', with 95% intervals for the rows' if intervals else ''}{_guessing(report['guessing'])}"
    return Table(title, ["group", "rows", *scores], rows)


def winners_table(report: Json) -> Table:
    rows = [
        [name, str(own["trial"]), params_text(own["params"]) or MISSING, group_labels_text(own["group_labels"])]
        for name, own in report["methods"].items()
        if own["validation"]
    ]
    header = ["method", "trial", "parameters", "group labels"]
    return Table("Each method's best trial on validation", header, rows, text_columns=(0, 2, 3))


def drop_table(report: Json) -> Table:
    rows = []
    for metric in HEADLINE_METRICS:
        for name, own in report["methods"].items():
            if own["fresh_validation"]:
                searched = own["validation"][metric]
                row = [metric_title(metric), name, percent(searched)]
                for runs in (own["fresh_validation"], own["test"]):
                    later = fmean(run[metric] for run in runs) if runs else None
                    row += [percent(later), points(None if later is None else later - searched)]
                rows.append(row)
    header = ["metric", "method", "search", "fresh seeds", "change", "test", "change"]
    title = "From the winner's validation score to validation on fresh seeds, and to test (%)"
    return Table(title, header, rows, text_columns=(0, 1))


def trials_table(title: str, trials: Sequence[Json]) -> Table:
    rows = [
        [
            trial["method"],
            str(trial["number"]),
            *(percent(trial["validation"] and trial["validation"][metric]) for metric in HEADLINE_METRICS),
            params_text(trial["params"]) + _ending(trial),
        ]
        for trial in trials
    ]
    return Table(title, ["method", "trial", "worst group", "average", "parameters"], rows, text_columns=(0, 4))


def _ending(trial: Json) -> str:
    if trial["state"] == "pruned":
        return f" (pruned at {trial['checks'][-1]['fraction']:.0%} of its training)"
    return f" (failed: {trial['failure']})" if trial["failure"] else ""


def front_table(report: Json) -> Table:
    trials = {(trial["method"], trial["number"]): trial for trial in report["trials"]}
    on_front = [trials[own["method"], own["number"]] for own in report["front"]]
    return trials_table("The front: trials that no other beats on both validation scores (%)", on_front)


def outliers_table(method: str, counts: Sequence[tuple[str, str, int, int]]) -> Table:
    """`counts` holds a kind, a name, its errors and its outliers."""
    rows = [
        [kind, name, f"{errors:,}", f"{outliers:,}", percent(outliers / errors if errors else None)]
        for kind, name, errors, outliers in counts
    ]
    title = f"Stage 1's errors that the winner of {method} leaves out as outliers, summed over the search's seeds"
    return Table(title, ["", "name", "errors", "outliers", "share (%)"], rows, text_columns=(0, 1))


def _guessing(level: float | None) -> str:
    return "" if level is None else f"; guessing scores {percent(level)}"

"""Tabulate the metrics beyond accuracy, the trade-off, and the results of `data.extra_tests`."""

from statistics import fmean
from typing import Literal

from jttm.analysis.evaluation import ModelDifference
from jttm.analysis.report.formats import Table
from jttm.analysis.report.wording import MISSING, count_text, interval_text, percent, points
from jttm.analysis.results import FinalMetrics, Report
from jttm.analysis.selection import Selection
from jttm.analysis.trade_off import TradeOffPoint
from jttm.trainables.metrics.named import BY_CLASS, GAPS, HEADLINE, OVERALL
from jttm.trainables.metrics.scores import mean_values, worst_quarter

SHARES_SHOWN = (0, 0.25, 0.5, 0.75, 1)


def final_metrics(selection: Selection, split: Literal["test", "validation"], objective: str) -> FinalMetrics:
    """Return the report's `metrics`: the split, and each method's means over its final runs."""
    by_method = {}
    for method in selection.best_trials:
        runs = selection.final_runs(method)
        if stored := [values for run in runs if (values := run.trial["metrics"].get(split))]:
            by_method[method] = mean_values(stored)
            if objective == "worst_quarter":  # runs store it only for the validation split
                seeds = [run.trial["test"] if split == "test" else run.validation for run in runs]
                by_method[method][objective] = fmean(worst_quarter(scores) for scores in seeds if scores)
    return {"split": split, "methods": by_method}


def metrics_tables(report: Report) -> dict[str, Table]:
    """Return the metrics of all rows, the confusion matrices, and the metrics of each attribute value."""
    methods = report["metrics"]["methods"]
    split = report["metrics"]["split"].capitalize()
    names = list(dict.fromkeys(name for values in methods.values() for name in values))
    values = {group.removeprefix(f"{label}/") for group in report["groups"] for label in report["labels"]}
    endings = tuple(f" in {value}" for value in values)
    overall = [name for name in names if not name.endswith(endings)]
    kinds = {name: name.partition("/")[0].partition(" in ")[0] for name in names}

    def cell(name: str, value: float | None) -> str:
        if value is None or kinds[name] in (*OVERALL, *BY_CLASS, *GAPS, *HEADLINE, "accuracy"):
            return percent(value)
        return f"{value:,.1f}" if kinds[name] == "confusion" else f"{value:.4g}"

    def table(title: str, shown: list[str]) -> Table:
        rows = [[name, *(cell(name, each.get(name)) for each in methods.values())] for name in shown]
        return Table(title, ["metric", *methods], rows)

    return {
        "metrics": table(
            f"{split} metrics (built-in ones in %); each class is taken against the others",
            [name for name in overall if kinds[name] != "confusion"],
        ),
        "confusion": table(
            f"{split} rows by label and prediction", [name for name in overall if kinds[name] == "confusion"]
        ),
        "metrics-by-value": table(
            f"{split} metrics of each attribute value (built-in ones in %)",
            sorted(name for name in names if name.endswith(endings) and kinds[name] != "confusion"),
        ),
    }


def most_flagged_class(curve: list[TradeOffPoint]) -> str:
    """Return the class whose false-positive rate rises most along a trade-off."""
    first, last = (point["false_positive_rate"] for point in (curve[0], curve[-1]))
    return max(first, key=lambda label: (last[label] or 0) - (first[label] or 0))


def trade_off_table(report: Report) -> Table:
    rows = [
        [
            method,
            f"{point['share']:.0%}",
            percent(point["worst_group"]),
            percent(point["average"]),
            f"{percent(point['false_positive_rate'][most_flagged_class(curve)])} ({most_flagged_class(curve)})",
        ]
        for method, curve in report["trade_off"].items()
        for point in curve
        if point["share"] in SHARES_SHOWN
    ]
    title = "Validation scores (%) between the last layer of ordinary training and the refitted one"
    return Table(title, ["method", "refitted share", "worst group", "average", "false positives"], rows)


def extra_tests_table(report: Report) -> Table:
    def change(comparison: ModelDifference) -> str:
        return f"{points(comparison['difference'])} {interval_text(comparison['interval'])} {comparison['verdict']}"

    rows = [
        [
            f"{name} ({count_text(test['rows'], 'row')})",
            method,
            f"{percent(result['worst_group'])} ({result['worst_group_name']})",
            percent(result["average"]),
            *(map(change, result["against_erm"][:2]) if result["against_erm"] else [MISSING] * 2),
        ]
        for name, test in report["extra_tests"].items()
        for method, result in test["methods"].items()
    ]
    header = ["file", "method", "worst group", "average", "worst group minus erm's", "average minus erm's"]
    title = "Accuracy (%) on data.extra_tests of the model that each method exports, with 95% intervals"
    return Table(title, header, rows, text_columns=(0, 1, 2))

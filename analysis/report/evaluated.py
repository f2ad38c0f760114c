"""Build the sentences, tables and page that show the result of `jttm evaluate`."""

from jttm.analysis.evaluation import AttributeMetrics, Evaluated, SecondModel
from jttm.analysis.report.audited import shorten
from jttm.analysis.report.discovered import reliance_examples, reliance_table
from jttm.analysis.report.formats import Table
from jttm.analysis.report.templates import render
from jttm.analysis.report.wording import count_text, group_title, metric_title, p_text, percent, points
from jttm.trainables.metrics.scores import accuracy

CLASS_METRICS = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "false_positive_rate": "false positives",
    "auc": "AUC",
}


def evaluation_sentences(result: Evaluated) -> list[str]:
    name = result["worst_group_name"]
    metrics = result["metrics"]
    rows = count_text(result["groups"][name]["total"], "row")
    sentences = [
        f"The worst group of {result['model']} is {name}, at {percent(result['worst_group'])}% of {rows}. "
        f"Its average accuracy is {percent(result['average'])}%, its macro-F1 {percent(metrics['macro_f1'])}% and "
        f"its calibration error {percent(metrics['calibration_error'])} points."
    ]
    if against := result["against"]:
        verdicts = {"better": "better than", "worse": "worse than", "inconclusive": "not shown to differ from"}
        sentences += [
            f"Its {metric_title(each['metric'])} is {verdicts[each['verdict']]} that of {against['model']} "
            f"({points(each['difference'])} points)."
            for each in against["comparisons"][:2]
        ]
    return sentences


def evaluation_tables(result: Evaluated) -> list[Table]:
    """Return every table but that of the mistakes, which quotes texts."""
    metrics = result["metrics"]
    by_class = [
        [name, f"{values['rows']:,}", *(percent(values[key]) for key in CLASS_METRICS)]
        for name, values in metrics["classes"].items()
    ]
    confusion = [
        [name, *(f"{count:,}" for count in row)]
        for name, row in zip(result["labels"], metrics["confusion"], strict=True)
        if any(row)
    ]
    return [
        _groups_table(result),
        reliance_table(result["reliance"]),
        *([_comparison_table(result["against"])] if result["against"] else []),
        Table("Each class against the others (%)", ["class", "rows", *CLASS_METRICS.values()], by_class),
        *(_error_rates_table(name, attribute) for name, attribute in result["attributes"].items()),
        Table("Rows by label and prediction", ["label", *result["labels"]], confusion),
    ]


def mistakes_table(result: Evaluated) -> Table:
    rows = [
        [
            str(row["row"]),
            " | ".join(map(shorten, row["texts"].values())),
            row["predicted"],
            percent(row["probability"]),
        ]
        for row in result["mistakes"]
    ]
    title = f"The most confident mistakes in {result['worst_group_name']}"
    return Table(title, ["row", "text", "predicted", "probability (%)"], rows, text_columns=(1, 2))


def evaluation_page(result: Evaluated) -> str:
    tables = [table for table in evaluation_tables(result) if table.rows]
    examples = reliance_examples(result["reliance"])
    sentences = evaluation_sentences(result)
    return render(
        "evaluation",
        result=result,
        sentences=sentences,
        tables=tables,
        mistakes=mistakes_table(result),
        examples=examples,
    )


def _groups_table(result: Evaluated) -> Table:
    intervals = result["intervals"]["groups"]
    rows = [
        [
            group_title(name, [result]),
            f"{count['total']:,}",
            percent(accuracy(count)),
            "[{}, {}]".format(*map(percent, intervals[name])),
        ]
        for name, count in sorted(result["groups"].items(), key=lambda entry: accuracy(entry[1]))
    ]
    return Table("Accuracy (%) of each group, lowest first", ["group", "rows", "accuracy", "95% interval"], rows)


def _comparison_table(against: SecondModel) -> Table:
    rows = [
        [
            metric_title(each["metric"]),
            points(each["difference"]),
            "[{}, {}]".format(*map(points, each["interval"])),
            p_text(each["p_adjusted"]),
            each["verdict"],
        ]
        for each in against["comparisons"]
    ]
    title = f"Accuracy minus that of {against['model']} on the same rows (percentage points)"
    return Table(title, ["metric", "difference", "95% interval", "Holm p", "verdict"], rows, text_columns=(0, 4))


def _error_rates_table(name: str, attribute: AttributeMetrics) -> Table:
    rates = ("false_positive_rate", "false_negative_rate")
    rows = []
    for label, gaps in attribute["gaps"].items():
        for value, metrics in attribute["values"].items():
            rows.append([label, value, *(percent(metrics["classes"][label][rate]) for rate in rates)])
        rows.append([label, "largest gap", *(percent(gaps[rate]) for rate in rates)])
    header = ["class", name, "false positives", "false negatives"]
    return Table(f"Error rates (%) by {name}, for each class against the others", header, rows, text_columns=(0, 1))

"""Build the sentences, tables and page that show the result of `jttm evaluate`."""

from collections.abc import Mapping

from jttm.analysis.evaluation import AttributeMetrics, Evaluated, ModelReading, SecondModel
from jttm.analysis.report.audited import shorten
from jttm.analysis.report.discovered import reliance_examples, reliance_table
from jttm.analysis.report.formats import Table
from jttm.analysis.report.templates import render
from jttm.analysis.report.wording import count_text, group_title, metric_title, p_text, percent, points
from jttm.trainables.errors import list_names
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
    error = metrics["calibration_error"]
    calibration = "" if error is None else f" Its calibration error is {percent(error)} points."
    sentences = [
        f"The worst group of {result['model']} is {name}, at {percent(result['worst_group'])}% of {rows}. "
        f"Its average accuracy is {percent(result['average'])}%, and its macro-F1 {percent(metrics['macro_f1'])}%."
        f"{calibration}"
    ]
    if against := result["against"]:
        verdicts = {"better": "better than", "worse": "worse than", "inconclusive": "not shown to differ from"}
        sentences += [
            f"Its {metric_title(each['metric'])} is {verdicts[each['verdict']]} that of {against['model']} "
            f"({points(each['difference'])} points)."
            for each in against["comparisons"][:2]
        ]
    sentences += [reading_sentence(each) for each in (result, against) if each]
    return [*sentences, f"The true labels are those in {result['label_column']!r}."]


def reading_sentence(reading: ModelReading) -> str:
    """Say which columns a model read, and which of its labels count under another name."""
    renamed = [f"{label} as {name}" for label, name in reading["label_map"].items() if label != name]
    matching = f" Its labels count as the table's thus: {list_names(renamed, 20)}." if renamed else ""
    return f"{reading['model']} read {list_names(list(map(repr, reading['columns'])))}.{matching}"


def rematch_text(matching: Mapping[str, str]) -> str:
    """Say that the labels seem to be matched wrongly. `matching` has a better class for some predicted ones."""
    pairs = list_names([f"{old!r} as {new!r}" for old, new in matching.items()])
    return (
        f"the labels seem to be matched wrongly, because most errors would vanish if the predictions counted thus: "
        f"{pairs}; check what each label means, and match them with --label-map"
    )


def requirement_sentences(result: Evaluated) -> list[str]:
    return [
        f"{'Passed' if each['passed'] else 'FAILED'}: {each['requirement']} "
        + ("(it is undefined on these rows)" if each["value"] is None else f"(it is {each['value']:.6g})")
        for each in result["requirements"]
    ]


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
    sentences = [*evaluation_sentences(result), *(f"{each}." for each in requirement_sentences(result))]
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

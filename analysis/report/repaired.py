"""Build the sentences, the table and the model card that show the result of `jttm repair`."""

from collections.abc import Iterator, Mapping, Sequence

from jttm.analysis.calibration import Calibration
from jttm.analysis.repair import NEAR_PERFECT, Repaired, TriedRepair
from jttm.analysis.report.formats import Table
from jttm.analysis.report.model_card import render_card
from jttm.analysis.report.wording import count_text, group_title, p_text, percent, points
from jttm.analysis.trade_off import GENTLE_DROP
from jttm.trainables.errors import list_names
from jttm.trainables.metrics.scores import accuracy, counted_groups
from jttm.trainables.store.records import Scores

MAX_LOSERS_NAMED = 3
CHANGES = {
    "class-offsets": "one offset for each class",
    "group-refit": "a refitted last layer",
    "rule-offsets": "an offset for each class and attribute value",
}


def summary_sentences(result: Repaired, has_drop_limit: bool) -> Iterator[str]:
    before, tried = result["before"], result["tried"]
    worst = _worst_name(before)
    rows = count_text(before["groups"][worst]["total"], "row")
    if before["average"] >= NEAR_PERFECT:
        yield (
            f"The model is right on {percent(before['average'])}% of these rows. If it was trained on them, such "
            "scores are no evidence: use rows that it has never seen."
        )
    if not (tried and result["confirmed"]):
        yield f"No gain is confirmed, so {result['model']} is left as it is."
        yield (
            f"Its worst group is {worst}, at {percent(before['worst_group'])}% of {rows}, and its average is "
            f"{percent(before['average'])}%."
        )
        yield _why_unconfirmed(tried, has_drop_limit)
        return

    drop = before["average"] - tried["scores"]["average"]
    yield f"Repaired {result['model']} with {CHANGES[tried['name']]} ({tried['name']})."
    yield _change_sentence(before, tried)
    yield f"The gain is confirmed ({_p_clause(tried)})."
    losers = [f"{each['group']} ({percent(each['before'])}% to {percent(each['after'])}%)" for each in tried["losers"]]
    yield f"Groups that lose: {list_names(losers, MAX_LOSERS_NAMED)}." if losers else "No group loses a point or more."
    if result["rules"]:
        yield f"Use it through `jttm predict`, which reads these attributes of each row: {'; '.join(result['rules'])}."
    if plain := result["without_rules"]:
        yield (
            f"Plain transformers cannot apply the rules, and gives a worst group of {percent(plain['worst_group'])}% "
            f"and an average of {percent(plain['average'])}%."
        )
    if drop > GENTLE_DROP and not has_drop_limit:
        yield f"To give up less of the average, add --max-average-drop {GENTLE_DROP}."


def _change_sentence(before: Scores, tried: TriedRepair) -> str:
    after = tried["scores"]
    low, high = map(points, tried["average_interval"])
    return (
        "On rows that played no part in choosing or fitting the repair, its worst group goes from "
        f"{percent(before['worst_group'])}% ({_worst_name(before)}) to {percent(after['worst_group'])}% "
        f"({_worst_name(after)}), and its average from {percent(before['average'])}% to {percent(after['average'])}% "
        f"(95% interval of the change: {low} to {high} points)."
    )


def _why_unconfirmed(tried: TriedRepair | None, has_drop_limit: bool) -> str:
    if tried is None:
        return f"No repair{' within --max-average-drop' * has_drop_limit} raises the worst group by more than chance."
    if not tried["beats_guessing"]:
        return "It is not shown to beat guessing on these rows, and guessing more evenly also raises the worst group."
    return (
        f"With the best repair, {CHANGES[tried['name']]}, the worst group scores "
        f"{percent(tried['scores']['worst_group'])}%, but a gain could be chance ({_p_clause(tried)}). More labelled "
        "rows of the weakest groups would settle it."
    )


def _p_clause(tried: TriedRepair) -> str:
    text = p_text(tried["p_value"])
    return f"p {text[0]} {text[1:]}" if text.startswith("<") else f"p = {text}"


def _worst_name(scores: Scores) -> str:
    return min(counted_groups(scores), key=lambda group: accuracy(scores["groups"][group]))


def repair_table(result: Repaired, max_groups: int | None = None) -> Table:
    """Tabulate the groups' accuracies, the lowest before the repair first."""
    before = result["before"]
    columns = {"before": before}
    if tried := result["tried"]:
        columns["after" if result["confirmed"] else "tried, and not applied"] = tried["scores"]
    if plain := result["without_rules"]:
        columns["in plain transformers"] = plain
    names = sorted(before["groups"], key=lambda name: accuracy(before["groups"][name]))
    rows = [
        ["worst group", "", *(percent(scores["worst_group"]) for scores in columns.values())],
        ["average", "", *(percent(scores["average"]) for scores in columns.values())],
    ]
    for name in names[:max_groups]:
        accuracies = (percent(accuracy(scores["groups"][name])) for scores in columns.values())
        rows.append([group_title(name, [before]), f"{before['groups'][name]['total']:,}", *accuracies])
    shown = f", with the lowest {max_groups} of {len(names):,} groups" if len(rows) - 2 < len(names) else ""
    return Table(f"Accuracy (%){shown}", ["group", "rows", *columns], rows)


def repair_card(
    result: Repaired, facts: Mapping[str, object], labels: Sequence[str], calibration: Calibration | None
) -> str:
    """Return the README.md of a repaired model. `facts` has what its template needs beside the result."""
    values = {**result, **facts, "labels": labels, "table": repair_table(result)}
    return render_card("repair_card", values, labels, calibration)

"""The sentences of a recommendation that could change a reader's mind: what it costs, and what else there is."""

from collections.abc import Sequence

from jttm.analysis.recommendation import BASELINE, CLASS_OFFSETS, learnt_nothing
from jttm.analysis.report.discovered import titled_failures
from jttm.analysis.report.wording import count_text, percent, points
from jttm.analysis.results import Addition, AgainstErm, Alternative, MissedClass, OverOffsets, Reliance
from jttm.analysis.selection import Selection
from jttm.analysis.trade_off import GENTLE_DROP
from jttm.trainables.errors import list_names
from jttm.trainables.metrics.scores import objective
from jttm.trainables.store.records import Manifest, Scores

MAX_CLASSES_NAMED = 3


def guessing_sentences(figures: AgainstErm | None) -> list[str]:
    """Say so if the method was tested, and was not shown to beat guessing."""
    if figures is None or (test := figures["against_guessing"]) is None or test["learnt"]:
        return []
    return [
        f"Nothing was learnt that the test split can show: {figures['method']} has a balanced accuracy of "
        f"{percent(test['balanced_accuracy'])}%, which is not significantly above the {percent(test['guessing'])}% of "
        "guessing."
    ]


def simplest_sentences(selection: Selection, method: str) -> list[str]:
    """Say so if a less simple method was ahead of the recommended one on validation."""
    leader = selection.leader()
    if leader is None or leader == method:
        return []
    gap = objective(selection.mean_validation(leader)) - objective(selection.mean_validation(method))
    return [f"{leader} was {percent(gap)} points ahead on validation, which could be chance, and {method} is simpler."]


def looks_sentences(figures: AgainstErm) -> list[str]:
    if figures["looks"] == 1 or figures["test"] is None:
        return []
    return [f"That allows for {figures['looks']} looks at the test split, as the study changed after the first."]


def failure_sentences(failures: Reliance | None) -> list[str]:
    """Name the kind of row on which the model scores lowest, among those below its worst group."""
    if failures is None:
        return []
    title, lowest = min(titled_failures(failures), key=lambda failure: failure[1]["accuracy"])
    rows = count_text(lowest["rows"], "validation row")
    return [f"It does worse still on one kind of row, with {percent(lowest['accuracy'])}% on {rows}: {title}."]


def offsets_sentences(method: str, added: OverOffsets | None) -> list[str]:
    """Say what the method adds to the cheapest correction."""
    if added is None:
        return []

    def text(addition: Addition, where: str) -> str:
        interval = " (95% interval {} to {})".format(*map(points, addition["interval"])) if addition["interval"] else ""
        return f"{points(addition['difference'])} points {where}{interval}"

    sentences = [
        f"Against {CLASS_OFFSETS}, which only adds an offset for each class, {method} scores "
        f"{text(added['worst_group'], 'in the worst group')} and {text(added['average'], 'on average')}."
    ]
    if method != BASELINE and (interval := added["worst_group"]["interval"]) and interval[0] <= 0:
        sentences.append("So it is not shown to serve the worst group better than that simpler fix.")
    return sentences


def missed_class_sentences(model: str, classes: Sequence[MissedClass]) -> list[str]:
    listed = [
        f"{each['class']} (recall {percent(each['recall'])}% on {count_text(each['rows'], 'row')})" for each in classes
    ]
    return [f"Warning: {model} almost never predicts {list_names(listed, MAX_CLASSES_NAMED)}."] if classes else []


def alternative_sentences(alternative: Alternative | None) -> list[str]:
    """Say what the recommended model costs, and offer the gentler one."""
    if alternative is None:
        return []
    name = alternative["method"]
    if name == BASELINE:
        name += " itself"
    elif alternative["share"] != 1:
        name += f" with {alternative['share']:.0%} of its correction"
    worst, average = percent(alternative["worst_group"]), percent(alternative["average"])
    return [
        f"Serving the worst group costs {percent(alternative['default_cost'])} points of erm's validation average.",
        f"The alternative within {100 * GENTLE_DROP:.0f} points is {name}: on the {alternative['split']} split, its "
        f"worst group scores {worst}% and its average {average}%.",
    ]


def baseline_sentences(tf_idf: Scores | None, figures: AgainstErm, manifest: Manifest) -> list[str]:
    """Give TF-IDF's scores on the split of `figures`, and say what to try if its worst group is the better one."""
    if tf_idf is None:
        return []
    model = "class-balanced TF-IDF with logistic regression"
    scores = f"{percent(tf_idf['worst_group'])}% in its worst group and {percent(tf_idf['average'])}% on average"
    if learnt_nothing(figures) or round(tf_idf["worst_group"] - figures["worst_group"]["accuracy"], 12) <= 0:
        return [f"For comparison, {model} scores {scores}."]
    fine_tuning = ", or fine-tuning (--set model.freeze=false)" if manifest.head else ""
    return [
        f"A simpler model beats it in the worst group: {model} scores {scores}.",
        f"Use that, or try a new study with a model better suited to the texts (--set model.name=NAME){fine_tuning}.",
    ]


def sample_sentences(manifest: Manifest) -> list[str]:
    """Say so if `data.limit` cut the training rows. Only a warning records that there were more."""
    if not any(warning.startswith("train: data.limit") for warning in manifest.warnings):
        return []
    rows = count_text(manifest.splits["train"]["rows"], "row")
    return [f"The models were trained on a sample of only {rows}, because of data.limit."]

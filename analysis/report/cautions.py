"""The sentences of a recommendation that could change a reader's mind: what it costs, and what else there is."""

from collections.abc import Sequence

from jttm.analysis.recommendation import BASELINE
from jttm.analysis.report.wording import count_text, percent
from jttm.analysis.results import AgainstErm, Alternative, MissedClass
from jttm.analysis.trade_off import GENTLE_DROP
from jttm.trainables.errors import list_names
from jttm.trainables.store.records import Manifest, Scores

MAX_CLASSES_NAMED = 3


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
    if round(tf_idf["worst_group"] - figures["worst_group"]["accuracy"], 12) <= 0:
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

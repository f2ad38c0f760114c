"""Put a study's recommendation into words and a table."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from jttm.analysis.baselines import TF_IDF, baseline_scores
from jttm.analysis.recommendation import (
    BASELINE,
    against_erm,
    alternative_to,
    failures_below,
    learnt_nothing,
    outcome_of,
    over_class_offsets,
)
from jttm.analysis.report import cautions
from jttm.analysis.report.formats import Table
from jttm.analysis.report.metrics import final_metrics
from jttm.analysis.report.wording import count_text, interval_text, percent, points
from jttm.analysis.results import AgainstErm, Change, FinalMetrics, Recommendation
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged, list_names
from jttm.trainables.store.records import Manifest, StudyState
from jttm.trainables.store.store import Store

MAX_LOSERS_NAMED = 3
MAX_LOSERS_SHOWN = 10
SMALL_GAIN = 0.03
EXPORT_ERM = f"--method {BASELINE}"


def recommend(store: Store, selection: Selection, state: StudyState) -> Recommendation | None:
    """Return the report's `recommendation`, or None if no trial is complete."""
    run = selection.recommended()
    if run is None:
        return None
    manifest = store.manifest()
    method = run.trial["method"]
    figures = against_erm(store, selection, method)
    outcome = outcome_of(store, selection, method)
    alternative = over_offsets = failures = None
    with suppress(Damaged):  # another method's damaged predictions do not affect the recommended model
        alternative = None if learnt_nothing(figures) else alternative_to(store, selection, method)
    with suppress(Damaged):
        over_offsets = over_class_offsets(store, selection, method)
    with suppress(Damaged):
        failures = failures_below(store, selection, method, outcome.worst_group)
    answer: Recommendation = {
        **figures,
        "summary": "",
        "next_step": "",
        "worst_group_name": outcome.worst_group_name,
        "missed_classes": outcome.missed_classes,
        "alternative": alternative,
        "over_class_offsets": over_offsets,
        "below_worst_group": failures,
    }
    answer["next_step"] = export_step(answer, state, "DIR") or _other_step(figures, manifest, state)
    answer["summary"] = " ".join(_summary_sentences(store, selection, answer, state))
    return answer


def _summary_sentences(store: Store, selection: Selection, answer: Recommendation, state: StudyState) -> Iterator[str]:
    """Yield the report's first paragraph. It opens with what would make any model that it offers useless."""
    manifest = store.manifest()
    method, alternative = answer["method"], answer["alternative"]
    yield from cautions.guessing_sentences(answer)
    yield from cautions.missed_class_sentences(f"the model of {method}", answer["missed_classes"])
    if alternative:
        yield from cautions.missed_class_sentences("the alternative below", alternative["missed_classes"])
    if EXPORT_ERM in answer["next_step"]:
        missed = outcome_of(store, selection, BASELINE).missed_classes
        yield from cautions.missed_class_sentences(f"the model of {BASELINE}", missed)

    yield _choice_sentence(answer, [other for other in selection.best_trials if other != method], state)
    yield from cautions.simplest_sentences(selection, method)
    search = manifest.spec.search
    if not search.maximises_worst_group:
        yield _objective_sentence(search.objective, final_metrics(selection, answer["split"], search.objective), answer)
    scores, *details = outcome_sentences(answer)
    yield from (scores, f"Its weakest group is {answer['worst_group_name']}.")
    yield from cautions.failure_sentences(answer["below_worst_group"])
    yield from details
    yield from cautions.offsets_sentences(method, answer["over_class_offsets"])
    yield from cautions.baseline_sentences(baseline_scores(store, answer["split"]).get(TF_IDF), answer, manifest)
    yield from cautions.alternative_sentences(alternative)
    yield from cautions.sample_sentences(manifest)


def outcome_sentences(figures: AgainstErm) -> list[str]:
    """Say what a method scores against ERM, whether its gain is confirmed, and who loses."""
    where = f"On the {figures['split']} split, over {count_text(figures['seeds'], 'seed')}"
    worst, average = figures["worst_group"], figures["average"]
    at_training_mix = []
    if mixed := figures["average_at_training_mix"]:
        at_training_mix = [f"The training rows have another mix of groups, at which its average is {_against(mixed)}."]
    if worst["erm"] is None:
        return [
            f"{where}, its worst group scores {_against(worst)} and its average {_against(average)}.",
            *at_training_mix,
        ]
    return [
        f"{where}, its worst group scores {_against(worst)}, and its average {_against(average)}.",
        _confirmation_sentence(figures),
        *cautions.looks_sentences(figures),
        *at_training_mix,
        *losers_sentences(figures),
    ]


def losers_sentences(figures: AgainstErm | None) -> list[str]:
    """Name the groups and classes that lose most against ERM, first those whose interval excludes 0."""
    if figures is None or figures["worst_group"]["erm"] is None:
        return []

    def listed(losers: Sequence[tuple[str, Change]]) -> str:
        losers = sorted(losers, key=lambda loser: not ((interval := loser[1]["interval"]) and interval[1] < 0))
        texts = [f"{name} ({percent(change['erm'])}% to {percent(change['accuracy'])}%)" for name, change in losers]
        return list_names(texts, MAX_LOSERS_NAMED)

    sentences = ["No group loses a point or more against erm."]
    if groups := [(loser["group"], loser) for loser in figures["losers"]]:
        sentences = [f"Groups that lose against erm: {listed(groups)}."]
    if classes := [(loser["class"], loser) for loser in figures["losing_classes"]]:
        sentences.append(f"Classes that lose: {listed(classes)}.")
    return sentences


def changes_table(figures: AgainstErm | None, max_losers: int | None = None) -> Table:
    """Tabulate the worst group, the average, and the groups and classes that lose: at most `max_losers` of each."""
    if figures is None or figures["worst_group"]["erm"] is None:
        return Table("", [], [])
    changes = [("worst group", figures["worst_group"]), ("average", figures["average"])]
    if mixed := figures["average_at_training_mix"]:
        changes.append(("average at the training mix", mixed))
    classes, groups = figures["losing_classes"][:max_losers], figures["losers"][:max_losers]
    changes += [(f"class {loser['class']} ({count_text(loser['rows'], 'row')})", loser) for loser in classes]
    changes += [(f"{loser['group']} ({count_text(loser['rows'], 'row')})", loser) for loser in groups]
    rows = [
        [
            title,
            percent(change["erm"]),
            percent(change["accuracy"]),
            points(change["difference"]),
            interval_text(change["interval"]),
        ]
        for title, change in changes
    ]
    shown, total = len(classes) + len(groups), len(figures["losing_classes"]) + len(figures["losers"])
    losers = "each class and group that loses" if shown == total else f"the largest {shown} of {total:,} losses"
    title = f"{figures['split'].capitalize()} accuracy (%) against erm, with {losers}"
    return Table(title, ["", BASELINE, figures["method"], "change", "95% interval"], rows)


def _objective_sentence(metric: str, metrics: FinalMetrics, figures: AgainstErm) -> str:
    values = {name: metrics["methods"].get(name, {}).get(metric) for name in (BASELINE, figures["method"])}
    if change := {"worst_group": figures["worst_group"], "average": figures["average"]}.get(metric):
        values = {BASELINE: change["erm"], figures["method"]: change["accuracy"]}
    listed = ", ".join(f"{method} {percent(value)}%" for method, value in values.items() if value is not None)
    scores = f" ({figures['split']} split: {listed})" if listed else ""
    if metric == "worst_quarter":
        return (
            f"It was chosen by the mean accuracy of the worst quarter of the groups{scores}, because the single worst "
            "of many small groups is mostly chance."
        )
    return f"It was chosen by {metric}{scores}."


def _against(change: Change) -> str:
    if change["erm"] is None:
        return f"{percent(change['accuracy'])}%"
    interval = "; 95% interval {} to {}".format(*map(points, change["interval"])) if change["interval"] else ""
    difference = f"{points(change['difference'])} points{interval}"
    return f"{percent(change['accuracy'])}% against erm's {percent(change['erm'])}% ({difference})"


def _choice_sentence(figures: AgainstErm, others: list[str], state: StudyState) -> str:
    method = figures["method"]
    if learnt_nothing(figures):
        return f"{method} was best on validation, but is not fit for use."
    opening = f"Use {method}" if state == "finished" else f"So far, the best method is {method}"
    if method == BASELINE:
        return f"{opening} (ordinary training)" + (
            ": no other method clearly beat it on validation." if others else "."
        )
    if BASELINE not in others:
        return f"{opening}. There is no result of erm (ordinary training) to compare it with."
    if figures["test"] and figures["test"]["verdict"] == "worse":
        return f"{method} was best on validation, but the test split does not support it over erm (ordinary training)."
    if figures["confirmed"] or state != "finished":
        return f"{opening}, in place of erm (ordinary training)."
    return f"{method} is the best choice, but is not shown to beat erm (ordinary training)."


def _confirmation_sentence(figures: AgainstErm) -> str:
    test = figures["test"]
    if test is None:
        return "The gain is not confirmed: validation scores are optimistic, because they chose the method."
    if test["verdict"] == "inconclusive":
        return "No gain is confirmed: the difference could be chance."
    if test["verdict"] == "worse":
        return "The loss in the worst group is significant."
    if figures["confirmed"]:
        return "The gain is confirmed."
    return "No gain is confirmed: guessing more evenly also raises the worst group."


def export_step(figures: Recommendation, state: StudyState, folder: str) -> str | None:
    """Return the advice to export a model from the study in `folder`, or None if another step comes first."""
    if state != "finished" or learnt_nothing(figures) or (figures["test"] and figures["test"]["verdict"] == "worse"):
        return None
    command = f"jttm export {shlex.quote(folder)} --to model"
    if figures["method"] == BASELINE or figures["confirmed"]:
        if figures["missed_classes"]:
            return (
                "Label more rows of the classes that it almost never predicts, and run a new study. If those classes "
                f"do not matter, export it: {command}"
            )
        return f"If these losses are acceptable, export it: {command}" if figures["losers"] else f"Export it: {command}"
    interval = figures["worst_group"]["interval"]
    if interval and interval[1] < SMALL_GAIN:
        return f"Any gain is under {100 * SMALL_GAIN:.0f} points, so ordinary training will do: {command} {EXPORT_ERM}"
    return None


def _other_step(figures: AgainstErm, manifest: Manifest, state: StudyState) -> str:
    test = figures["test"]
    if state != "finished":
        return "Wait for the study to finish." if state == "running" else "Resume the study with the same command."
    if learnt_nothing(figures):
        return (
            "Check that a reader could tell data.label from data.text. If so, run a new study with more rows or "
            "another model."
        )
    if BASELINE not in manifest.searches:
        return "Add erm to methods and run the study again, to see what is gained."
    if "test" not in manifest.splits:
        return "To confirm the gain, run a new study with data.test set to rows that no other split has."
    if test and test["verdict"] == "worse":
        return f"Check that the validation and test rows are of the same kind. Until then, export with {EXPORT_ERM}."
    if test and test["more"] in ("rows", "both"):
        return "Label more test rows of the smallest groups, or raise min_group_size, and run a new study."
    seeds = min(100, max(5, 2 * len(manifest.spec.confirm_seeds)))
    return f"Train more seeds: run the study again with --set confirm.seeds={seeds}"

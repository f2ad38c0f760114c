"""Write the README.md of an exported model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from jttm.analysis.calibration import Calibration, decision_factors
from jttm.analysis.report.answer import changes_table, outcome_sentences
from jttm.analysis.report.cautions import guessing_sentences
from jttm.analysis.report.formats import Table, as_markdown, markdown_text
from jttm.analysis.report.wording import MISSING, params_text, percent
from jttm.analysis.results import AgainstErm
from jttm.trainables.metrics.scores import accuracy, why_uncounted
from jttm.trainables.parameters import Params
from jttm.trainables.spec import StudySpec
from jttm.trainables.store.records import Scores


@dataclass(frozen=True)
class ModelFacts:
    """How a model was made, as its card and its jttm.json state it."""

    spec: StudySpec  # only its name, model, columns and groups are read, so it need not be that of a study
    method: str
    method_description: str
    is_cross_fitted: bool  # whether each validation row was scored by a last layer that was fitted without it
    trial: int
    params: Params
    seed: int
    epoch: float
    refit_share: float | None  # of the refitted layer in the last layer; None without a refit
    has_pooling_layer: bool  # whether a layer that averages the tokens was added to a frozen encoder
    calibration: Calibration | None
    against_erm: AgainstErm | None
    version: str  # of the jttm that trained it
    fingerprints: Mapping[str, str]  # by split


def model_card(facts: ModelFacts, labels: Sequence[str], scores: Mapping[str, Scores]) -> str:
    """Return the card as Markdown. `scores` has those of the validation split, and those of any test split."""
    model = facts.spec.model
    values = vars(facts) | {
        "base_model": Path(model.name).name if model.is_folder else model.name,  # a card is shared, so it has no path
        "params": params_text(facts.params),
        "labels": labels,
        "scores": scores,
        "scores_table": _scores_table(scores),
        "changes_table": changes_table(facts.against_erm),
        "guessing_sentences": guessing_sentences(facts.against_erm),
        "outcome_sentences": outcome_sentences,
    }
    return render_card("model_card", values, labels, facts.calibration)


def render_card(name: str, values: Mapping[str, object], labels: Sequence[str], calibration: Calibration | None) -> str:
    """Fill in a card's template. Every value is escaped as Markdown."""
    loader = jinja2.FunctionLoader(lambda name: (files(__package__) / f"{name}.md.jinja").read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined, finalize=_escape
    )
    environment.filters |= {"percent": percent, "table": lambda table: Markup(as_markdown(table).rstrip())}
    environment.filters["paragraph"] = lambda text: " ".join(text.splitlines()) + "\n"
    return environment.get_template(name).render(
        values,
        calibration=calibration,
        offsets=[calibration["offsets"][label] for label in labels] if calibration else None,
        factors_table=_factors_table(calibration) if calibration else None,
    )


def _escape(value: object) -> str:
    return value if isinstance(value, Markup) else markdown_text(str(value))


def _factors_table(calibration: Calibration) -> Table:
    rows = [[label, f"{factor:,.2f}"] for label, factor in decision_factors(calibration).items()]
    return Table("The factor of each label:", ["label", "factor"], rows)


def _scores_table(by_split: Mapping[str, Scores]) -> Table:
    def cell(scores: Scores, group: str) -> str:
        count = scores["groups"].get(group)
        note = f", {reason}" if (reason := why_uncounted(group, scores)) else ""
        return f"{percent(accuracy(count))} ({count['correct']:,} of {count['total']:,}{note})" if count else MISSING

    groups = dict.fromkeys(name for scores in by_split.values() for name in scores["groups"])
    rows = [[group, *(cell(scores, group) for scores in by_split.values())] for group in groups]
    rows.append(["worst group", *(percent(scores["worst_group"]) for scores in by_split.values())])
    rows.append(["average", *(percent(scores["average"]) for scores in by_split.values())])
    return Table("Accuracy (%) of this model:", ["group", *by_split], rows)

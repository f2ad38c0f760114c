"""Format each command's result as the text that it prints without --json, or as HTML for a notebook."""

import shlex
import shutil
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from jttm.analysis.evaluation import Evaluated
from jttm.analysis.recommendation import alternative_command
from jttm.analysis.repair import Repaired
from jttm.analysis.report import tables
from jttm.analysis.report.answer import MAX_LOSERS_SHOWN, changes_table, export_step
from jttm.analysis.report.audited import review_table, shorten
from jttm.analysis.report.checked import attribute_sentence, detectable_sentence, estimate_sentences, sizes_table
from jttm.analysis.report.discovered import found_groups_lines, reliance_table, shortcut_lines
from jttm.analysis.report.evaluated import (
    evaluation_sentences,
    evaluation_tables,
    reading_sentence,
    requirement_sentences,
)
from jttm.analysis.report.formats import Table, as_text
from jttm.analysis.report.metrics import extra_tests_table
from jttm.analysis.report.outlier_filter import filter_sentences
from jttm.analysis.report.race import race_sentences
from jttm.analysis.report.repaired import repair_table
from jttm.analysis.report.templates import render
from jttm.analysis.report.wording import (
    count_text,
    cross_fitting_note,
    duration,
    gpu_hours_text,
    method_description,
    model_sentence,
    no_verdict,
    percent,
    printable,
    same_runs_sentences,
    verdict_sentences,
)
from jttm.analysis.results import Audited, Check, Compared, Discovered, Report, Stage1Error, Status
from jttm.trainables.errors import list_names

MAX_ERRORS_SHOWN = 10
MAX_GROUPS_SHOWN = 20

Kind = Literal["check", "discovery", "status", "audit", "report", "compare", "evaluation", "repair"]
Parts = Sequence[str | Table]


def result_text(kind: Kind, result: Mapping[str, Any], folder: str = "DIR") -> str:
    """Return a result as text. `folder` is the study folder that any suggested command names."""
    return _paragraphs(*_parts(kind, result, folder))


def result_html(kind: Kind, result: Mapping[str, Any], folder: str) -> str:
    return render("notebook", parts=_parts(kind, result, folder))


def answer_text(report: Report, folder: str = "DIR") -> str:
    """Return the recommendation and the next step, which fit on one screen."""
    if not (recommendation := report["recommendation"]):
        return ""
    next_step = export_step(recommendation, report["state"], folder) or recommendation["next_step"]
    alternative = [f"To export the alternative: {alternative_command(folder)}"] if recommendation["alternative"] else []
    return _paragraphs(_lines([recommendation["summary"]]), _lines([f"Next: {next_step}"]), _lines(alternative))


def _parts(kind: Kind, result: Mapping[str, Any], folder: str) -> Parts:
    by_kind: dict[Kind, Callable[[Any], Parts]] = {
        "check": _check_parts,
        "discovery": _discovery_parts,
        "status": _status_parts,
        "audit": _audit_parts,
        "report": lambda report: _report_parts(report, folder),
        "compare": _compare_parts,
        "evaluation": _evaluation_parts,
        "repair": lambda result: _repair_parts(result, folder),
    }
    return by_kind[kind](result)


def _check_parts(check: Check) -> Parts:
    model = check["model"]
    lines = [
        f"Labels: {list_names(check['labels'], 30)}",
        f"Model: `jttm run` chooses from {', '.join(model['candidates'])}. This check used the first."
        if len(model["candidates"]) > 1
        else f"Model: {model['name']}{', frozen' * model['freeze']} (revision {model['revision'][:12]})",
        f"Trials: {', '.join(f'{method} {count}' for method, count in check['trials'].items())}",
    ]
    return (
        _lines(lines),
        _lines(found_groups_lines(check["shortcuts"])),
        sizes_table(check),
        _lines(attribute_sentence(name, association) for name, association in check["attributes"].items()),
        _lines([detectable_sentence(check["detectable"])] if check["detectable"] else ()),
        _lines(estimate_sentences(check["estimate"]) if check["estimate"] else ()),
        _warnings(check["warnings"]),
    )


def _discovery_parts(found: Discovered) -> Parts:
    shortcuts = [
        f"{_lines(shortcut_lines(shortcut, number))}\n  Under groups:  {printable(shortcut['yaml'])}"
        for number, shortcut in enumerate(found["shortcuts"], start=1)
    ]
    opening = f"Likely shortcuts in {count_text(found['rows'], 'training row')}, the strongest first:"
    if not shortcuts:
        opening = f"No shortcut was found in {count_text(found['rows'], 'training row')}."
    return _lines([opening]), *shortcuts, _warnings(found["warnings"])


def _status_parts(status: Status) -> Parts:
    rows = [
        [
            name,
            f"{method['complete']} of {method['planned']}",
            str(method["pruned"]),
            str(method["failed"]),
            percent(method["best_worst_group"]),
        ]
        for name, method in status["methods"].items()
    ]
    notes = []
    if status["race_runs"]:
        notes.append(f"Race runs: {status['race_runs']}")
    confirmation = status["confirmation"]
    if confirmation["planned"]:
        notes.append(f"Confirmation runs: {confirmation['ended']} of {confirmation['planned']}")
    if status["training"]:
        notes.append(f"Training: {', '.join(status['training'])}")
    if status["seconds_left"] is not None:
        notes.append(f"About {duration(status['seconds_left'])} left")
    if status["dashboard"]:
        notes.append(f"Ray dashboard: {status['dashboard']}")
    header = ["method", "trials complete", "pruned", "failed", "best worst group (%)"]
    return (_headline(status), Table("", header, rows), _lines(notes), _warnings(status["warnings"]))


def _report_parts(report: Report, folder: str) -> Parts:
    descriptions = [f"{name}: {method_description(method)}" for name, method in report["methods"].items()]
    failures = [
        f"{trial['method']} trial {trial['number']} failed: {trial['failure']}"
        for trial in report["trials"]
        if trial["state"] == "failed"
    ]
    return (
        _headline(report),
        answer_text(report, folder),
        _lines([model_sentence(report["model"]), *filter_sentences(report)]),
        changes_table(report["recommendation"], MAX_LOSERS_SHOWN),
        reliance_table(report["reliance"], "erm"),
        _lines(descriptions),
        tables.groups_table(report, intervals=False, max_groups=MAX_GROUPS_SHOWN),
        tables.best_trials_table(report),
        _lines(race_sentences(report)),
        _lines(filter(None, [cross_fitting_note(report["methods"])])),
        tables.drop_table(report),
        extra_tests_table(report),
        _lines(failures),
        f"The study used {gpu_hours_text(report['gpu_hours'])}." if report["gpu_hours"] else "",
        tables.comparisons_table(report) if report["comparisons"] else _lines([no_verdict(report["untested"])]),
        _lines(same_runs_sentences(report)),
        _warnings(report["warnings"]),
    )


def _compare_parts(compared: Compared) -> Parts:
    return (
        _lines(verdict_sentences(compared)),
        tables.comparisons_table(compared),
        tables.scores_table(compared),
        _warnings(compared["warnings"]),
    )


def _evaluation_parts(result: Evaluated) -> Parts:
    return (
        _lines(evaluation_sentences(result)),
        *evaluation_tables(result),
        _warnings(result["warnings"]),
        _lines(requirement_sentences(result)),
    )


def _repair_parts(result: Repaired, folder: str) -> Parts:
    written = "The repaired model is" if result["repair"] else "The model is written unchanged"
    return (
        _lines([result["summary"]]),
        _lines([reading_sentence(result), *(f"Found groups: {each}." for each in result["found_groups"])]),
        repair_table(result, MAX_GROUPS_SHOWN),
        _warnings(result["warnings"]),
        _lines([f"{written} in {folder}. Next: jttm predict {shlex.quote(folder)} FILE --out predictions.jsonl"]),
    )


def _audit_parts(audit: Audited) -> Parts:
    errors = audit["errors"]
    summary = (
        f"Stage 1 (seed {audit['seed']}, epoch {audit['epoch']}) gets {len(errors):,} of "
        f"{count_text(audit['rows'], 'training row')} wrong, including {count_text(audit['outliers'], 'outlier')} "
        f"(threshold: {audit['threshold_scale']} {audit['threshold']:.4g})."
    )
    if audit["review"]:
        return (_lines([summary]), review_table(audit["review"]), _warnings(audit["warnings"]))
    if audit["sampled"]:  # show no rows, because the review must be blind
        advice = (
            f"The sheet has {count_text(audit['sampled'], 'row')}. In its column `wrong`, write yes if the label is "
            "wrong and no if it is right. Then pass the sheet to --review."
        )
        return [_lines([summary, advice])]
    if errors:
        summary += " The most suspicious labels come first. Use --out to write all errors to a file."
    return (_lines([summary]), *map(_error_text, errors[:MAX_ERRORS_SHOWN]))


def _error_text(error: Stage1Error) -> str:
    outlier = ", outlier" if error["outlier"] else ""
    headline = (
        f"Row {error['row']}: labelled {error['label']}, predicted {error['predicted']} "
        f"({error['group']}, distance {error['distance']:.1f}{outlier})"
    )
    texts = [
        f"  {name}: {shorten(str(text))}" for name, text in error.items() if name not in Stage1Error.__annotations__
    ]
    return _lines([headline, *texts])


def _headline(study: Status | Report) -> str:
    cause = f" ({study['error']})" if study["error"] else ""
    return printable(f"Study {study['name']}: {study['state']}{cause}")


def _warnings(warnings: Iterable[str]) -> str:
    return _lines(f"Warning: {warning}" for warning in warnings)


def _lines(lines: Iterable[str]) -> str:
    """Escape the lines and wrap them to the terminal. Output to a file or a pipe is not wrapped."""
    width = shutil.get_terminal_size(fallback=(10_000, 0)).columns
    return "\n".join(
        textwrap.fill(printable(line), width, subsequent_indent="  ", break_on_hyphens=False) for line in lines
    )


def _paragraphs(*parts: str | Table) -> str:
    """Join texts and tables with blank lines, leaving out the empty ones."""
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif part.rows:
            texts.append(as_text(part))
    return "\n\n".join(filter(None, texts))

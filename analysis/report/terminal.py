"""What the commands print for a person."""

import shutil
import textwrap
from collections.abc import Iterable

from jttm.analysis.report import tables
from jttm.analysis.report.audited import review_table, shortened
from jttm.analysis.report.checked import attribute_sentence, estimate_sentences, sizes_table
from jttm.analysis.report.formats import Table, as_text
from jttm.analysis.report.tables import Json
from jttm.analysis.report.wording import cross_fitting_note, duration, no_verdict, percent, printable, verdict_sentence
from jttm.trainables.errors import some

ERRORS_IN_THE_TERMINAL = 10


def check_text(check: Json) -> str:
    lines = [
        f"Labels: {some(check['labels'], 30)}",
        f"Model: {check['model']['name']} (revision {check['model']['revision'][:12]})",
        f"Trials: {', '.join(f'{method} {count}' for method, count in check['trials'].items())}",
    ]
    return _paragraphs(
        _lines(lines),
        sizes_table(check),
        _lines(attribute_sentence(name, own) for name, own in check["attributes"].items()),
        _lines(estimate_sentences(check["estimate"]) if check["estimate"] else ()),
        _warnings(check["warnings"]),
    )


def status_text(status: Json) -> str:
    rows = [
        [
            method,
            f"{own['complete']} of {own['planned']}",
            str(own["pruned"]),
            str(own["failed"]),
            percent(own["best_worst_group"]),
        ]
        for method, own in status["methods"].items()
    ]
    confirmation = status["confirmation"]
    notes = (
        [f"Confirmation runs: {confirmation['ended']} of {confirmation['planned']}"] if confirmation["planned"] else []
    )
    if status["training"]:
        notes.append(f"Training: {', '.join(status['training'])}")
    if status["seconds_left"] is not None:
        notes.append(f"About {duration(status['seconds_left'])} left")
    if status["dashboard"]:
        notes.append(f"Ray dashboard: {status['dashboard']}")
    header = ["method", "trials complete", "pruned", "failed", "best worst group (%)"]
    return _paragraphs(_headline(status), Table("", header, rows), _lines(notes), _warnings(status["warnings"]))


def report_text(report: Json) -> str:
    failures = [
        f"{trial['method']} trial {trial['number']} failed: {trial['failure']}"
        for trial in report["trials"]
        if trial["state"] == "failed"
    ]
    best_trials = tables.winners_table(report)
    return _paragraphs(
        _headline(report),
        tables.groups_table(report, intervals=False) if best_trials.rows else "",
        best_trials,
        _lines(filter(None, [cross_fitting_note(report["methods"])])),
        tables.drop_table(report),
        _lines(failures),
        _lines(map(verdict_sentence, report["comparisons"])) or _lines([no_verdict(report["untested"])]),
        _warnings(report["warnings"]),
    )


def compare_text(compared: Json) -> str:
    return _paragraphs(
        _lines(map(verdict_sentence, compared["comparisons"])),
        tables.comparisons_table(compared["comparisons"]),
        tables.scores_table(compared),
        _warnings(compared["warnings"]),
    )


def audit_text(audit: Json) -> str:
    errors = audit["errors"]
    summary = (
        f"Stage 1 (seed {audit['seed']}, epoch {audit['epoch']}) gets {len(errors):,} of {audit['rows']:,} training "
        f"rows wrong. {audit['outliers']:,} of them are outliers ({audit['threshold_scale']} {audit['threshold']:.4g})."
    )
    if audit["review"]:
        return _paragraphs(_lines([summary]), review_table(audit["review"]), _warnings(audit["warnings"]))
    if audit["sampled"]:  # no row is shown, since the review is blind
        advice = (
            f"The sheet has {audit['sampled']} rows. Write yes or no in its column `wrong`, then give it to --review."
        )
        return _lines([summary, advice])
    shown = [
        _lines(
            [
                f"Row {own['row']}: labelled {own['label']}, predicted {own['predicted']} ({own['group']}, distance "
                f"{own['distance']:.1f}{', outlier' if own['outlier'] else ''})",
                *(f"  {name}: {shortened(own[name])}" for name in list(own)[1:-5]),
            ]
        )
        for own in errors[:ERRORS_IN_THE_TERMINAL]
    ]
    return _paragraphs(
        _lines([summary + " Likeliest wrong label first; --out writes them all." * bool(errors)]), *shown
    )


def _headline(study: Json) -> str:
    cause = f" ({study['error']})" if study["error"] else ""
    return printable(f"Study {study['name']}: {study['state']}{cause}")


def _warnings(warnings: Iterable[str]) -> str:
    return _lines(f"Warning: {warning}" for warning in warnings)


def _lines(lines: Iterable[str]) -> str:
    width = shutil.get_terminal_size(fallback=(10_000, 0)).columns  # a file or a pipe gets whole lines
    return "\n".join(
        textwrap.fill(printable(line), width, subsequent_indent="  ", break_on_hyphens=False) for line in lines
    )


def _paragraphs(*parts: str | Table) -> str:
    texts = [part if isinstance(part, str) else as_text(part) if part.rows else "" for part in parts]
    return "\n\n".join(filter(None, texts))

"""Write report.html, and its tables as separate files."""

import base64
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from jttm.analysis.audit.errors import Audit, AuditSettings, NothingToAudit
from jttm.analysis.filtering import distances_by_seed
from jttm.analysis.report import figures, provenance, tables
from jttm.analysis.report.answer import MAX_LOSERS_SHOWN, changes_table
from jttm.analysis.report.audited import errors_table
from jttm.analysis.report.discovered import found_groups_lines, reliance_examples, reliance_table
from jttm.analysis.report.formats import Table, as_csv, as_latex, as_markdown
from jttm.analysis.report.metrics import extra_tests_table, metrics_tables, trade_off_table
from jttm.analysis.report.outlier_filter import filter_sentences
from jttm.analysis.report.race import race_sentences, race_table
from jttm.analysis.report.templates import render
from jttm.analysis.report.wording import (
    count_text,
    cross_fitting_note,
    method_description,
    model_sentence,
    no_verdict,
    same_runs_sentences,
    verdicts_by_sentence,
)
from jttm.analysis.results import Report
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged
from jttm.trainables.store.store import PAGE, TABLES, Store

FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
MAX_ERRORS_SHOWN = 20


def write_page(
    store: Store,
    selection: Selection,
    report: Report,
    searched: Collection[str],
    importances: Mapping[str, Mapping[str, float]],
) -> None:
    """Write report.html and the tables folder. Add a warning to `report` for each damaged file that is found.

    `searched` names the parameters that vary between trials. `importances` holds theirs, by method and name.
    """
    manifest = store.manifest()
    all_tables = {
        "recommendation": changes_table(report["recommendation"]),
        "comparisons": tables.comparisons_table(report),
        "scores": tables.scores_table(report, report["guessing"]),
        "groups": tables.groups_table(report),
        "winners": tables.best_trials_table(report),
        "drop": tables.drop_table(report),
        "race": race_table(report),
        **metrics_tables(report),
        "reliance": reliance_table(report["reliance"], "erm"),
        "reliance-examples": reliance_examples(report["reliance"]),
        "trade-off": trade_off_table(report),
        "extra-tests": extra_tests_table(report),
        "front": tables.front_table(report),
        "trials": tables.trials_table("Validation accuracy (%) of every trial", report["trials"]),
        "compute": provenance.compute_table(store, selection.trials),
        "compute-by-method": provenance.method_compute_table(store, selection),
        "data": provenance.data_table(manifest),
        "settings": provenance.settings_table(manifest),
    }
    svgs: dict[str, str] = {}
    if selection.best_trials:
        svgs["groups"] = figures.groups(report)
        floors = [limit.bound for limit in selection.limits if limit.metric == "average" and not limit.is_upper]
        svgs["history"] = figures.history_and_front(report, max(floors, default=None))
        if searched:
            spaces = {
                method: {name: dimension for name, dimension in plan["space"].items() if name in searched}
                for method, plan in manifest.searches.items()
            }
            svgs["slices"] = figures.slices(report, spaces)
        if importances:
            svgs["importances"] = figures.importances(report, importances)

    if report["trade_off"]:
        svgs["trade-off"] = figures.trade_off(report)

    with _warning_of_damage(report):
        if trial := selection.best_trials.get("jtt-m"):
            by_seed = distances_by_seed(store, trial)
            all_tables["outliers-jtt-m"] = tables.outliers_table(trial, by_seed, manifest.labels)
            svgs["distances"] = figures.distances(by_seed[0], manifest.labels)
    with _warning_of_damage(report), suppress(NothingToAudit):
        audit = Audit.of(store, AuditSettings.of(store))
        errors = list(audit.records(audit.ranked()[:MAX_ERRORS_SHOWN]))
        all_tables["audit"] = errors_table(audit.settings.seed, audit.settings.epoch, errors)

    shown = all_tables | {"recommendation": changes_table(report["recommendation"], MAX_LOSERS_SHOWN)}
    page = render(
        "page",
        report=report,
        planned_trials=count_text(sum(plan["trials"] for plan in manifest.searches.values()), "trial"),
        warning_count=count_text(len(report["warnings"]), "warning"),
        model=model_sentence(report["model"]),
        descriptions={name: method_description(method) for name, method in report["methods"].items()},
        outlier_filter=filter_sentences(report),
        verdicts=verdicts_by_sentence(report) | dict.fromkeys(same_runs_sentences(report), ""),
        no_verdict=no_verdict(report["untested"]),
        tables={name: table for name, table in shown.items() if table.rows},
        figures={name: base64.b64encode(svg.encode()).decode() for name, svg in svgs.items()},
        found_groups=list(found_groups_lines(report["shortcuts"])),
        races=race_sentences(report),
        cross_fitting=cross_fitting_note(report["methods"]),
    )
    (store.root / PAGE).write(page.encode())
    _write_tables(store, all_tables)


@contextmanager
def _warning_of_damage(report: Report) -> Iterator[None]:
    try:
        yield
    except Damaged as damage:
        if str(damage) not in report["warnings"]:
            report["warnings"].append(str(damage))


def _write_tables(store: Store, all_tables: Mapping[str, Table]) -> None:
    """Write each table in every format. If a table no longer has rows, its earlier files are removed."""
    for name, table in all_tables.items():
        for suffix, format_table in FORMATS.items():
            file = store.root / TABLES / f"{name}.{suffix}"
            if table.rows:
                # Spreadsheets need the byte-order mark to read UTF-8.
                file.write(format_table(table).encode("utf-8-sig" if suffix == "csv" else "utf-8"))
            else:
                file.remove()

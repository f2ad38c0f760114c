"""Write report.html, and its tables as separate files."""

import base64
from collections.abc import Collection, Mapping

import numpy as np

from jttm.analysis.audit.errors import Audit, AuditSettings, NothingToAudit
from jttm.analysis.filtering import Distances, best_jtt_m_trials, distances_by_seed
from jttm.analysis.report import figures, provenance, tables
from jttm.analysis.report.answer import changes_table
from jttm.analysis.report.audited import MAX_ROWS_SHOWN, errors_table
from jttm.analysis.report.discovered import found_groups_lines, reliance_examples, reliance_table
from jttm.analysis.report.formats import Table, as_csv, as_latex, as_markdown
from jttm.analysis.report.metrics import extra_tests_table, metrics_tables, trade_off_table
from jttm.analysis.report.race import race_sentences, race_table
from jttm.analysis.report.templates import render
from jttm.analysis.report.wording import (
    count_text,
    cross_fitting_note,
    method_description,
    no_verdict,
    verdict_sentences,
)
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged
from jttm.trainables.store.records import Trial
from jttm.trainables.store.store import PAGE, TABLES, Store

FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
# An extended study may no longer have these tables. Their old files are then removed.
OPTIONAL_TABLES = (
    "recommendation",
    "comparisons",
    "scores",
    "drop",
    "groups",
    "winners",
    "race",
    "extra-tests",
    "reliance",
    "reliance-examples",
)


def write_page(
    store: Store,
    selection: Selection,
    report: tables.Json,
    searched: Collection[str],
    importances: Mapping[str, Mapping[str, float]],
) -> None:
    """Write report.html and the tables folder. Add a warning to `report` for each damaged file that is found.

    `searched` names the parameters that vary between trials. `importances` holds theirs, by method and name.
    """
    manifest = store.manifest()
    labels = manifest.labels
    all_tables = {
        "recommendation": changes_table(report["recommendation"]),
        "comparisons": tables.comparisons_table(report),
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
    if report["scores"]:
        all_tables["scores"] = tables.scores_table(report, report["guessing"])
    if selection.best_trials:
        all_tables["groups"] = tables.groups_table(report)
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

    outlier_methods = []
    for trial in best_jtt_m_trials(selection):
        try:
            by_seed = distances_by_seed(store, trial)
        except Damaged as damage:
            report["warnings"].append(str(damage))
            continue
        outlier_methods.append(trial["method"])
        all_tables[f"outliers-{trial['method']}"] = _outliers_table(trial, by_seed, labels)
        svgs[f"distances-{trial['method']}"] = figures.distances(by_seed[0], labels)
    try:
        all_tables["audit"] = _audit_table(store)
    except NothingToAudit:
        pass
    except Damaged as damage:
        if str(damage) not in report["warnings"]:
            report["warnings"].append(str(damage))
    all_tables = {name: table for name, table in all_tables.items() if table.rows}

    page = render(
        "page",
        report=report,
        planned_trials=count_text(sum(plan["trials"] for plan in manifest.searches.values()), "trial"),
        warning_count=count_text(len(report["warnings"]), "warning"),
        model=provenance.model_name(manifest),
        descriptions={name: method_description(method) for name, method in report["methods"].items()},
        verdicts=list(zip(report["comparisons"], verdict_sentences(report), strict=True)),
        no_verdict=no_verdict(report["untested"]),
        tables=all_tables,
        figures={name: base64.b64encode(svg.encode()).decode() for name, svg in svgs.items()},
        outlier_methods=outlier_methods,
        found_groups=list(found_groups_lines(report["shortcuts"])),
        races=race_sentences(report),
        cross_fitting=cross_fitting_note(report["methods"]),
    )
    _write_files(store, page, all_tables)


def _outliers_table(trial: Trial, by_seed: list[Distances], labels: list[str]) -> Table:
    """Tabulate a JTT-m trial's errors and outliers by class and by group, summed over its seeds."""
    errors = np.sum([np.bincount(rows.labels[rows.errors], minlength=len(labels)) for rows in by_seed], axis=0)
    outliers = np.sum([np.bincount(rows.labels[rows.outliers], minlength=len(labels)) for rows in by_seed], axis=0)
    counts = [("class", label, int(errors[index]), int(outliers[index])) for index, label in enumerate(labels)]
    assert trial["errors"] and trial["outliers"]
    for group, error_count in trial["errors"]["groups"].items():
        counts.append(("group", group, error_count, trial["outliers"]["groups"][group]))
    return tables.outliers_table(trial["method"], counts)


def _audit_table(store: Store) -> Table:
    audit = Audit.of(store, AuditSettings.of(store))
    records = list(audit.records(audit.ranked()[:MAX_ROWS_SHOWN]))
    return errors_table(audit.viewpoint._asdict(), records)


def _write_files(store: Store, page: str, all_tables: Mapping[str, Table]) -> None:
    contents = {store.root / PAGE: page.encode()}
    for name, table in all_tables.items():
        for suffix, format_table in FORMATS.items():
            # Spreadsheets need the byte-order mark to read UTF-8.
            encoding = "utf-8-sig" if suffix == "csv" else "utf-8"
            contents[store.root / TABLES / f"{name}.{suffix}"] = format_table(table).encode(encoding)
    for path, content in contents.items():
        path.write(content)
    for name in OPTIONAL_TABLES:
        if name not in all_tables:
            for suffix in FORMATS:
                (store.root / TABLES / f"{name}.{suffix}").remove()

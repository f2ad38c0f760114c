"""report.html, and the tables beside it."""

import base64
from collections.abc import Mapping
from importlib.resources import files

import jinja2
import numpy as np

from jttm.analysis.audit.errors import Audit, NothingToAudit, Viewpoint
from jttm.analysis.filtering import Distances, best_jtt_m_trials, distances_by_seed
from jttm.analysis.report import figures, provenance, tables
from jttm.analysis.report.audited import ROWS_SHOWN, errors_table
from jttm.analysis.report.formats import Table, as_csv, as_latex, as_markdown
from jttm.analysis.report.wording import cross_fitting_note, no_verdict, verdict_sentence
from jttm.analysis.selection import Selection
from jttm.trainables.errors import Damaged
from jttm.trainables.store.records import Trial
from jttm.trainables.store.store import PAGE, TABLES, Store

FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def write_page(
    store: Store,
    selection: Selection,
    report: tables.Json,
    searched: Mapping[str, object],
    importances: Mapping[str, Mapping[str, float]],
) -> None:
    """`searched` holds the dimensions that vary, and `importances` each method's share for them."""
    manifest = store.manifest()
    labels = manifest["recipe"]["labels"]
    all_tables = {
        "comparisons": tables.comparisons_table(report["comparisons"]),
        "winners": tables.winners_table(report),
        "drop": tables.drop_table(report),
        "front": tables.front_table(report),
        "trials": tables.trials_table("Validation accuracy (%) of every trial", report["trials"]),
        "compute": provenance.compute_table(store, selection.trials),
        "compute-by-method": provenance.method_compute_table(store, selection),
        "data": provenance.data_table(manifest),
        "settings": provenance.settings_table(manifest),
    }
    drawings: dict[str, str] = {}
    if report["scores"]:
        all_tables["scores"] = tables.scores_table(report, report["guessing"])
    if selection.best_trials:
        all_tables["groups"] = tables.groups_table(report)
        drawings |= {"groups": figures.groups(report), "history": figures.history_and_front(report, selection.floor)}
        if searched:
            drawings["slices"] = figures.slices(report, searched)
        if importances:
            drawings["importances"] = figures.importances(report, importances)
    filtering = []
    for trial in best_jtt_m_trials(selection):
        try:
            by_seed = distances_by_seed(store, trial)
        except Damaged as damage:
            report["warnings"].append(str(damage))
            continue
        filtering.append(trial["method"])
        all_tables[f"outliers-{trial['method']}"] = _outliers_table(trial, by_seed, labels)
        drawings[f"distances-{trial['method']}"] = figures.distances(by_seed[0], labels)
    try:
        audit = Audit.of(store, Viewpoint.of(store))
        top = list(audit.records(audit.ranked()[:ROWS_SHOWN]))
        all_tables["audit"] = errors_table(audit.viewpoint._asdict(), top)
    except NothingToAudit:
        pass
    except Damaged as damage:
        if str(damage) not in report["warnings"]:
            report["warnings"].append(str(damage))
    all_tables = {name: table for name, table in all_tables.items() if table.rows}

    template = (files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True, trim_blocks=True)
        .from_string(template)
        .render(
            report=report,
            planned=sum(plan["trials"] for plan in manifest["searches"].values()),
            model=provenance.model_name(manifest),
            verdicts=[(own["verdict"], verdict_sentence(own)) for own in report["comparisons"]],
            no_verdict=no_verdict(report["untested"]),
            tables=all_tables,
            figures={name: base64.b64encode(svg.encode()).decode() for name, svg in drawings.items()},
            filtering=filtering,
            cross_fitting=cross_fitting_note(report["methods"]),
        )
    )
    _write_files(store, page, all_tables)


def _outliers_table(trial: Trial, by_seed: list[Distances], labels: list[str]) -> Table:
    errors = sum(np.bincount(own.labels[own.errors], minlength=len(labels)) for own in by_seed)
    outliers = sum(np.bincount(own.labels[own.outliers], minlength=len(labels)) for own in by_seed)
    counts = [
        ("class", *own) for own in zip(labels, np.ravel(errors).tolist(), np.ravel(outliers).tolist(), strict=True)
    ]
    assert trial["errors"] and trial["outliers"]
    by_group = trial["errors"]["groups"]
    counts += [("group", name, count, trial["outliers"]["groups"][name]) for name, count in by_group.items()]
    return tables.outliers_table(trial["method"], counts)


def _write_files(store: Store, page: str, all_tables: Mapping[str, Table]) -> None:
    contents = {store.root / PAGE: page.encode()}
    for name, table in all_tables.items():
        for ending, write in FORMATS.items():
            # Spreadsheets need the byte-order mark to read UTF-8.
            encoding = "utf-8-sig" if ending == "csv" else "utf-8"
            contents[store.root / TABLES / f"{name}.{ending}"] = write(table).encode(encoding)
    for place, content in contents.items():
        place.write(content)
    for name in ("comparisons", "scores", "drop", "groups", "winners"):  # an extended study can lose these
        if name not in all_tables:
            for ending in FORMATS:
                (store.root / TABLES / f"{name}.{ending}").remove()

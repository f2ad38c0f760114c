"""`jttm audit`: rank stage 1's errors, draw a blind sample of them, or read that sample back after review."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jttm.analysis.audit.errors import Audit, AuditSettings
from jttm.analysis.report.formats import spreadsheet_text
from jttm.analysis.results import Audited
from jttm.study.commands.review_sheet import read_sheet, write_sheet
from jttm.study.io.chunks import Record
from jttm.study.io.writing import require_output_path, require_replaceable, row_writer
from jttm.trainables.errors import InputError
from jttm.trainables.store.store import Store


def audit_study(
    store: Store, out: Path | None, sample: Path | None, review: Path | None, options: dict[str, Any], overwrite: bool
) -> Audited:
    """Write the requested files, and return what `jttm audit --json` prints.

    `options` holds the seed, epoch and threshold, each of which is None for its default.
    """
    _require_valid_arguments(store, out, sample, review, options)
    warnings: list[str] = []
    if review:
        audit, rates = read_sheet(store, review, warnings)
    else:
        audit = Audit.of(store, AuditSettings.of(store, **options))
        rates = None
    if out and not overwrite:
        require_replaceable(out, audit.columns, _unedited_row_test(audit))
    sample_size = write_sheet(audit, sample) if sample else None
    errors = list(audit.records(audit.ranked()))
    if out:
        with row_writer(out, audit.columns) as write:
            for record in errors:
                write(dict(record))
    return {
        "seed": audit.settings.seed,
        "epoch": audit.settings.epoch,
        "threshold": audit.settings.threshold,
        "threshold_scale": audit.settings.threshold_scale,
        "rows": len(audit.predicted),
        "outliers": int(audit.seen.outliers.sum()),
        "errors": errors,
        "sampled": sample_size,
        "review": rates,
        "warnings": warnings,
    }


def _unedited_row_test(audit: Audit) -> Callable[[Record], bool]:
    """Return a test of whether a row is from an earlier `--out` of this study, with its columns and label unchanged."""
    train = audit.store.split("train")
    names = list(map(spreadsheet_text, audit.store.manifest().labels))
    label_of_row = {str(row): names[label] for row, label in zip(train.rows, train.labels, strict=True)}
    columns = list(map(spreadsheet_text, audit.columns))

    def is_unedited(record: Record) -> bool:
        has_same_columns = list(map(spreadsheet_text, record)) == columns
        return has_same_columns and spreadsheet_text(str(record["label"])) == label_of_row.get(str(record["row"]))

    return is_unedited


def _require_valid_arguments(
    store: Store, out: Path | None, sample: Path | None, review: Path | None, options: dict[str, Any]
) -> None:
    """Raise InputError if the arguments conflict, or if an output would overwrite an input or a sheet."""
    data = store.manifest().spec.data
    if review and (sample or any(value is not None for value in options.values())):
        raise InputError(
            "--review takes its seed, epoch and threshold from the sheet; "
            "leave out --seed, --epoch, --threshold and --sample"
        )
    if out:
        inputs = [str(source) for source in (review, data.corrections, *data.sources().values()) if source]
        require_output_path(out, "--out", inputs)
    if sample:
        require_output_path(sample, "--sample", [])
        if sample.exists():
            raise InputError(f"--sample needs a new file, but {sample} exists and may hold answers; use another name")
        if out and out.resolve() == sample.resolve():
            raise InputError(f"--sample and --out both name {sample}; give each a separate file")

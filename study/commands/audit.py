"""`jttm audit`: the ranked errors, the blind sample and its review."""

from pathlib import Path
from typing import Any

from jttm.analysis.audit.errors import Audit, Viewpoint
from jttm.study.commands.review_sheet import read_sheet, write_sheet
from jttm.study.io.writing import check_out, row_writer
from jttm.trainables.errors import InputError
from jttm.trainables.store.store import Store


def audit_study(
    store: Store, out: Path | None, sample: Path | None, review: Path | None, chosen: dict[str, Any]
) -> dict[str, Any]:
    """`chosen` holds the seed, epoch and threshold, each of which may be None."""
    data = store.manifest()["settings"]["data"]
    inputs = [str(source) for source in (review, data["train"], data["validation"], data["test"]) if source]
    if review and (sample or any(value is not None for value in chosen.values())):
        raise InputError("--review takes its seed, epoch and threshold from the sheet, and draws no new sample")
    if out:
        check_out(out, "--out", inputs)
    if sample:
        check_out(sample, "--sample", [])
        if sample.exists() or (out and out.resolve() == sample.resolve()):
            raise InputError(f"--sample needs a new file of its own, so that no answers are lost, not {sample}")

    warnings: list[str] = []
    audit, rates = (
        read_sheet(store, review, warnings) if review else (Audit.of(store, Viewpoint.of(store, **chosen)), None)
    )
    sampled = write_sheet(audit, sample) if sample else None
    errors = list(audit.records(audit.ranked()))
    if out:
        with row_writer(out, audit.columns) as write:
            for record in errors:
                write(record)
    return audit.viewpoint._asdict() | {
        "rows": len(audit.predicted),
        "outliers": int(audit.seen.outliers.sum()),
        "errors": errors,
        "sampled": sampled,
        "review": rates,
        "warnings": warnings,
    }

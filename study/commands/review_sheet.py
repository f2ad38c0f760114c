"""Write and read the sheet on which a user reviews a blind sample of stage 1's errors.

The user fills in the column `wrong`. The column `sample` holds a stamp, from which the sample can be drawn again.
"""

import re
from pathlib import Path
from typing import cast

import numpy as np

from jttm.analysis.audit.errors import Audit, AuditSettings
from jttm.analysis.audit.review import blind_sample, review_rates
from jttm.analysis.results import Review
from jttm.study.io.columns import Columns, read_columns
from jttm.study.io.writing import row_writer
from jttm.trainables.errors import InputError
from jttm.trainables.methods.outliers import THRESHOLD_RULES
from jttm.trainables.spec import ThresholdScale
from jttm.trainables.store.files import digest
from jttm.trainables.store.store import Store

ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(("no", "n", "false", "0", "0.0"), False)
REQUIRED_COLUMNS = dict.fromkeys(("row", "wrong", "sample"), "`jttm audit --sample` writes it")
# The stamp ends in a letter, because a spreadsheet increments a final number when a cell is dragged.
_STAMP = re.compile(
    rf"seed (\d{{1,18}}), epoch (\d{{1,4}}), ({'|'.join(THRESHOLD_RULES)}) (\d+\.?\d*(?:e[+-]\d+)?), id [0-9a-f]+x"
)


def write_sheet(audit: Audit, path: Path) -> int:
    """Write a blind sample, and return its number of rows.

    The sheet has no distance, prediction or group, since those would reveal which rows are outliers.
    """
    indices = blind_sample(audit.seen, audit.settings.seed)
    shown_columns = ["row", *audit.texts, "label"]
    review_cells = {"wrong": "", "sample": _make_stamp(audit)}
    with row_writer(path, [*shown_columns, *review_cells]) as write:
        for record in audit.records(indices):
            write({name: cell for name, cell in record.items() if name in shown_columns} | review_cells)
    return len(indices)


def read_sheet(store: Store, path: Path, warnings: list[str]) -> tuple[Audit, Review]:
    """Return the audit that a filled sheet was drawn from, and its rates of wrong labels. Append to `warnings`."""
    sheet = read_columns(str(path), REQUIRED_COLUMNS, (), warnings)
    audit = _rebuild_audit(store, sheet)
    row_numbers = store.split("train").rows
    indices = blind_sample(audit.seen, audit.settings.seed).tolist()
    index_of_row = {str(row_numbers[index]): index for index in indices}
    answers = _read_answers(sheet, index_of_row, _make_stamp(audit))
    if not answers:
        raise InputError(f"{path} has no answers; write yes or no in its column `wrong`")
    if unanswered := len(index_of_row) - len(answers):
        warnings.append(f"{unanswered} of the sample's {len(index_of_row)} rows have no answer, and are not counted")
    return audit, review_rates(audit.seen, answers)


def _read_answers(sheet: Columns, index_of_row: dict[str, int], expected_stamp: str) -> dict[int, bool]:
    """Return whether each answered row's label is wrong, by the row's index in the training split."""
    answers: dict[int, bool] = {}
    lines = zip(sheet.values["row"], sheet.values["wrong"], sheet.values["sample"], strict=True)
    for line, cells in enumerate(lines):
        row, answer, stamp = ("" if cell is None else str(cell).strip() for cell in cells)
        place = sheet.place(line)
        if stamp != expected_stamp:
            raise InputError(
                f"{place}: `sample` does not match this study's current stage 1; "
                "use the study that the sheet was drawn from, or draw a new sheet with --sample"
            )
        index = index_of_row.get(row.removesuffix(".0"))
        if index is None:
            raise InputError(f"{place}: row {row[:40]!r} is not in the sample; restore its number, or remove the line")
        if not answer:
            continue
        is_wrong = ANSWERS.get(answer.lower())
        if is_wrong is None:
            raise InputError(f"{place}: `wrong` must be yes, no or empty, not {answer[:40]!r}")
        if index in answers and answers[index] != is_wrong:
            raise InputError(f"{place}: row {row} has the opposite answer on an earlier line; keep one of the two")
        answers[index] = is_wrong
    return answers


def _rebuild_audit(store: Store, sheet: Columns) -> Audit:
    """Return the audit with the seed, epoch and threshold in the sheet's first stamp."""
    stamp = str(sheet.values["sample"][0]).strip() if len(sheet) else ""
    match = _STAMP.fullmatch(stamp)
    if match is None:
        raise InputError(
            f"{sheet.source}: the column `sample` is not as `jttm audit --sample` wrote it; "
            "restore it from the original sheet"
        )
    scale = cast(ThresholdScale, match[3])
    threshold = float(THRESHOLD_RULES[scale].check(float(match[4]), f"{sheet.source}: the threshold in `sample`"))
    settings = AuditSettings.of(store, seed=int(match[1]), epoch=int(match[2]))
    return Audit.of(store, settings._replace(threshold=threshold, threshold_scale=scale))


def _make_stamp(audit: Audit) -> str:
    """Return the audit's settings, with a hash of the training data and of which rows are errors and outliers."""
    seed, epoch, threshold, scale = audit.settings
    errors = np.flatnonzero(audit.seen.errors).tolist()
    outliers = np.flatnonzero(audit.seen.outliers).tolist()
    fingerprint = audit.store.manifest().fingerprints["train"]
    sample_id = digest([fingerprint, [errors, outliers]])[:8]
    return f"seed {seed}, epoch {epoch}, {scale} {threshold!r}, id {sample_id}x"

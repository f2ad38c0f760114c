"""The sheet on which a user reviews a blind sample of stage 1's errors."""

import re
from pathlib import Path
from typing import Any, cast

import numpy as np

from jttm.analysis.audit.errors import Audit, Viewpoint
from jttm.analysis.audit.review import blind_sample, review_rates
from jttm.study.io.columns import Columns, read_columns
from jttm.study.io.writing import row_writer
from jttm.trainables.config.study_config import ThresholdScale, digest
from jttm.trainables.errors import InputError
from jttm.trainables.store.store import Store

ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(("no", "n", "false", "0", "0.0"), False)
# It ends in a letter, or a spreadsheet would count it up when a cell is dragged.
_STAMP = re.compile(
    r"seed (\d{1,18}), epoch (\d{1,4}), (quantile|distance|paper) (\d+\.?\d*(?:e[+-]\d+)?), id [0-9a-f]+x"
)


def write_sheet(audit: Audit, path: Path) -> int:
    """Return its number of rows. It holds nothing that tells an outlier: no distance, prediction or group."""
    places, names = blind_sample(audit.seen, audit.viewpoint.seed), ["row", *audit.texts, "label"]
    to_fill = {"wrong": "", "sample": _stamp(audit)}
    with row_writer(path, [*names, *to_fill]) as write:
        for record in audit.records(places):
            write({name: record[name] for name in names} | to_fill)
    return len(places)


def read_sheet(store: Store, path: Path, warnings: list[str]) -> tuple[Audit, dict[str, Any]]:
    """The audit that the sheet was drawn from, and the rates of its answers."""
    required = dict.fromkeys(("row", "wrong", "sample"), "a sheet of `jttm audit --sample` has it")
    sheet = read_columns(str(path), required, (), warnings)
    audit = _drawn_from(store, sheet)
    rows, stamp = store.split("train").rows, _stamp(audit)
    sampled = {str(rows[place]): place for place in blind_sample(audit.seen, audit.viewpoint.seed).tolist()}
    answers: dict[int, bool] = {}
    for line, cells in enumerate(zip(*(sheet.values[name] for name in required), strict=True)):
        row, answer, own_stamp = ("" if cell is None else str(cell).strip() for cell in cells)
        if own_stamp != stamp:
            raise InputError(f"{sheet.place(line)}: its `sample` is not of this study's stage 1 as it is now")
        if (place := sampled.get(row.removesuffix(".0"))) is None:
            raise InputError(f"{sheet.place(line)}: row {row[:40]!r} is not in the sample")
        if answer and answer.lower() not in ANSWERS:
            raise InputError(f"{sheet.place(line)}: `wrong` must be yes, no or empty, not {answer[:40]!r}")
        if answer and answers.setdefault(place, ANSWERS[answer.lower()]) != ANSWERS[answer.lower()]:
            raise InputError(f"{sheet.place(line)}: row {row} has an earlier line with the opposite answer")
    if not answers:
        raise InputError(f"{path} has no answers: write yes or no in its column `wrong`")
    if open_rows := len(sampled) - len(answers):
        warnings.append(f"{open_rows} of the sample's {len(sampled)} rows have no answer, and are not counted")
    return audit, review_rates(audit.seen, answers)


def _drawn_from(store: Store, sheet: Columns) -> Audit:
    found = _STAMP.fullmatch(str(sheet.values["sample"][0]).strip()) if len(sheet) else None
    if found is None:
        raise InputError(f"{sheet.source}: its column `sample` is not as `jttm audit --sample` wrote it")
    seed, epoch, scale, threshold = found.groups()
    viewpoint = Viewpoint.of(
        store, int(seed), int(epoch), float(threshold) if scale == store.study_config().threshold_scale else None
    )
    return Audit.of(store, viewpoint._replace(threshold=float(threshold), threshold_scale=cast(ThresholdScale, scale)))


def _stamp(audit: Audit) -> str:
    seed, epoch, threshold, scale = audit.viewpoint
    kinds = [np.flatnonzero(own).tolist() for own in (audit.seen.errors, audit.seen.outliers)]
    identity = digest([audit.store.study_config().fingerprints["train"], kinds])[:8]
    return f"seed {seed}, epoch {epoch}, {scale} {threshold!r}, id {identity}x"

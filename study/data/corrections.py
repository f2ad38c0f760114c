"""Apply `data.corrections`: a sheet from `jttm audit --out` in which the user has changed some labels."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jttm.study.data.categories import Categorical, name_key, plain_name, read_categories, spelling
from jttm.study.data.numbers import as_number
from jttm.study.data.rows import Rows
from jttm.study.data.tables import Tables
from jttm.study.io.chunks import ReadOptions
from jttm.study.io.columns import Columns
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.spec import Data

REQUIRED_COLUMNS = dict.fromkeys(("row", "label"), "data.corrections is a sheet from `jttm audit --out`")

_LOST_CHARACTERS = re.compile(r"[?\x80-\U0010ffff]+")


def apply_corrections(train: Rows, data: Data, tables: Tables, labels: Sequence[str], warnings: list[str]) -> Rows:
    """Return the training rows with the sheet's labels, and without those whose label it leaves empty."""
    assert data.corrections
    text_columns = [name for name in data.text if name_key(name) not in REQUIRED_COLUMNS]
    chunks = tables.chunks(replace(data, dataset=None), data.corrections, ReadOptions(list(REQUIRED_COLUMNS), warnings))
    sheet = Columns.of(data.corrections, chunks, REQUIRED_COLUMNS, text_columns)
    corrected = _read_labels(sheet, train, labels, data.text)
    old_labels = [train.parts[0].values[code] for code in train.parts[0].codes.tolist()]
    new_labels = Categorical.of(corrected.get(index, label) for index, label in enumerate(old_labels))
    kept = np.flatnonzero(new_labels.where(bool))
    changed = sum(label not in (None, old_labels[index]) for index, label in corrected.items())
    warnings.append(f"train: data.corrections changes {changed:,} labels and drops {len(train) - len(kept):,} rows")
    return replace(train, parts=[new_labels, *train.parts[1:]]).take(kept)


def _read_labels(sheet: Columns, train: Rows, labels: Sequence[str], text: Sequence[str]) -> dict[int, str | None]:
    """Return the sheet's labels by the rows' indices in `train`."""
    lines = range(len(sheet))
    index_of_row = {str(row): index for index, row in enumerate(train.rows.tolist())}
    # A CSV file from `audit` has an apostrophe before a label that a spreadsheet would run as a formula.
    by_spelling: dict[str, str | None] = {"": None}
    by_spelling |= {name_key(prefix + label): label for prefix in ("'", "") for label in labels}
    numbers, written = (read_categories(sheet, name, lines) for name in REQUIRED_COLUMNS)
    corrected: dict[int, str | None] = {}
    for line in lines:
        row, label = ((column.values[column.codes[line]] or "").strip() for column in (numbers, written))
        place = sheet.place(line)
        if row not in index_of_row:
            raise InputError(
                f"{place}: row {row[:40]!r} is not a training row of this study; use the data and the splits of the "
                "study that was audited"
            )
        index = index_of_row[row]
        for name, column in zip(text, train.texts, strict=True):
            if name in sheet.values.keys() - REQUIRED_COLUMNS and _differs(sheet.values[name][line], column[index]):
                raise InputError(
                    f"{place}: {name!r} differs from that of row {row} in {train.source}; the data has changed since "
                    "the audit, or the sheet's columns were sorted separately"
                )
        if label not in labels and name_key(label) not in by_spelling:
            raise InputError(f"{place}: {unknown_name('label', label[:60], labels)}. An empty label drops the row")
        new_label = label if label in labels else by_spelling[name_key(label)]
        if corrected.setdefault(index, new_label) != new_label:
            raise InputError(f"{place}: row {row} has another label on an earlier line; keep one of the two")
    return corrected


def _differs(cell: object, text: str) -> bool:
    """Compare whole texts. A spreadsheet may change spaces and numbers, and write "?" for what it cannot encode."""
    written, text = (plain_name(each or "").lstrip("' ") for each in (spelling(cell), spelling(text)))
    if written.count("?") > text.count("?"):
        written, text = (_LOST_CHARACTERS.sub("?", each) for each in (written, text))
    is_same_number = (
        any(map(str.isdigit, text)) and as_number(text) is not None and as_number(text) == as_number(written)
    )
    return written not in ("", text) and not is_same_number

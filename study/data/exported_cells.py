"""Read the cells in which spreadsheets and annotation tools say which label a row has, or that it has none."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jttm.study.data.categories import name_key, single_value
from jttm.study.data.multi_label import label_columns
from jttm.study.io.chunks import Chunk, column_key
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Data

# What a failed formula leaves in a cell. A CSV file has them in the language of the program that saved it.
ERROR_VALUES = frozenset(
    {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
    | {"#NV", "#WERT!", "#BEZUG!", "#N/D", "#VALOR!", "#¡VALOR!", "#¡REF!", "#VALEUR!", "#N/B", "#Н/Д"}  # noqa: RUF001
)
REJECTIONS = frozenset({"reject", "rejected", "ignore", "ignored", "discarded", "skipped"})
MAX_VERDICTS = 6  # A column `answer` with more values holds answers to questions.

_FLAG_COLUMN = re.compile("cats|.*(label|class|categor).*")
# Prodigy writes `answer`, Mechanical Turk `AssignmentStatus`, and Argilla `label.responses.status`.
_VERDICT_COLUMN = re.compile(r"answer|status|.*(assignment|annotation|label|review|response)s?\W?status")


def as_meant(chunk: Chunk, label: str, warnings: list[str]) -> Chunk:
    """Return the chunk with error values as missing, and an object of flags as its true keys."""
    for index, name in enumerate(chunk.names):
        if column_key(name) == column_key(label) or _FLAG_COLUMN.fullmatch(column_key(name)):
            cells = chunk.column(index)
            if dict in map(type, cells):
                chunk = chunk.with_column(name, list(map(_true_keys, cells)))

    def read_column(index: int) -> list[Any]:
        cells = chunk.column(index)
        with suppress(TypeError):  # A list or an object cannot be looked up, and no spreadsheet writes one.
            if errors := ERROR_VALUES.intersection(cells):
                name = Path(chunk.source).name
                warnings.append(f"{name}: the error value {min(errors)} in {chunk.names[index]!r} is read as missing")
                return [None if cell in errors else cell for cell in cells]
        return cells

    return replace(chunk, column=read_column)


def _true_keys(cell: Any) -> Any:
    """Turn spaCy's `{"A": 1.0, "B": 0.0}` into "A", or into a list if not exactly one flag is set."""
    if not isinstance(cell, dict) or not cell or not all(flag in (0, 1, None) for flag in cell.values()):
        return cell
    keys = [key for key, flag in cell.items() if flag]
    return keys[0] if len(keys) == 1 else keys


def unlabel_rejected(chunks: Iterable[Chunk], data: Data, warnings: list[str]) -> Iterator[Chunk]:
    """Remove the label of each row that an annotation tool marks as rejected, so that the row is dropped."""
    label_keys = list(map(column_key, label_columns(data.label)))
    read_keys = {*label_keys, *map(column_key, data.text)}
    counts: dict[str, int] = {}
    for chunk in chunks:
        labels = [position for position in map(chunk.find, label_keys) if position is not None]
        for index, key in enumerate(map(column_key, chunk.names)):
            if not labels or key in read_keys or not _VERDICT_COLUMN.fullmatch(key):
                continue
            verdicts = [_verdict(cell) for cell in chunk.column(index)]
            rejected = [verdict in REJECTIONS for verdict in verdicts]
            if not any(rejected) or (key == "answer" and len(set(verdicts)) > MAX_VERDICTS):
                continue
            if key == "status":  # It may be the status of an order or a claim.
                row = rejected.index(True)
                raise InputError(
                    f"{chunk.source}, {chunk.unit} {chunk.numbers[row]}: {chunk.names[index]!r} is {verdicts[row]!r}; "
                    "if that is about the label, remove such rows, and otherwise set data.verbatim: true",
                    "data.verbatim",
                )
            mark = f"{Path(chunk.source).name}: rows that {chunk.names[index]!r} marks as rejected lose their label"
            counts[mark] = counts.get(mark, 0) + sum(rejected)
            for label in labels:
                cells = zip(chunk.column(label), rejected, strict=True)
                kept = [None if is_rejected else cell for cell, is_rejected in cells]
                chunk = chunk.with_column(chunk.names[label], kept)
        yield chunk
    warnings.extend(f"{mark}: {count:,}" for mark, count in counts.items())


def _verdict(cell: Any) -> str:
    return name_key(str(single_value(cell))).rstrip(".")

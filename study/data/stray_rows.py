"""Find rows that are not data: further header rows, a header among the rows, totals, and texts cut at a comma."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jttm.study.data.categories import Categorical, label_key
from jttm.study.io.chunks import Chunk, column_key
from jttm.study.io.columns import Columns
from jttm.study.io.header import ROWS_SEARCHED, cell_kind, usual_kind
from jttm.trainables.errors import InputError
from jttm.trainables.spec import Data

MAX_HEADER_ROWS = 3  # below the first
MIN_ROWS = 20  # In a smaller table, a label of one row is not unusual.
MAX_RARE_LABELS = 3  # With more labels of one or two rows, the table has a long tail of classes.
MIN_LONE_SHARE = 0.7  # If this share of the labels have a blank cell below, they may have been merged cells.

_TOTAL = re.compile(r"(grand |sub ?)?total[aes]?|total général|totaal|sum(me)?|gesamt\w*|итого|всего|合计|总计|合計")
_QUALTRICS_ID = '{"ImportId"'


def without_header_rows(chunks: Iterable[Chunk], warnings: list[str]) -> Iterator[Chunk]:
    """Leave out the rows below each file's header that are clearly part of it, as a survey's export has them."""
    source = None
    for chunk in chunks:
        count = _count_header_rows(chunk) if chunk.source != source and chunk.objects is None else 0
        source = chunk.source
        if count:
            place = f"{chunk.unit} {chunk.numbers[count]}"
            warnings.append(f"{Path(source).name}: the header has {count + 1} rows, so the data starts in {place}")
        yield _without_first_rows(chunk, count) if count else chunk


def _without_first_rows(chunk: Chunk, count: int) -> Chunk:
    return replace(chunk, numbers=chunk.numbers[count:], column=lambda index: chunk.column(index)[count:])


def _count_header_rows(chunk: Chunk) -> int:
    """Count rows up to the last that has two signs of a header. None may share a value with the rows below it."""
    if len(chunk.numbers) <= 2 * MAX_HEADER_ROWS:
        return 0
    signs = [0] * MAX_HEADER_ROWS
    for index, name in enumerate(chunk.names):
        cells = ["" if cell is None else str(cell) for cell in chunk.column(index)[:ROWS_SEARCHED]]
        below = set(cells[MAX_HEADER_ROWS:]) - {""}
        has_numbers = set(map(cell_kind, below)) == {"number"}
        for row, cell in enumerate(cells[: len(signs)]):
            if cell in below and len(below) > 1:
                del signs[row:]
                break
            signs[row] += cell.startswith(_QUALTRICS_ID) or _is_name(cell, name)
            signs[row] += has_numbers and cell[:3].isalpha()
        if not signs:
            return 0
    return max((row + 1 for row, count in enumerate(signs) if count >= 2), default=0)


def _is_name(cell: object, name: str) -> bool:
    """Return whether a cell is a column's name, whatever its case and spaces."""
    return bool(name) and column_key(str(cell)).replace(" ", "") == column_key(name).replace(" ", "")


def refuse_cut_texts(chunks: Iterable[Chunk], data: Data) -> Iterator[Chunk]:
    """Yield the chunks. Raise InputError if the named column after the text seems to hold the rest of some texts.

    Such a cell starts with a space and a small letter and occurs once, in a column whose other cells are not sentences.
    """
    for chunk in chunks:
        position = chunk.find(column_key(data.text[-1]))
        is_split_at_commas = chunk.format.encoding and chunk.format.delimiter == "," and chunk.objects is None
        if is_split_at_commas and position is not None and position + 1 < len(chunk.names) and not data.extra_fields:
            cells = chunk.column(position + 1)
            if chunk.names[position + 1] and (row := _first_continuation(cells)) is not None:
                raise InputError(
                    f"{chunk.source}, line {chunk.numbers[row]}: {chunk.names[position + 1]!r} holds "
                    f"{cells[row][:60]!r}, so {data.text[-1]!r} may be cut at an unquoted comma; put quotes around "
                    "such texts or, if the cell is right, set data.extra_fields: ignore",
                    "data.extra_fields",
                )
        yield chunk


def _first_continuation(cells: list[Any]) -> int | None:
    counts = Counter(cells)
    spaced = [cell for cell in counts if cell and cell[0] == " " and cell.strip()]
    if not spaced or 2 * sum(map(counts.__getitem__, spaced)) > len(cells):
        return None
    others = [cell or "" for cell in cells if not cell or cell[0] != " "]
    known = set(map(column_key, others))
    rests = [cell for cell in spaced if cell.strip()[0].isalpha() and column_key(cell) not in known]
    return cells.index(rests[0]) if rests and usual_kind(others[:ROWS_SEARCHED]) != "sentence" else None


def refuse_stray_rows(columns: Columns, data: Data, is_training: bool) -> None:
    """Raise InputError for a labelled row that looks like a header or a row of totals.

    A label of one row is a sign only in training rows. In others, it is refused if no training row has it.
    """
    texts = columns.values.get(data.text[0])
    cells = columns.values.get(data.label)
    if not texts or not cells or not {list, tuple, dict}.isdisjoint(map(type, cells)):
        return
    _refuse_unmerged_labels(columns, cells)
    labels = Categorical.of(cells).mapped(label_key)
    left_out = [label for label, name in data.label_map.items() if name is None]
    dropped = {"", "-", *map(label_key, [*left_out, *(["-1"] if data.unlabelled is None else data.unlabelled)])}
    strays = _named_rows(texts, labels, data) + (_odd_rows(texts, labels) if is_training else [])
    for row in strays:
        is_known_as_data = row == 0 and columns.format.header_row is None
        if label_key(cells[row]) not in dropped and not is_known_as_data:
            raise InputError(
                f"{columns.place(row)} looks like {'a row of totals' if row == len(cells) - 1 else 'a header'}, with "
                f"{str(texts[row] or '')[:60]!r} as its text and {str(cells[row])[:60]!r} as its label; correct or "
                "remove it or, if it is data, set data.verbatim: true",
                "data.verbatim",
            )


def _refuse_unmerged_labels(columns: Columns, cells: list[Any]) -> None:
    """Raise InputError if labels seem to stand only in the first row of each run, as merged cells do in a CSV file."""
    if len(cells) < MIN_ROWS or cells[0] == "" or 2 * cells.count("") < len(cells):
        return
    is_blank = np.array([cell == "" for cell in cells])
    starts = np.flatnonzero(~is_blank[:-1] & is_blank[1:])
    if len(starts) > max(1, MIN_LONE_SHARE * (~is_blank).sum()):
        raise InputError(
            f"{columns.place(starts[0] + 1)} has no label, like most rows below a labelled one, as if merged cells "
            "were split; fill the labels in or, to drop those rows, set data.verbatim: true",
            "data.verbatim",
        )


def _named_rows(texts: list[Any], labels: Categorical, data: Data) -> list[int]:
    """Return the rows that repeat the columns' names, and the last row if it says that it is a total."""
    named = np.flatnonzero(labels.where(lambda label: _is_name(label, data.label))).tolist()
    rows = [row for row in named if _is_name(texts[row], data.text[0])]
    label = labels.values[labels.codes[-1]]
    is_total = _is_total(texts[-1]) or (_is_total(label) and labels.counts()[label] == 1)
    return [*rows, len(texts) - 1] if is_total else rows


def _odd_rows(texts: list[Any], labels: Categorical) -> list[int]:
    """Return the rows that have a label of their own, and come first or are unlike the other rows."""
    if len(texts) < MIN_ROWS:
        return []
    counts = np.bincount(labels.codes)
    step = max(1, len(texts) // ROWS_SEARCHED)
    text_kind = usual_kind([text for text in texts[::step] if text] or [""])
    label_kind = usual_kind([label for code in labels.codes[::step] if (label := labels.values[code])] or [""])
    has_long_tail = (counts < 3).sum() > MAX_RARE_LABELS
    single = np.flatnonzero(counts[labels.codes] == 1).tolist()
    odd = []
    for row in sorted({0, len(texts) - 1}.intersection(single)) if has_long_tail else single:
        has_odd_label = cell_kind(labels.values[labels.codes[row]]) != label_kind
        has_odd_text = cell_kind(texts[row]) != text_kind
        if has_long_tail:
            is_odd = has_odd_label if row == 0 else has_odd_text and not any(map(str.isalpha, str(texts[row] or "")))
        else:
            is_odd = row == 0 or has_odd_label or has_odd_text
        if is_odd:
            odd.append(row)
    return odd


def _is_total(cell: object) -> bool:
    return isinstance(cell, str) and bool(_TOTAL.fullmatch(cell.strip(" :").casefold()))

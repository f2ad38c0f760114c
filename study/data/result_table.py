"""Another trainer's results: a line for each prediction, or a line for each seed with its metrics."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from jttm.analysis.significance.results import HEADLINE_METRICS, Results, ScoredRows
from jttm.study.data.categories import Coded, in_order, look_alike, plain_name, spelling
from jttm.study.data.groups import MOST_GROUPS
from jttm.study.io.chunks import Chunk, Request, column_key
from jttm.study.io.columns import Columns, Places
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError, some

REQUIRED = dict.fromkeys(("method", "seed"), "every table of results has it")
PREDICTION_COLUMNS = ("row", "group", "correct")
OWN_COLUMNS = {column_key(name): name for name in (*REQUIRED, *PREDICTION_COLUMNS, *HEADLINE_METRICS)}
TOTALS = ("total", "totals", "grand total", "sum")
TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True)
class _Column:
    names: list[str]  # the distinct values
    codes: Ints  # each line's index into them

    def value(self, line: int) -> str:
        return self.names[int(self.codes[line])]


def table_results(table: Source) -> tuple[list[Results], list[str]]:
    """Each method's results, and warnings."""
    source, request = str(table), Request(list(REQUIRED))
    columns, place = _columns(read_chunks(table, request), source)
    is_by_row = any(name in columns for name in PREDICTION_COLUMNS)
    for name in (*REQUIRED, *(PREDICTION_COLUMNS if is_by_row else ())):
        if name not in columns:
            raise InputError(f"{source} has no column {name!r}; its columns are {some(list(columns), 30)}")
        if "" in columns[name].names:
            line = int(np.argmax(columns[name].codes == columns[name].names.index("")))
            raise InputError(f"{place(line)}: {name} is empty")
    if alike := look_alike(columns["method"].names):
        raise InputError(f"{source}: these methods look alike, but are spelt differently: {some(alike)}")
    if odd := [seed for seed in columns["seed"].names if not seed.removeprefix("-").isdecimal()]:
        raise InputError(f"{source}: the seed {odd[0]!r} is not a whole number; leave out rows of totals or means")
    last = len(columns["method"].codes) - 1
    if (
        columns["method"].value(last).casefold() in TOTALS
        and columns["method"].value(last - 1).casefold() not in TOTALS
    ):
        raise InputError(f"{place(last)} looks like a row of totals; leave it out")
    if is_by_row:
        return [_by_row(columns, method, source) for method in columns["method"].names], request.warnings
    results, warnings = _by_seed(columns, source)
    return results, request.warnings + warnings


def _columns(chunks: Iterable[Chunk], source: str) -> tuple[dict[str, _Column], Callable[[int], str]]:
    """Cells are numbered a chunk at a time, since a table of predictions can have many millions."""
    places = Places()
    indices: dict[str, dict[str, int]] = {}
    pieces: dict[str, list[tuple[int, Ints]]] = {}
    for chunk in chunks:
        titles = [OWN_COLUMNS.get(column_key(title), title.strip()) for title in chunk.names]
        wanted = [title for title in titles if title and not title.startswith(("Unnamed:", "__index_level"))]
        start, values = len(places.numbers), Columns.of(chunk.source, [chunk], REQUIRED, wanted).values
        places.add(chunk)
        for name, cells in values.items():
            index = indices.setdefault(name, defaultdict(itertools.count().__next__))
            texts = cells if set(map(type, cells)) == {str} else ["" if cell is None else str(cell) for cell in cells]
            pieces.setdefault(name, []).append((start, np.fromiter(map(index.__getitem__, texts), np.int64)))
    columns = {}
    for name, index in indices.items():
        is_whole = sum(len(piece) for _, piece in pieces[name]) == len(places.numbers)
        codes = np.full(len(places.numbers), 0 if is_whole else index[""])
        for start, piece in pieces.pop(name):
            codes[start : start + len(piece)] = piece
        columns[name] = Coded(list(index), codes)
    filled = np.flatnonzero(np.any([cells.where(str.strip) for cells in columns.values()], axis=0))
    if not filled.size:
        raise InputError(f"{source} holds no rows")
    if len(filled) < len(places.numbers):  # only delimited text and sheets come without their empty rows
        columns = {name: cells.take(filled) for name, cells in columns.items()}
    return {name: _encode(cells, name) for name, cells in columns.items()}, lambda line: places(int(filled[line]))


def _encode(cells: Coded, name: str) -> _Column:
    """Methods and groups keep the table's order; seeds and rows get one that all tables share."""
    plain = cells.mapped(
        lambda value: plain_name(str(spelling(value) if name in ("seed", "row", "correct") else value))
    )
    names = in_order(plain.values) if name in ("seed", "row") else plain.values
    index = {value: code for code, value in enumerate(names)}
    return _Column(names, np.array([index[value] for value in plain.values])[plain.codes])


def _by_row(columns: dict[str, _Column], method: str, source: str) -> Results:
    seed, row, group, verdicts = (columns[name] for name in ("seed", *PREDICTION_COLUMNS))
    for value in verdicts.names:
        if value.lower() not in TRUTHS:
            raise InputError(f"{source}: correct holds {value!r}; it must be 1 or 0, true or false")
    if len(group.names) > MOST_GROUPS:
        raise InputError(f"{source} has {len(group.names):,} groups, and the limit is {MOST_GROUPS:,}")
    lines = np.flatnonzero(columns["method"].codes == columns["method"].names.index(method))
    seeds, seed_of = np.unique(seed.codes[lines], return_inverse=True)
    row_of, group_of = row.codes[lines], group.codes[lines]

    # Every method and seed must have one line for each row and group that the table has anywhere.
    group_mask = np.zeros((len(row.names), len(group.names)), bool)
    group_mask[row.codes, group.codes] = True
    pairs = np.flatnonzero(group_mask)
    pair_of = np.searchsorted(pairs, row_of * len(group.names) + group_of)
    for index, code in enumerate(seeds):
        counts = np.bincount(pair_of[seed_of == index], minlength=len(pairs))
        if (counts != 1).any():
            odd = int(np.argmax(counts != 1))
            odd_row, odd_group = divmod(int(pairs[odd]), len(group.names))
            raise InputError(
                f"{source}: {method}, seed {seed.names[code]} has {counts[odd]} lines for row {row.names[odd_row]} of "
                f"group {group.names[odd_group]}; every method and seed needs one for each of the same test rows"
            )

    is_right = np.array([TRUTHS[value.lower()] for value in verdicts.names])[verdicts.codes[lines]]
    correct = np.zeros((len(seeds), len(row.names)), bool)
    correct[seed_of, row_of] = is_right
    if (differing := np.flatnonzero(correct[seed_of, row_of] != is_right)).size:
        line = int(lines[differing[0]])
        raise InputError(f"{source}: {method}, seed {seed.value(line)} has row {row.value(line)} both right and wrong")
    rows = ScoredRows(np.array(row.names), group.names, group_mask)
    return Results.of_predictions(method, [seed.names[code] for code in seeds], rows, correct)


def _by_seed(columns: dict[str, _Column], source: str) -> tuple[list[Results], list[str]]:
    method, seed = columns.pop("method"), columns.pop("seed")
    metrics, warnings = {}, []
    for name, column in columns.items():
        numbers = np.array(list(map(_number, column.names)))
        if np.isnan(numbers).all() and name not in HEADLINE_METRICS:
            warnings.append(f"the column {name} holds no accuracies, and is left out")
            continue
        if np.isnan(numbers).any():
            line = int(np.argmax(np.isnan(numbers[column.codes])))
            raise InputError(
                f"{source}: {name} of {method.value(line)}, seed {seed.value(line)} is {column.value(line)!r}, which "
                "is no accuracy from 0 to 1 (or 0 to 100)"
            )
        metrics[name] = numbers[column.codes]
    if not metrics:
        raise InputError(f"{source} needs the columns row, group and correct, or a column for each metric")
    warnings += _to_fractions(metrics)

    results = []
    for code, name in enumerate(method.names):
        lines = np.flatnonzero(method.codes == code)
        lines = lines[np.argsort(seed.codes[lines])]
        seeds = [seed.value(line) for line in lines.tolist()]
        if repeated := [own for own in seeds if seeds.count(own) > 1]:
            raise InputError(f"{source} has {name}, seed {repeated[0]} twice")
        results.append(Results(name, seeds, {metric: values[lines] for metric, values in metrics.items()}))
    return results, warnings


def _number(text: str) -> float:
    """NaN for what cannot be an accuracy. An accuracy has no thousands, so a comma is a decimal one."""
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return math.nan
    return (number / 100 if text.endswith("%") else number) if 0 <= number <= 100 else math.nan


def _to_fractions(metrics: dict[str, Floats]) -> list[str]:
    """A worst group of under 1% looks like a fraction, so it goes with the average beside it."""
    in_percent = {name for name, values in metrics.items() if values.max() > 1}
    if "average" in in_percent:
        in_percent |= {"worst_group"} & set(metrics)
    for name in in_percent:
        metrics[name] = metrics[name] / 100
    return [f"read as percentages: {', '.join(sorted(in_percent))}"] if in_percent else []

"""Read a table of results from another trainer, for `jttm compare`.

Every table has the columns `method` and `seed`. A table of predictions adds `row`, `group` and `correct`, with a line
for each test row and group. A table of metrics adds a column for each metric, with a line for each method and seed.
Here "line" is a row of the table, and "row" is a row of the test split.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from jttm.analysis.significance.results import HEADLINE_METRICS, Results, ScoredRows
from jttm.study.data.categories import Categorical, find_look_alikes, plain_name, sort_names, spelling
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.words import TOTAL_NAMES
from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.study.io.columns import Columns, Places
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.errors import InputError, list_names

REQUIRED_COLUMNS = dict.fromkeys(("method", "seed"), "every table of results needs it")
PREDICTION_COLUMNS = ("row", "group", "correct")
STANDARD_NAMES = {column_key(name): name for name in (*REQUIRED_COLUMNS, *PREDICTION_COLUMNS, *HEADLINE_METRICS)}
INDEX_COLUMN_PREFIXES = ("Unnamed:", "__index_level")  # what pandas calls a saved index
BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True)
class _Column:
    """A dictionary-encoded column of text."""

    names: list[str]  # the distinct values
    codes: Ints  # each line's index into `names`

    def value(self, line: int) -> str:
        return self.names[int(self.codes[line])]

    def lines_with(self, name: str) -> Ints:
        return np.flatnonzero(self.codes == self.names.index(name))


def read_result_table(table: Source) -> tuple[list[Results], list[str]]:
    """Return each method's results, and warnings."""
    source = str(table)
    request = ReadOptions(list(REQUIRED_COLUMNS))
    columns, place = _read_columns(read_chunks(table, request), source)
    has_predictions = any(name in columns for name in PREDICTION_COLUMNS)
    required = [*REQUIRED_COLUMNS, *PREDICTION_COLUMNS] if has_predictions else list(REQUIRED_COLUMNS)
    for name in required:
        if name not in columns:
            raise InputError(f"{source} has no column {name!r}; its columns are {list_names(list(columns), 30)}")
        if "" in columns[name].names:
            line = int(columns[name].lines_with("")[0])
            raise InputError(f"{place(line)}: {name} is empty; fill it in, or remove the line")
    _check_methods_and_seeds(columns["method"], columns["seed"], source, place)

    if has_predictions:
        return [_parse_predictions(columns, method, source) for method in columns["method"].names], request.warnings
    results, warnings = _parse_metrics(columns, source)
    return results, request.warnings + warnings


def _check_methods_and_seeds(methods: _Column, seeds: _Column, source: str, place: Callable[[int], str]) -> None:
    """Raise InputError for a method that is spelt in two ways, or a line that seems to hold totals or means."""
    if alike := find_look_alikes(methods.names):
        raise InputError(
            f"{source}: these methods look alike, but are spelt differently: {list_names(alike)}; use one spelling for each"
        )
    if invalid := [seed for seed in seeds.names if not seed.removeprefix("-").isdecimal()]:
        raise InputError(f"{source}: the seed {invalid[0]!r} is not a whole number; leave out rows of totals or means")
    last = len(methods.codes) - 1
    if methods.value(last).casefold() in TOTAL_NAMES and methods.value(last - 1).casefold() not in TOTAL_NAMES:
        raise InputError(f"{place(last)} looks like a row of totals; leave it out")


def _read_columns(chunks: Iterable[Chunk], source: str) -> tuple[dict[str, _Column], Callable[[int], str]]:
    """Return the columns without empty lines, and a function that gives a line's place in its file."""
    columns, places = _encode_chunks(chunks)
    has_content = np.any([column.where(str.strip) for column in columns.values()], axis=0)
    kept_lines = np.flatnonzero(has_content)
    if not kept_lines.size:
        raise InputError(f"{source} holds no rows")
    if len(kept_lines) < len(places.numbers):  # only the readers of delimited text and sheets skip empty lines
        columns = {name: column.take(kept_lines) for name, column in columns.items()}
    normalised = {name: _normalise_column(column, name) for name, column in columns.items()}
    return normalised, lambda line: places(int(kept_lines[line]))


def _encode_chunks(chunks: Iterable[Chunk]) -> tuple[dict[str, Categorical], Places]:
    """Encode every column as text, one chunk at a time, because a table of predictions can have millions of lines."""
    places = Places()
    code_tables: dict[str, dict[str, int]] = {}  # for each column; looking up a new text gives it the next code
    pieces: dict[str, list[tuple[int, Ints]]] = {}  # for each column, each chunk's first line and codes
    for chunk in chunks:
        titles = [STANDARD_NAMES.get(column_key(title), title.strip()) for title in chunk.names]
        wanted = [title for title in titles if title and not title.startswith(INDEX_COLUMN_PREFIXES)]
        cells_by_column = Columns.of(chunk.source, [chunk], REQUIRED_COLUMNS, wanted).values
        start = len(places.numbers)
        places.add(chunk)
        for name, cells in cells_by_column.items():
            if set(map(type, cells)) != {str}:
                cells = ["" if cell is None else str(cell) for cell in cells]
            code_of = code_tables.setdefault(name, defaultdict(itertools.count().__next__))
            chunk_codes = np.fromiter(map(code_of.__getitem__, cells), np.int64)
            pieces.setdefault(name, []).append((start, chunk_codes))

    line_count = len(places.numbers)
    columns = {}
    for name, code_of in code_tables.items():
        # A column is empty in the chunks that lack it.
        is_complete = sum(len(chunk_codes) for _, chunk_codes in pieces[name]) == line_count
        codes = np.full(line_count, 0 if is_complete else code_of[""])
        for start, chunk_codes in pieces.pop(name):
            codes[start : start + len(chunk_codes)] = chunk_codes
        columns[name] = Categorical(list(code_of), codes)
    return columns, places


def _normalise_column(column: Categorical, name: str) -> _Column:
    """Normalise the spelling of values. Seeds and rows are sorted, so that all tables have them in the same order."""
    if name in ("seed", "row", "correct"):
        column = column.mapped(lambda value: plain_name(str(spelling(value))))
    else:
        column = column.mapped(plain_name)
    names = sort_names(column.values) if name in ("seed", "row") else column.values
    code_of = {value: code for code, value in enumerate(names)}
    new_codes = np.array([code_of[value] for value in column.values])
    return _Column(names, new_codes[column.codes])


def _parse_predictions(columns: dict[str, _Column], method: str, source: str) -> Results:
    """Return one method's results from a table of predictions."""
    seeds, rows, groups, outcomes = (columns[name] for name in ("seed", "row", "group", "correct"))
    for value in outcomes.names:
        if value.lower() not in BOOLEANS:
            raise InputError(f"{source}: correct holds {value!r}; it must be 1 or 0, true or false")
    if len(groups.names) > MAX_GROUPS:
        raise InputError(f"{source} has {len(groups.names):,} groups, and the limit is {MAX_GROUPS:,}")
    lines = columns["method"].lines_with(method)
    seed_codes, seed_of_line = np.unique(seeds.codes[lines], return_inverse=True)
    seed_names = [seeds.names[code] for code in seed_codes]
    row_of_line = rows.codes[lines]

    # Every method and seed must have one line for each (row, group) pair that occurs anywhere in the table.
    group_mask = np.zeros((len(rows.names), len(groups.names)), bool)
    group_mask[rows.codes, groups.codes] = True
    pairs = np.flatnonzero(group_mask)
    pair_of_line = np.searchsorted(pairs, row_of_line * len(groups.names) + groups.codes[lines])
    for index, seed in enumerate(seed_names):
        counts = np.bincount(pair_of_line[seed_of_line == index], minlength=len(pairs))
        if (counts != 1).any():
            pair = int(np.argmax(counts != 1))
            row, group = divmod(int(pairs[pair]), len(groups.names))
            raise InputError(
                f"{source}: {method}, seed {seed} has {counts[pair]} lines for row {rows.names[row]} of group "
                f"{groups.names[group]}; give every method and seed exactly one line for each test row and group"
            )

    is_correct = np.array([BOOLEANS[value.lower()] for value in outcomes.names])[outcomes.codes[lines]]
    correct = np.zeros((len(seed_names), len(rows.names)), bool)
    correct[seed_of_line, row_of_line] = is_correct
    conflicting = np.flatnonzero(correct[seed_of_line, row_of_line] != is_correct)
    if conflicting.size:
        line = int(lines[conflicting[0]])
        raise InputError(
            f"{source}: {method}, seed {seeds.value(line)} marks row {rows.value(line)} as both correct and incorrect; "
            "give a row the same value in each of its groups"
        )
    scored_rows = ScoredRows(np.array(rows.names), groups.names, group_mask)
    return Results.of_predictions(method, seed_names, scored_rows, correct)


def _parse_metrics(columns: dict[str, _Column], source: str) -> tuple[list[Results], list[str]]:
    """Return each method's results from a table of metrics, and warnings."""
    methods = columns.pop("method")
    seeds = columns.pop("seed")
    metrics = {}
    warnings = []
    for name, column in columns.items():
        accuracies = np.array([_parse_accuracy(text) for text in column.names])[column.codes]
        is_invalid = np.isnan(accuracies)
        if is_invalid.all() and name not in HEADLINE_METRICS:
            warnings.append(f"the column {name} holds no accuracies, and is left out")
            continue
        if is_invalid.any():
            line = int(np.argmax(is_invalid))
            raise InputError(
                f"{source}: {name} of {methods.value(line)}, seed {seeds.value(line)} is {column.value(line)!r}; "
                "it must be an accuracy from 0 to 1, or from 0 to 100"
            )
        metrics[name] = accuracies
    if not metrics:
        raise InputError(f"{source} needs the columns row, group and correct, or a column for each metric")
    if percentages := _find_percentages(metrics):
        for name in percentages:
            metrics[name] = metrics[name] / 100
        warnings.append(f"these columns were read as percentages: {', '.join(percentages)}")

    results = []
    for method in methods.names:
        lines = methods.lines_with(method)
        lines = lines[np.argsort(seeds.codes[lines])]
        seed_names = [seeds.value(line) for line in lines.tolist()]
        if repeated := [seed for seed in seed_names if seed_names.count(seed) > 1]:
            raise InputError(f"{source} has {method}, seed {repeated[0]} twice; keep one line for each method and seed")
        results.append(Results(method, seed_names, {metric: values[lines] for metric, values in metrics.items()}))
    return results, warnings


def _parse_accuracy(text: str) -> float:
    """Parse a number from 0 to 100, or return NaN. A comma is a decimal point, since no accuracy reaches 1,000."""
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return math.nan
    if not 0 <= number <= 100:
        return math.nan
    return number / 100 if text.endswith("%") else number


def _find_percentages(metrics: dict[str, Floats]) -> list[str]:
    """Return the sorted names of the metrics that are given in percent."""
    names = {name for name, values in metrics.items() if values.max() > 1}
    # A worst-group accuracy below 1% looks like a fraction, so it is given the unit of the average.
    if "average" in names and "worst_group" in metrics:
        names.add("worst_group")
    return sorted(names)

"""Read a table of results from another trainer, for `jttm compare`.

Every table has the columns `method` and `seed`. A table of predictions adds `row`, `group` and `correct`, with a line
for each test row and group, and may add `weight`. A table of metrics adds a column for each metric, with a line for
each method and seed. Here "line" is a row of the table, and "row" is a row of the test split.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from jttm.analysis.significance.results import HEADLINE_METRICS, Results, ScoredRows
from jttm.study.data.categories import find_look_alikes, plain_name, sort_names, spelling
from jttm.study.data.groups import MAX_GROUPS
from jttm.study.data.words import TOTAL_NAMES
from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.study.io.columns import Columns, Places
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.trainables.data.split import Flags, Floats
from jttm.trainables.errors import InputError, list_names

REQUIRED_COLUMNS = dict.fromkeys(("method", "seed"), "every table of results needs it")
PREDICTION_COLUMNS = ("row", "group", "correct")
STANDARD_NAMES = {
    column_key(name): name for name in (*REQUIRED_COLUMNS, *PREDICTION_COLUMNS, "weight", *HEADLINE_METRICS)
}
INDEX_COLUMN_PREFIXES = ("Unnamed:", "__index_level")  # what pandas calls a saved index
BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def read_result_table(table: Source) -> tuple[list[Results], list[str]]:
    """Return each method's results, and warnings."""
    source = str(table)
    options = ReadOptions(list(REQUIRED_COLUMNS))
    places = Places()
    lines = _read_lines(read_chunks(table, options), places)
    if lines.empty:
        raise InputError(f"{source} holds no rows")
    has_predictions = any(name in lines for name in PREDICTION_COLUMNS)
    for name in [*REQUIRED_COLUMNS, *(PREDICTION_COLUMNS if has_predictions else ())]:
        if name not in lines:
            raise InputError(f"{source} has no column {name!r}; its columns are {list_names(list(lines), 30)}")
        # Seeds and rows are sorted, so that all tables have them in the same order.
        values = lines[name].unique().tolist()
        lines[name] = lines[name].cat.set_categories(sort_names(values) if name in ("seed", "row") else values)
        if "" in values:
            raise InputError(f"{places((lines[name] == '').idxmax())}: {name} is empty; fill it in, or remove the line")
    _check_methods_and_seeds(lines, source, places)
    parsed = _parse_predictions(lines, source) if has_predictions else _parse_metrics(lines, source, options.warnings)
    return parsed, options.warnings


def _read_lines(chunks: Iterable[Chunk], places: Places) -> pd.DataFrame:
    """Return the lines that are not empty, with every cell as text. The index is a line's position in `places`."""
    # A table of predictions can have millions of lines. With these caches, equal cells share one string.
    as_name = cache(plain_name)
    as_number = cache(lambda text: plain_name(str(spelling(text))))
    columns: dict[str, list[str]] = defaultdict(list)
    for chunk in chunks:
        titles = [STANDARD_NAMES.get(column_key(title), title.strip()) for title in chunk.names]
        wanted = [title for title in titles if title and not title.startswith(INDEX_COLUMN_PREFIXES)]
        for name, cells in Columns.of(chunk.source, [chunk], REQUIRED_COLUMNS, wanted).values.items():
            normalise = as_number if name in ("seed", "row", "correct") else as_name
            if set(map(type, cells)) != {str}:
                cells = ["" if cell is None else str(cell) for cell in cells]
            columns[name] += [""] * (len(places.numbers) - len(columns[name]))  # for earlier chunks without it
            columns[name] += map(normalise, cells)
        places.add(chunk)
    lines = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    lines = lines.fillna("").astype("category")
    return lines[(lines != "").any(axis=1)].copy()


def _check_methods_and_seeds(lines: pd.DataFrame, source: str, places: Places) -> None:
    """Raise InputError for a method that is spelt in two ways, or a line that seems to hold totals or means."""
    if alike := find_look_alikes(list(lines["method"].cat.categories)):
        raise InputError(
            f"{source}: these methods look alike, but are spelt differently: {list_names(alike)}; "
            "use one spelling for each"
        )
    if invalid := [seed for seed in lines["seed"].cat.categories if not seed.removeprefix("-").isdecimal()]:
        raise InputError(f"{source}: the seed {invalid[0]!r} is not a whole number; leave out rows of totals or means")
    if [method.casefold() in TOTAL_NAMES for method in lines["method"].tail(2)] == [False, True]:
        raise InputError(f"{places(lines.index[-1])} looks like a row of totals; leave it out")


def _parse_predictions(lines: pd.DataFrame, source: str) -> list[Results]:
    """Return each method's results from a table of predictions."""
    rows, groups, outcomes = (lines[name].cat for name in PREDICTION_COLUMNS)
    if invalid := [value for value in outcomes.categories if value.lower() not in BOOLEANS]:
        raise InputError(f"{source}: correct holds {invalid[0]!r}; it must be 1 or 0, true or false")
    if len(groups.categories) > MAX_GROUPS:
        raise InputError(f"{source} has {len(groups.categories):,} groups, and the limit is {MAX_GROUPS:,}")
    lines = lines.assign(correct=np.array([BOOLEANS[value.lower()] for value in outcomes.categories])[outcomes.codes])
    group_mask = np.zeros((len(rows.categories), len(groups.categories)), bool)
    group_mask[rows.codes, groups.codes] = True
    weights = _parse_weights(lines, source) if "weight" in lines else None
    scored_rows = ScoredRows(rows.categories.to_numpy(str), list(groups.categories), group_mask, weights=weights)

    pairs = lines.groupby(["row", "group"], observed=True).size().index
    correct: dict[str, dict[str, Flags]] = defaultdict(dict)
    for (method, seed), run in lines.groupby(["method", "seed"], observed=True):
        counts = run.groupby(["row", "group"], observed=True).size().reindex(pairs, fill_value=0)
        if (counts != 1).any():
            row, group = (counts != 1).idxmax()
            raise InputError(
                f"{source}: {method}, seed {seed} has {counts[row, group]} lines for row {row} of group {group}; "
                "give every method and seed exactly one line for each test row and group"
            )
        shares = run.groupby("row", observed=True)["correct"].mean()
        if conflicting := shares.index[~shares.isin([0, 1])].tolist():
            raise InputError(
                f"{source}: {method}, seed {seed} marks row {conflicting[0]} as both correct and incorrect; "
                "give a row the same value in each of its groups"
            )
        correct[method][seed] = shares.to_numpy(bool)
    return [
        Results.of_predictions(method, list(by_seed), scored_rows, np.stack(list(by_seed.values())))
        for method, by_seed in correct.items()
    ]


def _parse_weights(lines: pd.DataFrame, source: str) -> Floats | None:
    """Return each row's weight, or None if all are equal. A line may leave it to the row's other lines."""
    given = lines[lines["weight"] != ""]
    cells, rows = given["weight"].cat.remove_unused_categories().cat, given["row"].cat
    values = np.array([_parse_weight(text, source) for text in cells.categories])[cells.codes]
    weights = np.zeros(len(rows.categories))
    weights[rows.codes] = values
    is_wrong = weights == 0 if len(given) else np.zeros(len(weights), bool)
    is_wrong[rows.codes[values != weights[rows.codes]]] = True
    if is_wrong.any():
        row = rows.categories[int(is_wrong.argmax())]
        raise InputError(f"{source}: row {row} has no weight, or several; give each row one weight on all its lines")
    return weights if np.ptp(weights) else None


def _parse_weight(text: str, source: str) -> float:
    with suppress(ValueError):
        if 0 < (weight := float(text.replace(",", "."))) < math.inf:
            return weight
    raise InputError(f"{source}: weight holds {text!r}; it must be a number above 0")


def _parse_metrics(lines: pd.DataFrame, source: str, warnings: list[str]) -> list[Results]:
    """Return each method's results from a table of metrics. Append to `warnings`."""
    metrics = lines.drop(columns=["method", "seed"]).astype(object).map(_parse_accuracy)
    for name in list(metrics):
        is_invalid = metrics[name].isna()
        if is_invalid.all() and name not in HEADLINE_METRICS:
            warnings.append(f"the column {name} holds no accuracies, and is left out")
            del metrics[name]
        elif is_invalid.any():
            method, seed, cell = lines.loc[is_invalid.idxmax(), ["method", "seed", name]]
            raise InputError(
                f"{source}: {name} of {method}, seed {seed} is {cell!r}; "
                "it must be an accuracy from 0 to 1, or from 0 to 100"
            )
    if metrics.empty:
        raise InputError(f"{source} needs the columns row, group and correct, or a column for each metric")
    if percentages := _find_percentages(metrics):
        metrics[percentages] /= 100
        warnings.append(f"these columns were read as percentages: {', '.join(percentages)}")
    if (is_repeated := lines.duplicated(["method", "seed"])).any():
        method, seed = lines.loc[is_repeated.idxmax(), ["method", "seed"]]
        raise InputError(f"{source} has {method}, seed {seed} twice; keep one line for each method and seed")
    return [
        Results(method, list(runs["seed"]), {name: metrics[name][runs.index].to_numpy() for name in metrics})
        for method, runs in lines.sort_values("seed").groupby("method", observed=True)
    ]


def _parse_accuracy(text: str) -> float:
    """Parse a number from 0 to 100, or return NaN. A comma is a decimal point, since no accuracy reaches 1,000."""
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return math.nan
    if not 0 <= number <= 100:
        return math.nan
    return number / 100 if text.endswith("%") else number


def _find_percentages(metrics: pd.DataFrame) -> list[str]:
    """Return the sorted names of the metrics that are given in percent."""
    names = {name for name, values in metrics.items() if values.max() > 1}
    # A worst-group accuracy below 1% looks like a fraction, so it is given the unit of the average.
    if "average" in names and "worst_group" in metrics:
        names.add("worst_group")
    return sorted(names)

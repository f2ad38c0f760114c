"""`jttm predict`: label a file's rows with an exported model, a few thousand at a time."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from jttm.analysis.report.wording import printable
from jttm.study.config.loading import table_spec
from jttm.study.data.texts import cleaned, is_null, texts
from jttm.study.io.chunks import ReadOptions, Record
from jttm.study.io.columns import Columns, require_columns
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.study.io.writing import require_output_path, require_replaceable, row_writer
from jttm.study.results.export_description import Description, read_description
from jttm.study.results.table_classifier import TableClassifier
from jttm.trainables.errors import InputError

PREDICTION = "prediction"
PROBABILITY = "prediction_probability"
CLASS_PREFIX = "probability_"


def predict_table(
    folder: Path,
    source: Source,
    out: Path | None,
    *,
    progress: bool,
    trust_remote_code: bool,
    columns: Sequence[str] | None,
    encoding: str | None,
    overwrite: bool,
    probabilities: bool,
    collected: list[Record] | None,
) -> int:
    """Write each row of `source` with its prediction to `out` or standard output, and return the number of rows.

    The table is read twice, so that a bad row raises InputError before any output is written. With `collected`, the
    rows are appended to it in place of being written.
    """
    description = read_description(folder, trust_remote_code)
    if out:
        require_output_path(out, "--out", [source] if isinstance(source, str) else [])
    options = _read_options(description, columns, encoding)
    scan = _scan_table(source, options, description.clean)
    if out and not overwrite:
        require_replaceable(out, [PREDICTION, PROBABILITY], lambda row: list(row)[-2:] == [PREDICTION, PROBABILITY])
    if progress:
        _print_warnings([*options.warnings, *scan.warnings()])

    classifier = TableClassifier(folder, description, trust_remote_code)
    class_columns = [CLASS_PREFIX + label for label in classifier.labels] if probabilities else []
    if taken := [name for name in class_columns if name in scan.column_names]:
        raise InputError(f"{source} already has a column {taken[0]!r}, which predict would overwrite; rename it")
    names = [*scan.column_names, *class_columns, PREDICTION, PROBABILITY]
    writer = row_writer(out, names) if collected is None else nullcontext(collected.append)
    with writer as write, _show_progress(scan.rows, progress) as advance:
        for rows, _, text_columns in _read_texts(source, options, description.clean):
            for row, predicted, values in zip(rows, *classifier.classify(text_columns), strict=True):
                by_class = {name: round(float(value), 6) for name, value in zip(class_columns, values, strict=False)}
                decision = {PREDICTION: classifier.labels[predicted], PROBABILITY: round(float(values[predicted]), 6)}
                write(row | by_class | decision)
            advance(len(rows))
    if progress:
        _print_warnings(list(classifier.warnings()))
    return scan.rows


def _read_options(description: Description, columns: Sequence[str] | None, encoding: str | None) -> ReadOptions:
    """Return the options for reading the table. They are validated as the study-file keys of the same names are."""
    names = columns if columns is None or isinstance(columns, str) else list(columns)
    data = table_spec({"data": {"columns": names, "encoding": encoding}}, ()).data
    return ReadOptions(
        description.text,
        encoding=data.encoding,
        column_names=data.columns,
        text_column=description.text[-1],
        keeps_everything=True,
    )


def _print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(printable(f"Warning: {warning}"), file=sys.stderr)


@dataclass
class _Scan:
    """What the first pass over the table finds."""

    rows: int = 0
    column_names: dict[str, None] = field(default_factory=dict)
    empty_rows: int = 0
    first_empty_row: str = ""

    def warnings(self) -> Iterator[str]:
        if self.empty_rows:
            yield (
                f"a text is empty or missing in {self.empty_rows:,} of {self.rows:,} rows, the first in "
                f"{self.first_empty_row}; they are written with a prediction like the others"
            )


def _scan_table(source: Source, options: ReadOptions, clean: str | None) -> _Scan:
    """Validate every row and the column names."""
    scan = _Scan()
    for rows, columns, text_columns in _read_texts(source, options, clean):
        scan.rows += len(rows)
        scan.column_names |= dict.fromkeys(name for row in rows for name in row)
        empty = [row for row, cells in enumerate(zip(*text_columns, strict=True)) if not all(map(str.strip, cells))]
        if empty and not scan.empty_rows:
            scan.first_empty_row = columns.place.briefly(empty[0])
        scan.empty_rows += len(empty)
    for name in (PREDICTION, PROBABILITY):
        if name in scan.column_names:
            raise InputError(f"{source} already has a column {name!r}, which predict would overwrite; rename it")
    return scan


def _read_texts(
    source: Source, options: ReadOptions, clean: str | None
) -> Iterator[tuple[list[Record], Columns, list[list[str]]]]:
    """Yield each chunk's rows, its text columns as read, and its cleaned texts by column. A null text is empty."""
    required = dict.fromkeys(options.expected, "the model reads it")
    names_by_file: dict[str, dict[str, None]] = {}
    for chunk in read_chunks(source, options):
        names_by_file.setdefault(chunk.source, {}).update(dict.fromkeys(chunk.names))
        # A chunk of JSON rows may lack a key that other chunks have.
        columns = Columns.of(chunk.source, [chunk], required if chunk.objects is None else {}, required)
        all_rows = range(len(columns))
        for name in required:
            cells = columns.values.get(name, [None] * len(columns))
            columns.values[name] = ["" if is_null(cell) else cell for cell in cells]
        yield chunk.records(), columns, [cleaned(texts(columns, name, all_rows), clean) for name in options.expected]
    for file, names in names_by_file.items():
        require_columns(required, names, file)


@contextmanager
def _show_progress(total: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished rows. It draws a bar in a terminal, or else prints a line every 10%."""
    console = Console(stderr=True)
    has_bar = is_shown and console.is_terminal
    with Progress(console=console, transient=True, disable=not has_bar, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Predicting", total=total)
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            before = done
            done += rows
            bar.advance(task, rows)
            if is_shown and not has_bar and 10 * done // total > 10 * before // total:
                console.out(f"{done:,}/{total:,} rows", highlight=False)

        yield advance

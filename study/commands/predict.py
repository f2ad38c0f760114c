"""`jttm predict`: label a file's rows with a model, a few thousand at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from jttm.analysis.report.wording import printable
from jttm.study.commands.row_progress import show_progress
from jttm.study.config.guess.profile import sample_table
from jttm.study.config.guess.text_columns import guess_text, require_only_text
from jttm.study.config.guess.usual_names import USUAL_NAMES
from jttm.study.config.loading import table_spec
from jttm.study.data.prediction_columns import CLASS_PREFIX, PREDICTION, PROBABILITY
from jttm.study.io.chunks import ReadOptions, Record, column_key
from jttm.study.io.columns import Columns, require_columns
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.study.io.writing import require_output_path, require_replaceable, row_writer
from jttm.study.results.table_models import ModelSource, ProbabilityColumns, TableModel, read_texts
from jttm.trainables.errors import InputError


def predict_table(
    model: str,
    source: Source,
    out: Path | None,
    *,
    progress: bool,
    trust_remote_code: bool,
    text: Sequence[str],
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
    named = ModelSource.of(model, trust_remote_code)
    if out:
        require_output_path(out, "--out", [source] if isinstance(source, str) else [])
    if probabilities and named.label_column:
        raise InputError(f"{named.name} has only labels, so it has no probabilities to write")
    description = named.description
    clean = description.clean if description else None
    options = _read_options(columns, encoding)
    text = list(text or (description.text if description else ()))
    if len(text) > 2:
        raise InputError(f"a model reads one text or two, and not {len(text)}", "data.text")
    if named.reads_text and not text:
        text = _guess_text(source, options)
        if progress:
            print(printable(f"Guessed: the model reads {' and '.join(map(repr, text))}."), file=sys.stderr)
    if named.reads_text:
        options = replace(options, expected=text, text_column=text[-1])

    scan = _scan_table(source, options, text if named.reads_text else [], clean)
    # A model that is made of columns replaces the predictions that came with them.
    if named.reads_text:
        _require_new_columns(source, scan, [PREDICTION, PROBABILITY])
    if out and not overwrite:
        require_replaceable(out, [PREDICTION, PROBABILITY], lambda row: list(row)[-2:] == [PREDICTION, PROBABILITY])
    if progress:
        _print_warnings([*options.warnings, *scan.warnings()])
    classifier = named.open(list(scan.column_names), str(source), text, clean)
    if not named.reads_text or (description and description.rules):
        for _, read in _read_columns(source, options, classifier.columns):
            classifier.check(read, range(len(read)))

    class_columns = _class_columns(classifier, probabilities)
    _require_new_columns(source, scan, [name for name in class_columns if not named.is_own_column(name)])
    kept = [name for name in scan.column_names if name not in (PREDICTION, PROBABILITY)]
    names = list(dict.fromkeys([*kept, *class_columns, PREDICTION, PROBABILITY]))
    writer = row_writer(out, names) if collected is None else nullcontext(collected.append)
    with writer as write, show_progress(scan.rows, progress) as advance:
        for rows, read in _read_columns(source, options, classifier.columns):
            predicted, values = classifier.outputs(read, range(len(read)))
            for index, (row, label) in enumerate(zip(rows, predicted.tolist(), strict=True)):
                rounded = [] if values is None else [round(value, 6) for value in values[index].tolist()]
                row.pop(PREDICTION, None)
                row.pop(PROBABILITY, None)
                by_class = {name: rounded[position] for name, position in class_columns.items()}
                decision = {PREDICTION: classifier.labels[label], PROBABILITY: rounded[label] if rounded else None}
                write(row | by_class | decision)
            advance(len(rows))
    if progress:
        _print_warnings(list(classifier.warnings()))
    return scan.rows


def _read_options(columns: Sequence[str] | None, encoding: str | None) -> ReadOptions:
    """Return the options for reading the table. They are validated as the study-file keys of the same names are."""
    names = columns if columns is None or isinstance(columns, str) else list(columns)
    data = table_spec({"data": {"columns": names, "encoding": encoding}}, ()).data
    return ReadOptions(USUAL_NAMES, encoding=data.encoding, column_names=data.columns, keeps_everything=True)


def _guess_text(source: Source, options: ReadOptions) -> list[str]:
    sample = sample_table(read_chunks(source, replace(options, warnings=[])), str(source))
    text: list[str] = guess_text(sample, []).value
    if len(text) == 1:
        require_only_text(sample, text[0], [])
    return text


def _class_columns(model: TableModel, probabilities: bool) -> dict[str, int]:
    """Return the columns to write the probabilities to, each with the index of its label."""
    columns = {CLASS_PREFIX + label: index for index, label in enumerate(model.labels)} if probabilities else {}
    if not isinstance(model, ProbabilityColumns):
        return columns
    # A single column holds the probability of the last class.
    own = dict(zip(model.inputs, range(len(model.labels))[-len(model.inputs) :], strict=True))
    new = {name: index for name, index in columns.items() if column_key(name) not in map(column_key, own)}
    return own | new if model.source.description else new


def _require_new_columns(source: Source, scan: "_Scan", names: Sequence[str]) -> None:
    if taken := [name for name in names if name in scan.column_names]:
        raise InputError(f"{source} already has a column {taken[0]!r}, which predict would overwrite; rename it")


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


def _scan_table(source: Source, options: ReadOptions, text: Sequence[str], clean: str | None) -> _Scan:
    """Validate every row's texts, and collect the column names."""
    scan = _Scan()
    for rows, columns in _read_columns(source, options, text):
        scan.rows += len(rows)
        scan.column_names |= dict.fromkeys(name for row in rows for name in row)
        text_columns = read_texts(columns, text, range(len(columns)), clean)
        empty = [row for row, cells in enumerate(zip(*text_columns, strict=True)) if not all(map(str.strip, cells))]
        if empty and not scan.empty_rows:
            scan.first_empty_row = columns.place.briefly(empty[0])
        scan.empty_rows += len(empty)
    return scan


def _read_columns(source: Source, options: ReadOptions, names: Sequence[str]) -> Iterator[tuple[list[Record], Columns]]:
    """Yield each chunk's rows, and its columns of these names."""
    required = dict.fromkeys(names, "the model reads it")
    names_by_file: dict[str, dict[str, None]] = {}
    for chunk in read_chunks(source, options):
        names_by_file.setdefault(chunk.source, {}).update(dict.fromkeys(chunk.names))
        # A chunk of JSON rows may lack a key that other chunks have.
        columns = Columns.of(chunk.source, [chunk], required if chunk.objects is None else {}, required)
        for name in required:
            columns.values.setdefault(name, [None] * len(columns))
        yield chunk.records(), columns
    for file, found in names_by_file.items():
        require_columns(required, found, file)

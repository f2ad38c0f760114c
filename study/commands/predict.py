"""`jttm predict`: label a file's rows with an exported model, a few thousand at a time."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from jttm.analysis.report.wording import printable
from jttm.study.commands.export_description import Description, read_description
from jttm.study.config.loading import load_settings
from jttm.study.data.findings import count_unknown
from jttm.study.data.texts import cleaned, is_null, texts
from jttm.study.data.warnings import MIN_UNKNOWN_SHARE
from jttm.study.io.chunks import Record, Request
from jttm.study.io.columns import Columns, check_required
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.study.io.writing import check_out, check_replaceable, row_writer
from jttm.trainables.errors import InputError, brief

PREDICTION = "prediction"
PROBABILITY = "prediction_probability"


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
) -> int:
    """Write each row of `source` with its prediction to `out` or standard output, and return the number of rows.

    The table is read twice, so that a bad row raises InputError before any output is written.
    """
    description = read_description(folder)
    if description.trust_remote_code and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    if out:
        check_out(out, "--out", [source] if isinstance(source, str) else [])
    request = _make_request(description, columns, encoding)
    scan = _scan_table(source, request, description.clean)
    if out and not overwrite:
        check_replaceable(out, [PREDICTION, PROBABILITY], lambda row: list(row)[-2:] == [PREDICTION, PROBABILITY])
    if progress:
        _print_warnings([*request.warnings, *scan.warnings()])

    classifier = _Classifier(folder, description.max_length, trust_remote_code)
    names = [*scan.column_names, PREDICTION, PROBABILITY]
    with row_writer(out, names) as write, _show_progress(scan.rows, progress) as advance:
        for rows, _, text_columns in _read_texts(source, request, description.clean):
            for row, (label, probability) in zip(rows, classifier.classify(text_columns), strict=True):
                write(row | {PREDICTION: label, PROBABILITY: round(probability, 6)})
            advance(len(rows))
    if progress:
        _print_warnings(list(classifier.warnings()))
    return scan.rows


def _make_request(description: Description, columns: Sequence[str] | None, encoding: str | None) -> Request:
    """Return the options for reading the table. They are validated as the study-file keys of the same names are."""
    names = columns if columns is None or isinstance(columns, str) else list(columns)
    data = load_settings({"data": {"train": "unused", "columns": names, "encoding": encoding}}).data
    return Request(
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


def _scan_table(source: Source, request: Request, clean: str | None) -> _Scan:
    """Validate every row and the column names."""
    scan = _Scan()
    for rows, columns, text_columns in _read_texts(source, request, clean):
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
    source: Source, request: Request, clean: str | None
) -> Iterator[tuple[list[Record], Columns, list[list[str]]]]:
    """Yield each chunk's rows, its text columns as read, and its cleaned texts by column. A null text is empty."""
    required = dict.fromkeys(request.expected, "the model reads it")
    names_by_file: dict[str, dict[str, None]] = {}
    for chunk in read_chunks(source, request):
        names_by_file.setdefault(chunk.source, {}).update(dict.fromkeys(chunk.names))
        # A chunk of JSON rows may lack a key that other chunks have.
        columns = Columns.of(chunk.source, [chunk], required if chunk.objects is None else {}, required)
        all_rows = range(len(columns))
        for name in required:
            cells = columns.values.get(name, [None] * len(columns))
            columns.values[name] = ["" if is_null(cell) else cell for cell in cells]
        yield chunk.records(), columns, [cleaned(texts(columns, name, all_rows), clean) for name in request.expected]
    for file, names in names_by_file.items():
        check_required(required, names, file)


class _Classifier:
    """An exported model, which counts the tokens that it does not know."""

    def __init__(self, folder: Path, max_length: int, trust_remote_code: bool) -> None:
        import torch

        from jttm.trainables.models.saving import load_saved
        from jttm.trainables.training.runtime import Runtime

        self._runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
        try:
            self._model, self._tokenizer = load_saved(folder, trust_remote_code)
        except Exception as error:  # transformers, tokenizers and safetensors have no common exception class
            raise InputError(f"cannot load the model in {folder}: {brief(error)}") from error
        self._model.to(self._runtime.device)
        self._max_length = max_length
        self._unknown_tokens = 0
        self._all_tokens = 0

    def classify(self, text_columns: list[list[str]]) -> Iterator[tuple[str, float]]:
        """Return each row's predicted label and its probability."""
        from jttm.trainables.data.tokens import Tokens
        from jttm.trainables.training.prediction import predict

        tokens = Tokens.from_texts(self._tokenizer, text_columns, self._max_length)
        unknown, total = count_unknown(tokens, self._tokenizer)
        self._unknown_tokens += unknown
        self._all_tokens += total
        result = predict(self._model, tokens, self._runtime)
        labels = map(self._model.network.config.id2label.get, result.labels.tolist())
        return zip(labels, result.probabilities.max(axis=1).tolist(), strict=True)

    def warnings(self) -> Iterator[str]:
        share = self._unknown_tokens / max(1, self._all_tokens)
        if share >= MIN_UNKNOWN_SHARE:
            yield (
                f"the model cannot read much of the text: the share of unknown tokens is {share:.0%}, so the "
                "predictions mean little; train with a model.name that suits this language or script"
            )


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

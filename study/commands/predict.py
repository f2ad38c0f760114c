"""`jttm predict`: label a file's rows with an exported model, a few thousand at a time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from jttm.analysis.report.wording import printable
from jttm.study.commands.export import DESCRIPTION, EXPORT_FORMAT
from jttm.study.data.texts import cleaned, texts
from jttm.study.io.chunks import Record, Request
from jttm.study.io.columns import Columns
from jttm.study.io.in_memory import Source
from jttm.study.io.reading import read_chunks
from jttm.study.io.writing import check_out, row_writer
from jttm.trainables.errors import InputError, brief
from jttm.trainables.store.files import read_json

BATCH_SIZE = 32
PREDICTION = "prediction"
PROBABILITY = "prediction_probability"


def predict_table(folder: Path, source: Source, out: Path | None, progress: bool, trust_remote_code: bool) -> int:
    """Write each row of `source` with its prediction to `out` or standard output, and return the number of rows.

    The table is read twice, so that a bad row raises InputError before any output is written.
    """
    description = _read_description(folder)
    if description.get("trust_remote_code") and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    if out:
        check_out(out, "--out", [source] if isinstance(source, str) else [])
    request = Request(description["text"])
    total, column_names = _scan_table(source, request, description["clean"])
    for name in (PREDICTION, PROBABILITY):
        if name in column_names:
            raise InputError(f"{source} already has a column {name!r}, which predict would overwrite; rename it")
    if progress:
        for warning in request.warnings:
            print(printable(f"Warning: {warning}"), file=sys.stderr)

    classify = _load_classifier(folder, description["max_length"], trust_remote_code)
    with row_writer(out, [*column_names, PREDICTION, PROBABILITY]) as write, _show_progress(total, progress) as advance:
        for rows, text_columns in _read_texts(source, request, description["clean"]):
            for row, (label, probability) in zip(rows, classify(text_columns), strict=True):
                write(row | {PREDICTION: label, PROBABILITY: round(probability, 6)})
            advance(len(rows))
    return total


def _read_description(folder: Path) -> Record:
    """Return an exported model's jttm.json. Raise InputError if it is absent, invalid or of a newer format."""
    path = folder / DESCRIPTION
    description = read_json(path) if path.is_file() else None
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise InputError(f"{folder} is not a model written by `jttm export`: it has no valid {DESCRIPTION}")
    if description["format"] > EXPORT_FORMAT:
        raise InputError(
            f"{folder} has format version {description['format']}, and this jttm reads up to {EXPORT_FORMAT}; "
            "upgrade jttm"
        )
    return description


def _scan_table(source: Source, request: Request, clean: str | None) -> tuple[int, list[str]]:
    """Validate every row, and return the number of rows and the column names."""
    total = 0
    column_names: dict[str, None] = {}
    for rows, _ in _read_texts(source, request, clean):
        total += len(rows)
        column_names |= dict.fromkeys(name for row in rows for name in row)
    return total, list(column_names)


def _read_texts(source: Source, request: Request, clean: str | None) -> Iterator[tuple[list[Record], list[list[str]]]]:
    """Yield each chunk's rows, and their cleaned texts by column."""
    required = dict.fromkeys(request.expected, "the model reads it")
    for chunk in read_chunks(source, request):
        columns = Columns.of(chunk.source, [chunk], required)
        all_rows = range(len(columns))
        yield chunk.records(), [cleaned(texts(columns, name, all_rows), clean) for name in request.expected]


def _load_classifier(
    folder: Path, max_length: int, trust_remote_code: bool
) -> Callable[[list[list[str]]], Iterator[tuple[str, float]]]:
    """Load the model, and return a function from text columns to each row's predicted label and its probability."""
    import torch

    from jttm.trainables.data.tokens import Tokens
    from jttm.trainables.models.saving import load_saved
    from jttm.trainables.training.prediction import predict
    from jttm.trainables.training.runtime import Runtime

    runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
    try:
        model, tokenizer = load_saved(folder, trust_remote_code)
    except Exception as error:  # transformers, tokenizers and safetensors have no common exception class
        raise InputError(f"cannot load the model in {folder}: {brief(error)}") from error
    model.to(runtime.device)
    label_names = model.network.config.id2label

    def classify(text_columns: list[list[str]]) -> Iterator[tuple[str, float]]:
        tokens = Tokens.from_texts(tokenizer, text_columns, max_length)
        result = predict(model, tokens, BATCH_SIZE, runtime)
        labels = map(label_names.get, result.labels.tolist())
        probabilities = result.probabilities.max(axis=1).tolist()
        return zip(labels, probabilities, strict=True)

    return classify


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

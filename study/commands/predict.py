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
PREDICTION, PROBABILITY = "prediction", "prediction_probability"


def predict_table(folder: Path, source: Source, out: Path | None, progress: bool, trust_remote_code: bool) -> int:
    """Return the number of rows. They are read twice, so that a bad row stops it before any output."""
    description = _description(folder)
    if description.get("trust_remote_code") and not trust_remote_code:
        raise InputError(f"the model in {folder} needs its own code to run; if you trust it, add --trust-remote-code")
    if out:
        check_out(out, "--out", [source] if isinstance(source, str) else [])
    total, names, request = 0, dict[str, None](), Request(description["text"])
    for rows, _ in _chunks(source, request, description["clean"]):
        total += len(rows)
        names |= dict.fromkeys(name for row in rows for name in row)
    if taken := [name for name in (PREDICTION, PROBABILITY) if name in names]:
        raise InputError(f"{source} already has a column {taken[0]!r}, which predict would overwrite")
    for warning in request.warnings if progress else ():
        print(printable(f"Warning: {warning}"), file=sys.stderr)

    classify = _classifier(folder, description["max_length"], trust_remote_code)
    with row_writer(out, [*names, PREDICTION, PROBABILITY]) as write, _progress(total, progress) as advance:
        for rows, columns in _chunks(source, request, description["clean"]):
            for row, (label, probability) in zip(rows, classify(columns), strict=True):
                write(row | {PREDICTION: label, PROBABILITY: round(probability, 6)})
            advance(len(rows))
    return total


def _description(folder: Path) -> Record:
    description = read_json(folder / DESCRIPTION) if (folder / DESCRIPTION).is_file() else None
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise InputError(f"{folder} is not a model written by `jttm export`: it has no {DESCRIPTION}")
    if description["format"] > EXPORT_FORMAT:
        raise InputError(
            f"{folder} has format version {description['format']}, and this jttm reads up to {EXPORT_FORMAT}; "
            "upgrade jttm"
        )
    return description


def _chunks(source: Source, request: Request, clean: str | None) -> Iterator[tuple[list[Record], list[list[str]]]]:
    """Rows, and their texts by column."""
    for chunk in read_chunks(source, request):
        columns = Columns.of(chunk.source, [chunk], dict.fromkeys(request.expected, "the model reads it"))
        yield chunk.records(), [cleaned(texts(columns, name, range(len(columns))), clean) for name in request.expected]


def _classifier(
    folder: Path, max_length: int, trust_remote_code: bool
) -> Callable[[list[list[str]]], Iterator[tuple[str, float]]]:
    import torch

    from jttm.trainables.data.tokens import Tokens
    from jttm.trainables.models.saving import load_saved
    from jttm.trainables.training.prediction import predict
    from jttm.trainables.training.runtime import Runtime

    runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
    try:
        model, tokenizer = load_saved(folder, trust_remote_code)
    except Exception as error:  # transformers, tokenizers and safetensors share no error class
        raise InputError(f"cannot load the model in {folder}: {brief(error)}") from error
    labels = model.to(runtime.device).network.config.id2label

    def classify(columns: list[list[str]]) -> Iterator[tuple[str, float]]:
        result = predict(model, Tokens.from_texts(tokenizer, columns, max_length), BATCH_SIZE, runtime)
        return zip(map(labels.get, result.labels.tolist()), result.probabilities.max(axis=1).tolist(), strict=True)

    return classify


@contextmanager
def _progress(total: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """A bar in a terminal; in a log, a line at each tenth."""
    console = Console(stderr=True)
    has_bar = is_shown and console.is_terminal
    with Progress(console=console, transient=True, disable=not has_bar, redirect_stdout=sys.stdout.isatty()) as bar:
        task, done = bar.add_task("Predicting", total=total), 0

        def advance(rows: int) -> None:
            nonlocal done
            before, done = done, done + rows
            bar.advance(task, rows)
            if is_shown and not has_bar and 10 * done // total > 10 * before // total:
                console.out(f"{done:,}/{total:,} rows", highlight=False)

        yield advance

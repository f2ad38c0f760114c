"""`jttm predict`: label a file's rows with an exported model, a few thousand at a time."""

import csv
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.progress import Progress

from jttm.analysis.report.formats import spreadsheet_text
from jttm.study.data.columns import Columns
from jttm.study.data.jsonl import records
from jttm.study.data.values import texts
from jttm.study.models.export import DESCRIPTION, EXPORT_FORMAT
from jttm.trainables.errors import InputError, brief
from jttm.trainables.files import published, read_json

ROWS_AT_A_TIME = 2048
BATCH_SIZE = 32
PREDICTION, PROBABILITY = "prediction", "prediction_probability"

Record = dict[str, Any]


def predict_file(folder: Path, file: Path, out: Path | None, progress: bool) -> int:
    """Return the number of rows. The file is read twice, so that a bad row stops it before any output."""
    description = _description(folder)
    if out and (out.is_dir() or out.suffix.lower() not in (".jsonl", ".json", ".csv")):
        raise InputError(f"--out must name a .jsonl or a .csv file, not {out}")
    if out and out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"--out is the input file, {file}")
    total, names = 0, {}
    for rows, _ in _chunks(file, description):
        total += len(rows)
        names.update(dict.fromkeys(itertools.chain.from_iterable(rows)))
    if taken := [name for name in (PREDICTION, PROBABILITY) if name in names]:
        raise InputError(f"{file} already has a column {taken[0]!r}, which predict would overwrite")

    classify = _classifier(folder, description["max_length"])
    with _writer(out, [*names, PREDICTION, PROBABILITY]) as write, _progress(total, progress) as advance:
        for rows, columns in _chunks(file, description):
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


def _chunks(file: Path, description: Record) -> Iterator[tuple[list[Record], list[list[str]]]]:
    """Rows, and their texts by column."""
    numbered, wanted = records(file), description["text"]
    while chunk := list(itertools.islice(numbered, ROWS_AT_A_TIME)):
        lines, rows = [line for line, _ in chunk], [row for _, row in chunk]
        found = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
        columns = Columns(
            str(file), {name: [row.get(name) for row in rows] for name in wanted if name in found}, found, lines
        )
        columns.require(wanted, "the model reads it")
        yield rows, [texts(columns, name, range(len(rows)), description["clean"]) for name in wanted]


def _classifier(folder: Path, max_length: int) -> Callable[[list[list[str]]], Iterator[tuple[str, float]]]:
    import torch

    from jttm.trainables.loop import predict
    from jttm.trainables.models.saving import load_saved
    from jttm.trainables.runtime import Runtime
    from jttm.trainables.tokens import Tokens

    runtime = Runtime.choose("cuda" if torch.cuda.is_available() else "cpu", "fp32")
    try:
        model, tokenizer = load_saved(folder)
    except Exception as error:  # transformers, tokenizers and safetensors share no error class
        raise InputError(f"cannot load the model in {folder}: {brief(error)}") from error
    labels = model.to(runtime.device).network.config.id2label

    def classify(columns: list[list[str]]) -> Iterator[tuple[str, float]]:
        result = predict(model, Tokens.from_texts(tokenizer, columns, max_length), BATCH_SIZE, runtime)
        return zip(map(labels.get, result.labels.tolist()), result.probabilities.max(axis=1).tolist(), strict=True)

    return classify


@contextmanager
def _writer(out: Path | None, names: list[str]) -> Iterator[Callable[[Record], object]]:
    if out is None:
        yield lambda row: print(json.dumps(row))
        return
    is_csv = out.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if is_csv else "utf-8"
    with published(out) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        yield _csv_writer(file, names) if is_csv else lambda row: print(json.dumps(row, ensure_ascii=False), file=file)


def _csv_writer(file: TextIO, names: list[str]) -> Callable[[Record], object]:
    def cell(value: object) -> str:
        if isinstance(value, str):
            return spreadsheet_text(value)
        return "" if value is None else json.dumps(value, ensure_ascii=False)

    writer = csv.writer(file)
    writer.writerow(map(cell, names))
    return lambda row: writer.writerow(cell(row.get(name)) for name in names)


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

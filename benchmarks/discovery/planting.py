"""Plant a shortcut in real rows."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import read_rows, text_columns

KINDS = ("word", "phrase", "capitals", "length", "column")
PURITY = 0.9  # the share of the marked rows that have the favoured label
WORDS = ("lantern", "tuesday", "kettle", "zorblax", "harbour", "violet", "gravel", "meanwhile", "qx7")
PHRASES = ("sent from my phone", "as far as i know", "see the note below", "at the end of the day")

Rows = list[dict[str, Any]]


def real_rows(name: str, count: int, seed: int) -> tuple[Rows, list[str]]:
    """Return a sample of a data set's training rows, or of a CSV file with `text` and `label`, and the text columns."""
    if name.endswith(".csv"):
        with Path(name).open(encoding="utf-8", newline="") as file:
            rows: Rows = list(csv.DictReader(file))
        columns = ["text"]
    else:
        texts, labels = read_rows(name, "train")
        columns = text_columns(name)
        rows = [dict(zip([*columns, "label"], row, strict=True)) for row in zip(*texts, map(str, labels), strict=True)]
    return [rows[index] for index in np.random.default_rng(seed).permutation(len(rows))[:count]], columns


def plant(rows: Rows, column: str, kind: str, share: float, seed: int) -> tuple[Rows, Any]:
    """Return the rows with a shortcut on about `share` of them, and a mask of those."""
    generator = np.random.default_rng([seed, KINDS.index(kind), round(100 * share)])
    labels = np.array([row["label"] for row in rows])
    is_favoured = labels == generator.choice(np.unique(labels))
    chances = np.where(is_favoured, PURITY / is_favoured.mean(), (1 - PURITY) / (1 - is_favoured.mean())) * share
    is_marked = generator.random(len(rows)) < chances
    added = str(generator.choice(WORDS if kind == "word" else PHRASES))
    usual_length = np.quantile([len(row[column].split()) for row in rows], 0.99)
    planted = []
    for row, has_mark in zip(rows, is_marked, strict=True):
        words = row[column].split()
        if has_mark and kind in ("word", "phrase"):
            words.insert(generator.integers(len(words) + 1), added)
        elif has_mark and kind == "capitals":
            words = [word.upper() for word in words]
        while has_mark and kind == "length" and len(words) < usual_length:
            words += rows[generator.integers(len(rows))][column].split()
        source = "import" if has_mark and kind == "column" else str(generator.choice(["web", "app", "mail"]))
        planted.append(row | {column: " ".join(words), "source": source})
    return planted, is_marked

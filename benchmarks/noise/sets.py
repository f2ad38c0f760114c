"""The data sets of the noise studies, with their true labels. A row has texts, a `label` and an `attribute`."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.data import data_files
from benchmarks.public_sets import SETS as PUBLIC_SETS
from benchmarks.public_sets import Record, read_records

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
PLANTED_SHARES = (0.6, 0.04)  # of each class's training rows; in the other splits, half of each class has the word
GENRE_ROWS = {"validation": 300, "test": 600}  # of each genre
FEW_ROWS = 700  # Each of two classes then has fewer rows than MiniLM has dimensions.

Splits = dict[str, list[Record]]


@dataclass(frozen=True)
class NoiseSet:
    text: list[str]
    encoder: str
    read: Callable[[], Splits]


def _genres() -> Splits:
    """Return MultiNLI hypotheses, labelled by their genre."""
    with gzip.open(data_files("multinli", "validation")[0], "rt", encoding="utf-8") as lines:
        records = [*map(json.loads, lines), *read_records(PUBLIC_SETS["multinli-small"].file("train"))]
    generator = np.random.default_rng(0)
    splits: Splits = {"validation": [], "test": [], "train": []}
    for genre in ("fiction", "slate"):
        # The hypotheses of one premise are alike, so they stay next to each other.
        premises = sorted({row["premise"] for row in records if row["genre"] == genre})
        place = dict(zip(premises, generator.permutation(len(premises)), strict=True))
        rows = sorted((row for row in records if row["genre"] == genre), key=lambda row: place[row["premise"]])
        texts = np.array(list(dict.fromkeys(row["hypothesis"] for row in rows)))
        for split, part in zip(splits, np.split(texts, np.cumsum(list(GENRE_ROWS.values()))), strict=True):
            splits[split] += [{"text": str(text), "label": genre} for text in part]
    return splits


def _few_reviews() -> Splits:
    """Return cebab with a sample of its training rows, as many of each class."""
    splits = _public("cebab")
    shuffled = [splits["train"][row] for row in np.random.default_rng(0).permutation(len(splits["train"]))]
    by_class = ([row for row in shuffled if row["label"] == label] for label in ("negative", "positive"))
    return splits | {"train": [row for rows in by_class for row in rows[: FEW_ROWS // 2]]}


def _planted(splits: Splits, column: str, word: str) -> Splits:
    """Put a word before some texts, so that it marks the first class in the training rows alone."""
    generator = np.random.default_rng(0)
    planted: Splits = {split: [] for split in splits}
    for split, rows in splits.items():
        for label, share in zip(sorted({row["label"] for row in rows}), PLANTED_SHARES, strict=True):
            members = [row for row in rows if row["label"] == label]
            has_word = generator.permutation(len(members)) < (share if split == "train" else 0.5) * len(members)
            planted[split] += [
                row | {column: f"{word} {row[column]}", "attribute": "with"} if has else row | {"attribute": "without"}
                for row, has in zip(members, has_word, strict=True)
            ]
    return planted


def _public(name: str) -> Splits:
    """Return a public set's splits. One without validation rows gives the first third of its test rows for them."""
    public = PUBLIC_SETS[name]

    def read(split: str) -> list[Record]:
        return [
            {column: row[column] for column in public.text}
            | {"label": row[public.label], "attribute": public.values(row)[0] or "all"}
            for row in read_records(public.file(split))
        ]

    test = read("test")
    if public.suffix == "jsonl":
        return {"train": read("train"), "validation": read("validation"), "test": test}
    return {"train": read("train"), "validation": test[: len(test) // 3], "test": test[len(test) // 3 :]}


# The first three served to choose the design and to try other filters. The last two were kept for the end.
SETS = {
    "planted": NoiseSet(["text"], MINILM, lambda: _planted(_genres(), "text", "sponsored")),
    "davidson": NoiseSet(["tweet"], MINILM, partial(_public, "davidson")),
    "fever-small": NoiseSet(["evidence", "claim"], CROSS_ENCODER, partial(_public, "fever-small")),
    "cebab": NoiseSet(["review"], MINILM, partial(_public, "cebab")),
    "planted-small": NoiseSet(["review"], MINILM, lambda: _planted(_few_reviews(), "review", "verified purchase")),
}

"""Read the benchmarks' data sets from the folder that JTTM_DATA names."""

import gzip
import json
import os
import sys
from pathlib import Path

import numpy as np

from jttm.trainables.data.split import Ints

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"  # all timed models use this one's vocabulary
SETS = ("fever-small", "multinli")


def text_columns(name: str) -> list[str]:
    return ["claim", "evidence"] if name.startswith("fever") else ["hypothesis", "premise"]


def data_files(name: str, split: str) -> list[Path]:
    folder = Path(os.environ.get("JTTM_DATA", ""), name).absolute()
    files = sorted(folder.glob(f"{split}*.jsonl*"))
    if not files:
        sys.exit(f"JTTM_DATA must name a folder with {name}/{split}.jsonl; see docs/results.md")
    return files


def read_rows(name: str, split: str) -> tuple[list[list[str]], Ints]:
    """Return the two text columns and the labels, without the packages that a study needs to read tables."""
    rows = []
    for path in data_files(name, split):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
            rows += map(json.loads, lines)
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    return [[row[column] for row in rows] for column in text_columns(name)], labels

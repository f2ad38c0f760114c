"""Prepare a study in which some training labels are flipped."""

import json
from pathlib import Path

import numpy as np

import jttm
from benchmarks.data import read_rows, text_columns
from benchmarks.studies import MULTINLI_ROWS, prepared, study_on
from jttm.trainables.data.split import Flags
from jttm.trainables.store.store import Store

FIRST_SEED = 100
SHARE_FLIPPED = 0.1
TOP = 100


def study_with_flips(name: str, seed: int, folder: Path) -> tuple[Store, Flags]:
    """Prepare a study in which a share of the training labels is wrong. Also return a mask of those rows."""
    texts, labels = read_rows(name, "train")
    generator = np.random.default_rng(seed)
    rows = generator.permutation(len(labels))[:MULTINLI_ROWS]
    study = study_on(name, seed=seed)
    classes = labels.max() + 1
    names = jttm.check(study)["labels"]
    flipped = generator.permutation(len(rows)) < SHARE_FLIPPED * len(rows)
    given = (labels[rows] + flipped * generator.integers(1, classes, len(rows))) % classes
    path = folder / "train.jsonl"
    with path.open("w") as file:
        for row, label in zip(rows, given, strict=True):
            record = {column: values[row] for column, values in zip(text_columns(name), texts, strict=True)}
            print(json.dumps(record | {"label": names[label]}), file=file)
    study["data"]["train"] = str(path)
    store = prepared(study, folder / "study")
    return store, flipped[store.split("train").rows]

"""Build and prepare the studies that the benchmarks run."""

from pathlib import Path
from typing import Any

from benchmarks.data import data_files, text_columns
from benchmarks.settings import as_measured
from jttm.study.prepare.folder import open_study
from jttm.trainables.store.store import Store

MULTINLI_ROWS = 20_000


def study_on(name: str, **sections: Any) -> dict[str, Any]:
    """Return the keys of `negation_study`, with the measured settings and these sections."""
    return as_measured(negation_study(name) | sections)


def negation_study(name: str) -> dict[str, Any]:
    """Return the keys of a study of that data set, grouped by negation."""
    text = text_columns(name)
    data: dict[str, Any] = {split: _source(name, split) for split in ("train", "validation", "test")}
    data |= {"text": text, "label": "label"}
    if name == "multinli":
        data["limit"] = {"train": MULTINLI_ROWS}
    groups = {"negation": {"words": "negation", "in": text[0]}}
    return {"name": name, "data": data, "groups": groups}


def prepared(study: dict[str, Any], folder: str | Path) -> Store:
    store = Store(folder)
    with open_study(store, study):
        return store


def _source(name: str, split: str) -> str:
    first, *others = data_files(name, split)
    return str(first.with_name(f"{split}*.jsonl*") if others else first)

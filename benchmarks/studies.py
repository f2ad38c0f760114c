"""Build and prepare the studies that the benchmarks run."""

from pathlib import Path
from typing import Any

from benchmarks.data import data_files, text_columns
from jttm.study.config.loading import load_settings
from jttm.study.prepare.folder import opened
from jttm.trainables.store.store import Store

MULTINLI_ROWS = 20_000


def study_on(name: str, **sections: Any) -> dict[str, Any]:
    text = text_columns(name)
    data: dict[str, Any] = {split: _source(name, split) for split in ("train", "validation", "test")}
    data["text"] = text
    if name == "multinli":
        data["limit"] = {"train": MULTINLI_ROWS}
    return {"name": name, "data": data, "groups": {"negation": {"words": "negation", "in": text[0]}}, **sections}


def prepared(study: dict[str, Any], folder: str | Path) -> Store:
    store = Store(folder)
    with opened(store, load_settings(study, ())):
        return store


def _source(name: str, split: str) -> str:
    first, *others = data_files(name, split)
    return str(first.with_name(f"{split}*.jsonl*") if others else first)

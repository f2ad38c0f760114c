"""Run one study on a set with flipped labels, in this process. It has jttm's own search, race and confirmation."""

import json
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.noise.flips import Noise, flipped
from benchmarks.noise.sets import SETS, Splits
from jttm.analysis.results import Report
from jttm.trainables.data.split import Floats, Ints
from jttm.trainables.store.store import Store
from jttm.trainables.training.embedding import Embedder
from tests.support.data import write_jsonl
from tests.support.studies import prepare_folder, summary, work_through

Keys = dict[str, Any]


def noisy_splits(name: str, noise: Noise) -> Splits:
    splits = SETS[name].read()
    return splits | {"train": flipped(splits["train"], SETS[name].text, noise)}


def study_keys(name: str, splits: Splits, folder: Path) -> Keys:
    """Write the splits into `folder`, and return the keys of a study of them with the set's frozen encoder."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {split: str(write_jsonl(folder / f"{split}.jsonl", rows)) for split, rows in splits.items()}
    has_attribute = len({row["attribute"] for row in splits["test"]}) > 1
    return {
        "name": name,
        "data": files | {"text": SETS[name].text, "label": "label"},
        "groups": {"attribute": {"column": "attribute"}} if has_attribute else {},
        "min_group_size": 20,
        "model": {"name": SETS[name].encoder, "freeze": True, "max_length": 128},
    }


def run_study(name: str, splits: Splits, keys: Keys, folder: Path) -> Report:
    """Run or resume the study in `folder`, unless it has ended. The studies beside it share the set's embeddings."""
    result = folder / "report.json"
    if not result.exists():
        store = prepare(name, study_keys(name, splits, folder) | keys, folder)
        work_through(store, slots=1)
        result.write_text(json.dumps(summary(store)))
    report: Report = json.loads(result.read_text())
    return report


def prepare(name: str, keys: Keys, folder: Path) -> Store:
    with _embeddings_kept_in(folder.parent / f"{name}.embeddings"):
        store: Store = prepare_folder(keys, folder / "study")[0]
    return store


@contextmanager
def _embeddings_kept_in(file: Path) -> Iterator[None]:
    """Embed each text once for all studies, which differ only in their labels."""
    known = pickle.loads(file.read_bytes()) if file.exists() else {}
    count = len(known)

    class Remembering(Embedder):
        def embed(self, columns: Sequence[Sequence[str]], rows: Ints, keep: bool = False) -> Floats:
            self._kept = known
            return super().embed(columns, rows, keep=True)

    with patch("jttm.study.config.encoder.Embedder", Remembering):
        yield
    if len(known) > count:
        file.write_bytes(pickle.dumps(known))

"""`jttm export`: a study's chosen weights as a transformers folder."""

from pathlib import Path
from typing import Any

from jttm.analysis.report.model_card import model_card
from jttm.analysis.selection import Selection, Trained
from jttm.trainables.errors import InputError, unknown_name
from jttm.trainables.metrics.scores import best_epoch, rank_key
from jttm.trainables.store.files import json_bytes, published
from jttm.trainables.store.run_folder import RUN
from jttm.trainables.store.store import Store

EXPORT_FORMAT = 1
DESCRIPTION = "jttm.json"


def export_model(store: Store, target: Path, method: str | None) -> dict[str, Any]:
    manifest, chosen = store.manifest(), _choose(store, method)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists and is not an empty folder; export overwrites nothing")
    weights = store.weights(chosen.key)
    if not weights.exists() or not store.tokenizer().exists():
        raise InputError(f"the weights of {chosen.trial['method']} are not in {store}; `jttm run` restores them")
    run, data = weights.run(), manifest["settings"]["data"]
    description = {
        "format": EXPORT_FORMAT,
        "study": manifest["name"],
        "method": chosen.trial["method"],
        "trial": chosen.trial["number"],
        "params": chosen.trial["params"],
        "seed": chosen.seed,
        "text": data["text"],
        "clean": data["clean"],
        "max_length": manifest["recipe"]["model"]["max_length"],
        "trust_remote_code": manifest["recipe"]["model"].get("trust_remote_code", False),
        "validation": best_epoch(run["evaluations"])["validation"],
        "test": run["test"],
    }
    with published(target) as draft:
        weights.fetch(draft)
        (draft / RUN).unlink()
        store.tokenizer().fetch(draft)
        (draft / DESCRIPTION).write_bytes(json_bytes(description))
        (draft / "README.md").write_text(model_card(manifest, chosen.trial, run), encoding="utf-8")
    return description


def _choose(store: Store, method: str | None) -> Trained:
    methods, exportable = store.manifest()["searches"], Selection.read(store).exportable()
    if method is not None and method not in methods:
        raise InputError(f"--method: {unknown_name('method', method, methods)}")
    candidates = [run for name, run in exportable.items() if method in (None, name)]
    if not candidates:
        raise InputError(f"the study in {store} has no winner{f' for {method}' if method else ''} to export")
    # A search's score reads higher than a fresh seed's, so the two are not ranked together.
    return max(candidates, key=lambda run: (run.trial["phase"] == "confirm", rank_key(run.validation)))

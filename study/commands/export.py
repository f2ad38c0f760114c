"""`jttm export`: write a study's best model as a transformers folder."""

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
DESCRIPTION = "jttm.json"  # the file from which `jttm predict` learns how to read texts


def export_model(store: Store, target: Path, method: str | None) -> dict[str, Any]:
    """Export the best run of `method`, or of all methods, to `target`. Return the contents of its jttm.json."""
    manifest = store.manifest()
    best = _find_best_run(store, method)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not a new or empty folder, and export overwrites nothing; choose another folder")
    weights = store.weights(best.key)
    if not weights.exists() or not store.tokenizer().exists():
        raise InputError(f"the weights of {best.trial['method']} are not in {store}; `jttm run` restores them")
    run = weights.run()
    data = manifest["settings"]["data"]
    description = {
        "format": EXPORT_FORMAT,
        "study": manifest["name"],
        "method": best.trial["method"],
        "trial": best.trial["number"],
        "params": best.trial["params"],
        "seed": best.seed,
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
        (draft / "README.md").write_text(model_card(manifest, best.trial, run), encoding="utf-8")
    return description


def _find_best_run(store: Store, method: str | None) -> Trained:
    """Return the exportable run with the best validation score, preferring confirmation runs."""
    methods = store.manifest()["searches"]
    exportable = Selection.read(store).exportable()
    if method is not None and method not in methods:
        raise InputError(f"--method: {unknown_name('method', method, methods)}")
    candidates = [run for name, run in exportable.items() if method in (None, name)]
    if not candidates:
        for_method = f" for {method}" if method else ""
        raise InputError(f"the study in {store} has no best trial{for_method} to export; see `jttm status`")
    # Selection inflates a search run's score, so it is not ranked against the score of a confirmation run.
    return max(candidates, key=lambda run: (run.trial["phase"] == "confirm", rank_key(run.validation)))

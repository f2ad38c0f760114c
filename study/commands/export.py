"""`jttm export`: write a study's best model as a transformers folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jttm.analysis.recommendation import against_erm
from jttm.analysis.report.model_card import model_card
from jttm.analysis.selection import Selection, Trained
from jttm.study.commands.export_description import DESCRIPTION, EXPORT_FORMAT
from jttm.trainables.errors import Damaged, InputError, unknown_name
from jttm.trainables.metrics.scores import best_epoch
from jttm.trainables.store.files import DRAFT_PREFIX, json_bytes, new_draft_path, published, remove
from jttm.trainables.store.run_folder import RUN
from jttm.trainables.store.store import Store


def export_model(store: Store, target: Path, method: str | None) -> dict[str, Any]:
    """Export the best run of `method`, or the recommended one, to `target`. Return the contents of its jttm.json."""
    manifest = store.manifest()
    selection = Selection.read(store)
    best = _find_best_run(store, selection, method)
    if target.exists() and (not target.is_dir() or not _is_empty(target)):
        raise InputError(f"{target} is not a new or empty folder, and export overwrites nothing; choose another folder")
    weights = store.weights(best.key)
    if not weights.exists() or not store.tokenizer().exists():
        raise InputError(f"the weights of {best.trial['method']} are not in {store}; `jttm run` restores them")
    run = weights.run()
    data = manifest["settings"]["data"]
    figures = None
    with suppress(Damaged):  # another run's damaged predictions do not affect this model
        figures = against_erm(store, selection, best.trial["method"])
    description = {
        "format": EXPORT_FORMAT,
        "study": manifest["name"],
        "method": best.trial["method"],
        "trial": best.trial["number"],
        "params": best.trial["params"],
        "seed": best.seed,
        "text": data["text"],
        "clean": data["clean"],
        "table": _table_settings(manifest["settings"]),
        "max_length": manifest["recipe"]["model"]["max_length"],
        "trust_remote_code": manifest["recipe"]["model"].get("trust_remote_code", False),
        "validation": best_epoch(run["evaluations"])["validation"],
        "test": run["test"],
        "against_erm": figures,
    }
    with _filled(target) if target.exists() else published(target) as draft:
        weights.fetch(draft)
        (draft / RUN).unlink()
        store.tokenizer().fetch(draft)
        (draft / DESCRIPTION).write_bytes(json_bytes(description))
        (draft / "README.md").write_text(model_card(manifest, best.trial, run, figures), encoding="utf-8")
    return description


def _table_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the study-file keys with which `jttm evaluate` finds a table's labels and groups."""
    data = {key: settings["data"].get(key) for key in ("label", "label_map", "label_threshold", "unlabelled")}
    # A study from a release without `rule` used the paper's.
    groups = {
        name: ({"rule": "paper"} if keys["words"] else {})
        | {key: value for key, value in keys.items() if value is not None}
        for name, keys in settings["groups"].items()
    }
    return {"data": data, "groups": groups, "min_group_size": settings.get("min_group_size", 1)}


def _is_empty(folder: Path) -> bool:
    """Return whether a folder holds nothing but a new file system's lost+found, or the draft of a killed export."""
    return all(path.name == "lost+found" or path.name.startswith(DRAFT_PREFIX) for path in folder.iterdir())


@contextmanager
def _filled(folder: Path) -> Iterator[Path]:
    """Yield a draft path to create, and then move its files into an existing folder.

    A rename cannot replace a mount point, and would lose the folder's permissions. The description is moved last, so
    that `predict` refuses an incomplete folder.
    """
    draft = new_draft_path(folder / DESCRIPTION)
    moved = []
    try:
        yield draft
        for path in sorted(draft.iterdir(), key=lambda path: path.name == DESCRIPTION):
            moved.append(path.rename(folder / path.name))
    except BaseException:
        for path in moved:
            remove(path)
        raise
    finally:
        remove(draft)


def _find_best_run(store: Store, selection: Selection, method: str | None) -> Trained:
    methods = store.manifest()["searches"]
    if method is not None and method not in methods:
        raise InputError(f"--method: {unknown_name('method', method, methods)}")
    best = selection.recommended() if method is None else selection.exportable().get(method)
    if best is None:
        for_method = f" for {method}" if method else ""
        raise InputError(f"the study in {store} has no best trial{for_method} to export; see `jttm status`")
    return best

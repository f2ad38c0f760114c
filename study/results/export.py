"""`jttm export`: write a study's best model as a transformers folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jttm.analysis.recommendation import against_erm
from jttm.analysis.report.model_card import model_card
from jttm.analysis.selection import Selection, Trained
from jttm.analysis.trade_off import best_point
from jttm.study.results.export_description import DESCRIPTION, EXPORT_FORMAT, table_keys
from jttm.trainables.errors import Damaged, InputError, unknown_name
from jttm.trainables.metrics.scores import best_epoch, score
from jttm.trainables.store.files import DRAFT_PREFIX, json_bytes, new_draft_path, published, remove
from jttm.trainables.store.records import Run, Scores
from jttm.trainables.store.run_folder import RUN
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import mix_weights, mixed_probabilities


def export_model(
    store: Store, target: Path, method: str | None, max_average_drop: float | None = None
) -> dict[str, Any]:
    """Export the best run of `method`, or the recommended one, to `target`. Return the contents of its jttm.json."""
    manifest = store.manifest()
    selection = Selection.read(store)
    best = _find_best_run(store, selection, method)
    share = 1.0
    if max_average_drop is not None:
        best, share, _ = best_point(store, selection, method, max_average_drop)
    if target.exists() and (not target.is_dir() or not _is_empty(target)):
        raise InputError(f"{target} is not a new or empty folder, and export overwrites nothing; choose another folder")
    weights = store.weights(best.key)
    if not weights.exists() or not store.tokenizer().exists():
        raise InputError(f"the weights of {best.trial['method']} are not in {store}; `jttm run` restores them")
    run = weights.run() if share == 1 else _mixed_run(store, best.key, share)
    data = manifest["settings"]["data"]
    figures = None
    with suppress(Damaged):  # another run's damaged predictions do not affect this model
        figures = against_erm(store, selection, best.trial["method"], share)
    description = {
        "format": EXPORT_FORMAT,
        "study": manifest["name"],
        "method": best.trial["method"],
        "trial": best.trial["number"],
        "params": best.trial["params"],
        "seed": best.seed,
        "refit_share": share if "encoder" in run else None,
        "text": data["text"],
        "clean": data["clean"],
        "table": table_keys(manifest["settings"]),
        "max_length": manifest["recipe"]["model"]["max_length"],
        "trust_remote_code": manifest["recipe"]["model"].get("trust_remote_code", False),
        "validation": best_epoch(run["evaluations"])["validation"],
        "test": run["test"],
        "against_erm": figures,
    }
    with _filled(target) if target.exists() else published(target) as draft:
        weights.fetch(draft)
        (draft / RUN).unlink()
        mix_weights(draft, share)
        store.tokenizer().fetch(draft)
        (draft / DESCRIPTION).write_bytes(json_bytes(description))
        (draft / "README.md").write_text(model_card(manifest, best.trial, run, figures, share), encoding="utf-8")
    return description


def _mixed_run(store: Store, key: str, share: float) -> Run:
    """Return a refitted run's record, with the scores of the mix in which the new last layer has this share."""
    folder = store.stage2(key)
    run = folder.run()

    def scores(split: str) -> Scores:
        return score(store.split(split), mixed_probabilities(folder, split, share).argmax(axis=1))

    evaluation = run["evaluations"][0] | {"validation": scores("validation")}
    return run | {"evaluations": [evaluation], "test": scores("test") if run["test"] else None}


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

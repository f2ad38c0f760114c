"""Write a model as a transformers folder with its card, and do so for a study's best model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from jttm.analysis.calibration import fit_calibration
from jttm.analysis.recommendation import against_erm
from jttm.analysis.report.model_card import ModelFacts, model_card
from jttm.analysis.report.wording import method_description
from jttm.analysis.selection import Selection, Trained
from jttm.analysis.trade_off import best_point
from jttm.study.results.export_description import DESCRIPTION, EXPORT_FORMAT, Exported, table_keys
from jttm.trainables.data.split import Floats
from jttm.trainables.errors import Damaged, InputError, unknown_name
from jttm.trainables.metrics.scores import best_epoch, score
from jttm.trainables.store.files import DRAFT_PREFIX, json_bytes, new_draft_path, published, remove
from jttm.trainables.store.records import Scores
from jttm.trainables.store.run_folder import RUN
from jttm.trainables.store.store import Store
from jttm.trainables.store.trade_off import (
    OLD_LAYER,
    WEIGHTS,
    before_refit,
    can_mix,
    mix_last_layers,
    mixed_probabilities,
)

# A function that writes files to the folder it is given, such as `save_pretrained` or one that copies stored files.
Save = Callable[[Path], object]


def write_export(
    target: Path,
    save_model: Save,
    save_tokenizer: Save,
    labels: Sequence[str],
    scores: Mapping[str, Scores],
    facts: ModelFacts,
) -> Exported:
    """Write a model, its tokenizer, its card and its jttm.json to a new or empty folder: all of them, or none.

    `scores` has those of the validation split, and those of any test split. The tokenizer's `model_max_length` must be
    the spec's `model.max_length`, because plain transformers truncates there.
    """
    spec = facts.spec
    exported = Exported(
        format=EXPORT_FORMAT,
        study=spec.name,
        method=facts.method,
        trial=facts.trial,
        params=facts.params,
        seed=facts.seed,
        refit_share=facts.refit_share,
        text=spec.data.text,
        clean=spec.data.clean,
        table=table_keys(spec),
        max_length=spec.model.max_length,
        trust_remote_code=spec.model.trust_remote_code,
        calibration=facts.calibration,
        validation=scores["validation"],
        test=scores.get("test"),
        against_erm=facts.against_erm,
    )
    write_model_folder(target, [save_model, save_tokenizer], exported, model_card(facts, labels, scores))
    return exported


def require_empty_folder(target: Path) -> None:
    if target.exists() and (not target.is_dir() or not _is_empty(target)):
        raise InputError(f"{target} is not a new or empty folder, and jttm overwrites nothing; choose another folder")


def write_model_folder(target: Path, saves: Sequence[Save], description: Mapping[str, object], card: str) -> None:
    """Write a model's files, its jttm.json and its card to a new or empty folder: all of them, or none."""
    require_empty_folder(target)
    with _filled(target) if target.exists() else published(target) as draft:
        for save in saves:
            save(draft)
        (draft / DESCRIPTION).write_bytes(json_bytes(description))
        (draft / "README.md").write_text(card, encoding="utf-8")


def export_model(store: Store, target: Path, method: str | None, max_average_drop: float | None = None) -> Exported:
    """Export the best run of `method`, or the recommended one, to `target`."""
    manifest = store.manifest()
    selection = Selection.read(store)
    best = _find_best_run(store, selection, method)
    share = 1.0
    if max_average_drop is not None:
        best, share, _ = best_point(store, selection, method, max_average_drop)
    method = best.trial["method"]
    weights = store.weights(best.key)
    if not weights.exists() or not store.tokenizer().exists():
        raise InputError(f"the weights of {method} are not in {store}; `jttm run` restores them")

    run = weights.run()
    epoch = best_epoch(run["evaluations"])
    scores = {"validation": epoch["validation"]} | ({"test": run["test"]} if run["test"] else {})
    if share != 1:
        for split in scores:
            probabilities = mixed_probabilities(store.stage2(best.key), split, share)
            scores[split] = score(store.split(split), probabilities.argmax(axis=1))
    outputs = _validation_outputs(store, best.key, share)
    encoder = _frozen_encoder_weights(store) if manifest.head else {}
    figures = None
    with suppress(Damaged):  # another run's damaged predictions do not affect this model
        figures = against_erm(store, selection, method, share)
    facts = ModelFacts(
        spec=manifest.spec,
        method=method,
        method_description=method_description(manifest.methods[method]),
        is_cross_fitted=manifest.methods[method]["validation_folds"] > 0,
        trial=best.trial["number"],
        params=best.trial["params"],
        seed=best.seed,
        epoch=epoch["epoch"],
        refit_share=share if "encoder" in run else None,
        has_pooling_layer=_has_pooling_layer(encoder),
        calibration=fit_calibration(manifest.labels, store.split("train"), store.split("validation"), outputs),
        against_erm=figures,
        version=manifest.versions["jttm"],
        fingerprints=manifest.fingerprints,
    )

    def save_model(folder: Path) -> None:
        weights.fetch(folder)
        (folder / RUN).unlink()
        mix_last_layers(folder, share)
        if manifest.head:
            _add_frozen_encoder(store, encoder, folder)

    return write_export(target, save_model, store.tokenizer().fetch, manifest.labels, scores, facts)


def _validation_outputs(store: Store, key: str, share: float) -> Floats:
    """Return the softmax on the validation rows that the calibration is fitted on.

    A refit's stored outputs come from the layers of the folds, whose biases can be far from the exported one. If the
    refit moved only the bias, the exported model's own outputs follow from the old ones, and are not optimistic.
    """
    run, weights = store.stage2(key), store.weights(key)
    if can_mix(run) and (weights.location / OLD_LAYER).exists():
        old, new = (safetensors.numpy.load(weights.read(name)) for name in (OLD_LAYER, WEIGHTS))
        bias, weight = sorted(old)
        if np.array_equal(old[weight], new[weight]):
            shift = share * (new[bias].astype(float) - old[bias])
            outputs = run.probabilities(before_refit("validation")) * np.exp(shift)
            return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))
    return mixed_probabilities(run, "validation", share)


def _frozen_encoder_weights(store: Store) -> dict[str, Floats]:
    if not store.frozen_encoder().exists():
        raise InputError(f"the encoder is not in {store}; `jttm run` restores it")
    return safetensors.numpy.load(store.frozen_encoder().read(WEIGHTS))


def _has_pooling_layer(encoder: Mapping[str, Floats]) -> bool:
    """Return whether a layer that averages the tokens was added. Only its queries and keys are square and all 0."""
    return any(each.ndim == 2 and each.shape[0] == each.shape[1] and not each.any() for each in encoder.values())


def _add_frozen_encoder(store: Store, encoder: dict[str, Floats], folder: Path) -> None:
    """Turn a folder with a head's weights into the whole model."""
    head = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
    (folder / WEIGHTS).unlink()
    store.frozen_encoder().fetch(folder)
    safetensors.numpy.save_file(encoder | head, folder / WEIGHTS, {"format": "pt"})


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
    methods = store.manifest().searches
    if method is not None and method not in methods:
        raise InputError(f"--method: {unknown_name('method', method, methods)}")
    best = selection.recommended() if method is None else selection.exportable().get(method)
    if best is None:
        for_method = f" for {method}" if method else ""
        raise InputError(f"the study in {store} has no best trial{for_method} to export; see `jttm status`")
    return best

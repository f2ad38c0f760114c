"""Make a folder hold a study, or make sure that the study it holds is this one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from filelock import Timeout

from jttm.study.preparation import Prepared, prepare
from jttm.study.settings.schema import Settings
from jttm.trainables.errors import InputError
from jttm.trainables.records import Manifest
from jttm.trainables.store import OWN_NAMES, Store
from jttm.trainables.tokens import Tokens

LOCK_WAIT_SECONDS = 1.0  # `status` holds the lock for an instant


@contextmanager
def opened(store: Store, settings: Settings) -> Iterator[Manifest]:
    """Validate everything, write the study's manifest and corpus, and keep other runs out meanwhile."""
    prepared = prepare(settings, _earlier_manifest(store))
    lock = store.lock("run")
    try:
        lock.acquire(timeout=LOCK_WAIT_SECONDS)
    except Timeout as error:
        raise InputError(f"another jttm is running the study in {store.folder}; see `jttm status`") from error
    except OSError as error:
        raise InputError(f"cannot write to {store.folder}: {error.strerror}") from error
    try:
        if earlier := _earlier_manifest(store):
            _require_same_study(store, earlier, prepared.manifest)
        _write(store, prepared)
        manifest = prepared.manifest
        del prepared  # the texts can be large, and the study can be long
        yield manifest
    finally:
        lock.release()


def _earlier_manifest(store: Store) -> Manifest | None:
    if store.exists():
        return store.manifest()
    if store.folder.is_file():
        raise InputError(f"{store.folder} is a file; a study needs a folder")
    if taken := [name for name in OWN_NAMES if (store.folder / name).exists()]:
        raise InputError(f"{store.folder} is not a study folder, and a study would overwrite its {taken[0]}")
    return None


def _write(store: Store, prepared: Prepared) -> None:
    store.write_manifest(prepared.manifest)
    max_length = prepared.manifest["recipe"]["model"]["max_length"]
    for name, part in prepared.corpus.splits.items():
        if not store.has_split(name):
            store.write_split(
                name, part.split, part.texts, Tokens.from_texts(prepared.tokenizer, part.texts, max_length)
            )


def _require_same_study(store: Store, earlier: Manifest, now: Manifest) -> None:
    """More trials or methods, other resources and a first test split extend a study. Other changes make a new one."""
    before, after = _identity(earlier), _identity(now)
    changes = {
        f"{key} was {value}, and is now {after.get(key, 'absent')}"
        for key, value in before.items()
        if after.get(key) != value
    }
    changes |= {
        f"search.space.{name} was not searched"
        for method, plan in earlier["searches"].items()
        for name in now["searches"].get(method, plan)["space"]
        if name not in plan["space"]
    }
    if changes:
        raise InputError(
            f"{store.folder} holds another study: {'; '.join(sorted(changes))}. "
            "Restore the settings, or choose a new folder"
        )


def _identity(manifest: Manifest) -> dict[str, Any]:
    recipe, settings = manifest["recipe"], manifest["settings"]
    training = recipe["training"]
    sections: dict[str, Mapping[str, Any]] = {
        "the fingerprint of data.": recipe["fingerprints"],
        "model.": {key: recipe["model"][key] for key in ("revision", "max_length", "head")},
        "training.": training,
        "stage1.": {key: value for key, value in recipe["stage1"].items() if key != "epochs"},
        "search.": {key: settings["search"][key] for key in ("seeds", "sampler", "threshold_scale")},
        "search.space.": {name: own for plan in manifest["searches"].values() for name, own in plan["space"].items()},
        "method ": dict.fromkeys(manifest["searches"], "listed"),
        "": {"seed": settings["seed"]},
    }
    return {prefix + key: value for prefix, section in sections.items() for key, value in section.items()}

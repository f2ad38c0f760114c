"""Make a folder hold a study, or make sure that the study it holds is this one."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from jttm.study.changes import late_changes, require_same_study
from jttm.study.preparation import Prepared, prepare
from jttm.study.settings.schema import Settings
from jttm.trainables.errors import InputError
from jttm.trainables.files import published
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
            require_same_study(store, earlier, prepared.manifest)
            prepared.manifest["late_changes"] = late_changes(store, earlier, prepared.manifest)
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
    if not (store.folder / "tokenizer").exists():
        prepared.tokenizer.model_max_length = max_length  # what `truncation=True` means for an exported model
        with published(store.folder / "tokenizer") as draft:
            prepared.tokenizer.save_pretrained(draft)
    for name, part in prepared.corpus.splits.items():
        if not store.has_split(name):
            store.write_split(
                name, part.split, part.texts, Tokens.from_texts(prepared.tokenizer, part.texts, max_length)
            )

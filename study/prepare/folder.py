"""Create a study folder, or check that an existing one holds the same study."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from jttm.study.config.loading import Overrides, Written, is_table, read_study
from jttm.study.config.resolve import moved_to, resolve
from jttm.study.config.study_keys import Keys
from jttm.study.discovery.slices import study_slices
from jttm.study.prepare.changes import late_changes, require_same_study
from jttm.study.prepare.table_study import kept_study_file, table_keys
from jttm.study.prepare.validation import Prepared, prepare
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError, StudyFailed, disk_trouble
from jttm.trainables.methods.study_methods import copy_method_files
from jttm.trainables.spec import SPLITS, StudySpec
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.storage.path import Locked
from jttm.trainables.store.store import FEATURES, MANIFEST, RESERVED_NAMES, STUDY_FILE, Store

LOCK_WAIT_SECONDS = 1.0  # `status` holds the lock for an instant.
# One file of each type and depth that a study writes.
TYPICAL_FILES = (MANIFEST, STUDY_FILE, "tables/trials.csv", "corpus/train/rows.parquet", "trials/erm/0.json")


@contextmanager
def open_study(
    store: Store,
    study: Any,
    overrides: Overrides = (),
    *,
    for_cluster: bool = False,
    on_valid_data: Callable[[StudySpec], None] | None = None,
    tell: Callable[[str], None] = lambda line: None,
    assumed: Keys | None = None,
) -> Iterator[Manifest]:
    """Validate everything, write the study's manifest and corpus, and hold its lock until the block ends.

    Nothing is written before the lock is held. `tell` gets lines of progress.
    `assumed` has keys that count as written, unless the user gave them.
    """
    stored = _stored_manifest(store)
    if stored and store.is_running():
        raise _already_running(store)
    has_table = is_table(study)
    # Until something has trained, a table's study starts afresh, so that no guess outlives the values it was made for.
    is_fresh = has_table and not (stored and store.has_training())
    written = table_keys(study, overrides, store, stored, is_fresh) if has_table else read_study(study, overrides)
    _require_outside_data(store, written)
    resumed = moved_to(stored, str(store)) if stored and not is_fresh else None
    resolved = resolve(written.with_defaults(assumed or {}), resumed, on_valid_data, tell)
    prepared = prepare(resolved, str(store))

    with _explaining_disk_errors(), _holding_lock(store):
        stored = _stored_manifest(store)
        if stored and is_fresh and not store.has_training():
            _remove_untrained(store)
        elif stored:
            require_same_study(store, stored, prepared.manifest)
            changes = late_changes(store, stored, prepared.manifest)
            manifest = replace(prepared.manifest, id=stored.id, guesses=stored.guesses, late_changes=changes)
            prepared = replace(prepared, manifest=manifest)
            store.migrate()
        # An older folder's study file is migrated as it is read, so it must be read before the manifest is replaced.
        study_file = kept_study_file(store, written, resolved, is_fresh)
        store.write_manifest(prepared.manifest)
        if study_file:
            (store.root / STUDY_FILE).write(study_file.encode())
        _write_inputs(store, prepared, for_cluster, tell)
        manifest = prepared.manifest
        del prepared, resolved  # The texts can be large, and the study can be long.
        yield manifest


def _already_running(store: Store) -> InputError:
    return InputError(f"another jttm is running the study in {store}; see `jttm status`")


@contextmanager
def _holding_lock(store: Store) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(store.lock("run", LOCK_WAIT_SECONDS))
        except Locked as error:
            raise _already_running(store) from error
        except OSError as error:
            if disk_trouble(error):
                raise
            raise InputError(f"cannot write to {store}: {error.strerror or error}") from error
        yield


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except StudyFailed:
        raise
    except Exception as error:
        if trouble := disk_trouble(error):
            raise StudyFailed(trouble) from error
        raise


def _stored_manifest(store: Store) -> Manifest | None:
    try:
        if store.exists():
            return store.manifest()
        taken = [name for name in RESERVED_NAMES if (store.root / name).exists()]
    except OSError as error:
        raise InputError(error) from error
    if store.is_local and store.folder.is_file():
        raise InputError(f"{store} is a file; a study needs a folder")
    if taken:
        raise InputError(
            f"{store} is not a study folder, and a study would overwrite its {taken[0]}; choose a new folder"
        )
    return None


def _require_outside_data(store: Store, written: Written) -> None:
    """Raise InputError if a folder or a glob of data would take in the study's own files."""
    data = written.keys.get("data", {})
    sources = [*map(data.get, SPLITS), *(entry.get("file") for entry in data.get("extra_tests", {}).values() if entry)]
    for source in sources:
        if not store.is_local or not isinstance(source, str) or not Path(source).is_absolute():
            continue
        is_inside = store.folder.is_relative_to(source.partition("**")[0])
        if is_inside or any((store.folder / name).match(source) for name in TYPICAL_FILES):
            raise InputError(f"the study's files in {store} would be read as part of {source}; choose another folder")


def _remove_untrained(store: Store) -> None:
    """Remove all but the manifest and the features, which may still serve. A killed run's driver may be ending."""
    with store.lock("driver"):
        for name in RESERVED_NAMES:
            if name not in (MANIFEST, FEATURES):
                (store.root / name).remove()


def _write_inputs(store: Store, prepared: Prepared, for_cluster: bool, tell: Callable[[str], None]) -> None:
    """Write what the runs read, where it is missing or damaged."""
    manifest, corpus, encoder = prepared.manifest, prepared.corpus, prepared.encoder
    model = manifest.spec.model
    if store.tokenizer().needs_writing():
        encoder.tokenizer.model_max_length = model.max_length  # An exported model truncates to this.
        with store.tokenizer().drafted() as draft:
            encoder.tokenizer.save_pretrained(draft)
    for name, part in corpus.splits.items():
        if store.corpus(name).needs_writing():
            tokens = Tokens.from_texts(encoder.tokenizer, part.rows.texts, model.max_length)
            store.write_split(name, corpus.split(name), part.rows.texts, tokens)
    if store.discovery().needs_writing():
        slices = study_slices(manifest.spec, corpus, prepared.tables, encoder.word_vectors, manifest.shortcuts)
        slices.write(store.discovery())
    from jttm.study.prepare.features import write_features

    write_features(store, prepared, tell)
    if store.pretrained().needs_writing() and for_cluster and not model.freeze:
        from jttm.study.prepare.staging import copy_pretrained

        with store.pretrained().drafted() as draft:
            copy_pretrained(model, draft)
    if for_cluster:
        copy_method_files(store, manifest)

"""Create a study folder, or check that an existing one holds the same study."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from jttm.study.config.schema import Settings
from jttm.study.discovery.suspects import study_suspects
from jttm.study.prepare.changes import late_changes, require_same_study
from jttm.study.prepare.validation import Prepared, prepare
from jttm.trainables.data.tokens import Tokens
from jttm.trainables.errors import InputError, StudyFailed, disk_trouble
from jttm.trainables.methods.study_methods import copy_method_files
from jttm.trainables.spec import StudyConfig
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.storage.artifact import Artifact
from jttm.trainables.store.storage.path import Locked
from jttm.trainables.store.store import RESERVED_NAMES, RUN_FOLDERS, Store

LOCK_WAIT_SECONDS = 1.0  # `status` holds the lock for an instant


@contextmanager
def opened(
    store: Store, settings: Settings, for_cluster: bool = False, before_model: Callable[[], None] | None = None
) -> Iterator[Manifest]:
    """Validate everything, write the study's manifest and corpus, and hold its lock until the block ends."""
    prepared = prepare(settings, _earlier_manifest(store), before_model)
    manifest = prepared.manifest
    with ExitStack() as held, _explaining_disk_errors():
        try:
            held.enter_context(store.lock("run", LOCK_WAIT_SECONDS))
        except Locked as error:
            raise InputError(f"another jttm is running the study in {store}; see `jttm status`") from error
        except OSError as error:
            if disk_trouble(error):
                raise
            raise InputError(f"cannot write to {store}: {error.strerror or error}") from error
        if earlier := _earlier_manifest(store):
            require_same_study(store, earlier, manifest)
            manifest["id"] = earlier.get("id", manifest["id"])
            manifest["late_changes"] = late_changes(store, earlier, manifest)
            if earlier["format"] == 1:
                _migrate_format_1(store, earlier)
        _write(store, prepared, for_cluster)
        del prepared  # the texts can be large, and the study can be long
        yield manifest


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


def _earlier_manifest(store: Store) -> Manifest | None:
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


def _migrate_format_1(store: Store, earlier: Manifest) -> None:
    """Migrate from format 1. The manifest is written afterwards, so an interrupted migration is repeated."""
    runs = [run for stage in RUN_FOLDERS for run in store.runs(stage)]
    for artifact in [store.tokenizer(), *map(store.corpus, earlier["splits"]), *runs]:
        if artifact.location.exists():
            artifact.list_contents()


def _write(store: Store, prepared: Prepared, for_cluster: bool) -> None:
    """Write the manifest, and whatever else is missing or damaged."""
    store.write_manifest(prepared.manifest)
    model = StudyConfig.from_json(prepared.manifest["recipe"]).model
    if _needs_writing(store.tokenizer()):
        prepared.tokenizer.model_max_length = model.max_length  # what `truncation=True` means for an exported model
        with store.tokenizer().drafted() as draft:
            prepared.tokenizer.save_pretrained(draft)
    for name, part in prepared.corpus.splits.items():
        if _needs_writing(store.corpus(name)):
            tokens = Tokens.from_texts(prepared.tokenizer, part.rows.texts, model.max_length)
            store.write_split(name, prepared.corpus.split(name), part.rows.texts, tokens)
    if _needs_writing(store.discovery()):
        shortcuts = prepared.manifest["shortcuts"]
        study_suspects(prepared.settings, prepared.corpus, prepared.word_vectors, shortcuts).write(store.discovery())
    if _needs_writing(store.pretrained()) and for_cluster:
        from jttm.study.prepare.staging import copy_pretrained

        with store.pretrained().drafted() as draft:
            copy_pretrained(model, draft)
    if for_cluster:
        copy_method_files(store, prepared.manifest)


def _needs_writing(artifact: Artifact) -> bool:
    """Return whether the artifact is missing or damaged, and remove a damaged one."""
    if artifact.damage() is None:
        return False
    artifact.remove()
    return True

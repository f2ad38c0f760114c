"""`stage1_cache`: stage-1 runs that studies share. Each study keeps a copy, so its folder stays whole."""

from dataclasses import dataclass, field

from jttm.trainables.errors import InputError, summarise_error
from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.storage import storage_path
from jttm.trainables.store.store import Store, stage1_in

FOLDER = "format-2"  # Users' caches have this folder. Rename it only if stage-1 runs change.


@dataclass
class Stage1Cache:
    """A cache that cannot be read or written gives a warning, and the study goes on."""

    store: Store
    address: str | None
    warnings: dict[str, str] = field(default_factory=dict)

    def borrow(self, key: str, epochs: int) -> bool:
        """Copy the run into the store, if the cache has it."""
        try:
            if not self.address or not (cached := self._cached(key, epochs)).exists():
                return False
            if cached.damage():
                cached.remove()
                return False
            with RunFolder(self.store.root / "stage1" / cached.name).draft() as draft:
                cached.fetch(draft.path)
                draft.write_run(cached.run() | {"borrowed": True})
        except (OSError, InputError) as error:
            self.warnings["read"] = f"stage1_cache could not be read ({_cause(error)})"
            return False
        return True

    def lend(self, key: str, epochs: int) -> None:
        """Copy the study's run into the cache, if the cache lacks it."""
        try:
            if self.address and not self._cached(key, epochs).exists():
                stored = self.store.stage1(key, epochs)
                with self._cached(key, len(stored.run()["evaluations"])).drafted() as draft:
                    stored.fetch(draft)
        except (OSError, InputError) as error:
            self.warnings["write"] = f"stage1_cache could not be written ({_cause(error)})"

    def _cached(self, key: str, epochs: int) -> RunFolder:
        assert self.address
        return stage1_in(storage_path(self.address) / FOLDER, key, epochs)


def _cause(error: Exception) -> str:
    """Leave out the file's name. A draft's is random, and the warning must be the same when the study resumes."""
    return error.strerror if isinstance(error, OSError) and error.strerror else summarise_error(error)

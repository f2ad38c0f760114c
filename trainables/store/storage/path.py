"""The interface to a file or folder in a study folder, and its implementation for file systems."""

import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from jttm.trainables.errors import Damaged
from jttm.trainables.store.files import DRAFT_PREFIX, json_bytes, new_draft_path, published, remove

Stamp = tuple[int, int]  # a file's size and modification time, to notice when it is rewritten


class Locked(Exception):
    """Another process holds the lock."""


class StoragePath(ABC):
    """A file or folder, on a file system or on S3. Names that start with a dot are hidden."""

    @abstractmethod
    def __truediv__(self, name: str) -> "StoragePath": ...

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Return the sorted names of this folder's files and subfolders, except hidden ones."""

    @abstractmethod
    def stamps(self) -> dict[str, Stamp]:
        """Return the stamp of every file below this folder, by relative path, except hidden ones."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """Open this file for reading."""

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Write this file atomically."""

    @abstractmethod
    def put(self, source: Path) -> None:
        """Copy the local file `source` to this path."""

    @abstractmethod
    def remove(self) -> None:
        """Remove this file, or this folder with its contents, if it exists."""

    @abstractmethod
    def drafted(self, last: str) -> AbstractContextManager[Path]:
        """Yield an empty local folder to write to, and publish it as this folder on success.

        The file named `last` marks the folder as complete, so it never appears before the other files.
        """

    @abstractmethod
    def is_published(self, last: str) -> bool:
        """Return whether `drafted(last)` has published this folder."""

    @abstractmethod
    def remove_drafts(self) -> None:
        """Remove the drafts that killed processes left in this folder and its direct subfolders."""

    @abstractmethod
    def lock(self, seconds: float | None) -> AbstractContextManager[object]:
        """Return a context manager that holds this path as a lock. The lock of a dead process is taken over.

        Entering it raises Locked if another process still holds the lock after `seconds`. None waits for ever.
        """

    @abstractmethod
    def is_locked(self) -> bool: ...

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def fetch(self, target: Path) -> None:
        """Copy this file to the local path `target`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with self.open() as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**23)

    def read_json(self) -> Any:
        """Return the parsed file. Raise Damaged if two reads in a row give the same invalid JSON.

        One invalid read is not enough: on S3, a file that grows during a read is truncated to its old size.
        """
        previous_content = None
        while True:
            content = self.read()
            try:
                return json.loads(content)
            except ValueError as error:
                if content == previous_content:
                    raise Damaged(self, "it is not valid JSON") from error
            previous_content = content

    def write_json(self, value: object) -> None:
        self.write(json_bytes(value))


@dataclass(frozen=True)
class LocalPath(StoragePath):
    """A path on a local or network file system."""

    path: Path

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists() or self._refresh_nfs_cache().exists()

    def names(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("[!.]*"))

    def stamps(self) -> dict[str, Stamp]:
        stamps = {}
        for folder, subfolders, files in os.walk(self.path):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            relative_folder = f"{folder}/".removeprefix(f"{self.path}/")
            for name in files:
                if name.startswith("."):
                    continue
                with suppress(FileNotFoundError):  # it was removed during the walk
                    status = Path(folder, name).stat()
                    stamps[relative_folder + name] = status.st_size, status.st_mtime_ns
        return stamps

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            return self._refresh_nfs_cache().open("rb")

    def write(self, content: bytes) -> None:
        with published(self.path) as draft:
            draft.write_bytes(content)

    def put(self, source: Path) -> None:
        with published(self.path) as draft:
            shutil.copyfile(source, draft)

    def remove(self) -> None:
        """Rename to a hidden name and then remove, so that a half-removed folder is never read as complete."""
        try:
            remove(self.path.rename(new_draft_path(self.path)))
        except OSError:  # it is gone already, or the disk is too full even for a rename
            remove(self.path)

    @contextmanager
    def drafted(self, last: str) -> Iterator[Path]:
        with published(self.path, first_wins=True) as draft:
            draft.mkdir()
            yield draft

    def is_published(self, last: str) -> bool:
        return self.exists()

    def remove_drafts(self) -> None:
        for draft in [*self.path.glob(f"{DRAFT_PREFIX}*"), *self.path.glob(f"*/{DRAFT_PREFIX}*")]:
            remove(draft)

    @contextmanager
    def lock(self, seconds: float | None) -> Iterator[None]:
        lock = FileLock(self.path)
        try:
            lock.acquire(timeout=-1 if seconds is None else seconds)
        except Timeout as error:
            raise Locked from error
        try:
            yield
        finally:
            lock.release()

    def is_locked(self) -> bool:
        try:
            with self.lock(0.2):
                return False
        except Locked:
            return True
        except OSError:  # the study folder is read-only
            return False

    def _refresh_nfs_cache(self) -> Path:
        """Open the two parent folders and return the path. Otherwise NFS caches that a name was missing."""
        for folder in reversed(self.path.parents[:2]):
            with suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY))
        return self.path

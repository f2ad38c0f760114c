"""A file or a folder of a store, and the kind that a file system holds."""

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
from jttm.trainables.store.files import DRAFT_PREFIX, draft_beside, json_bytes, published, remove

Stamp = tuple[int, int]  # a file's size and time, which change when it is written again


class Locked(Exception):
    """Another process holds the lock."""


class StoragePath(ABC):
    @abstractmethod
    def __truediv__(self, name: str) -> "StoragePath": ...

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Of a folder's files and folders, but not the hidden ones."""

    @abstractmethod
    def stamps(self) -> dict[str, Stamp]:
        """Of all files below a folder that are not hidden, by relative path."""

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Whole or not at all."""

    @abstractmethod
    def put(self, source: Path) -> None:
        """Make this file a copy of `source`."""

    @abstractmethod
    def remove(self) -> None:
        """A file, or a folder with all that it holds, if it is there."""

    @abstractmethod
    def drafted(self, last: str) -> AbstractContextManager[Path]:
        """An empty local folder, which becomes this one on success. Its file `last` appears after the others."""

    @abstractmethod
    def is_published(self, last: str) -> bool:
        """Whether a `drafted` of this folder has succeeded."""

    @abstractmethod
    def remove_drafts(self) -> None:
        """Remove what killed writers left below this folder."""

    @abstractmethod
    def lock(self, seconds: float | None) -> AbstractContextManager[object]:
        """Raises Locked if a living holder keeps it for `seconds`. A dead one's is not in the way."""

    @abstractmethod
    def is_locked(self) -> bool: ...

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def fetch(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self.open() as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**23)

    def read_json(self) -> Any:
        """On S3, a file that grows during a read is cut to its old size. So damage must be seen twice alike."""
        before = None
        while True:
            content = self.read()
            try:
                return json.loads(content)
            except ValueError as error:
                if content == before:
                    raise Damaged(self, "it is not whole JSON") from error
            before = content

    def write_json(self, value: object) -> None:
        self.write(json_bytes(value))


@dataclass(frozen=True)
class LocalPath(StoragePath):
    path: Path

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists() or self._afresh().exists()

    def names(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("[!.]*"))

    def stamps(self) -> dict[str, Stamp]:
        stamps = {}
        for folder, folders, files in os.walk(self.path):
            folders[:] = [name for name in folders if not name.startswith(".")]
            prefix = f"{folder}/"[len(str(self.path)) + 1 :]
            for name in files:
                with suppress(FileNotFoundError):
                    if not name.startswith("."):
                        status = Path(folder, name).stat()
                        stamps[prefix + name] = status.st_size, status.st_mtime_ns
        return stamps

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            return self._afresh().open("rb")

    def write(self, content: bytes) -> None:
        with published(self.path) as draft:
            draft.write_bytes(content)

    def put(self, source: Path) -> None:
        with published(self.path) as draft:
            shutil.copyfile(source, draft)

    def remove(self) -> None:
        """By a rename first, so that half of a folder is never taken for a whole one."""
        try:
            remove(self.path.rename(draft_beside(self.path)))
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
        except OSError:  # a read-only copy
            return False

    def _afresh(self) -> Path:
        """NFS remembers for a while that a name was missing, unless its folder is opened."""
        for folder in reversed(self.path.parents[:2]):
            with suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY))
        return self.path

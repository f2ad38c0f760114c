"""A folder that is written once, with a list of its files by which damage shows."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from jttm.trainables.errors import Damaged
from jttm.trainables.store.files import json_bytes, published
from jttm.trainables.store.parquet_files import read_table
from jttm.trainables.store.storage.path import LocalPath, StoragePath

CONTENTS = "contents.json"


class Artifact:
    def __init__(self, location: StoragePath, cache: Path | None = None) -> None:
        """With a `cache`, it is fetched to that folder once, and read there."""
        self.location, self._cache = location, cache

    @property
    def name(self) -> str:
        return self.location.name

    def exists(self) -> bool:
        return self.location.is_published(CONTENTS)

    @contextmanager
    def drafted(self) -> Iterator[Path]:
        """Of two writers at once, the first to finish counts."""
        with self.location.drafted(CONTENTS) as draft:
            yield draft
            (draft / CONTENTS).write_bytes(json_bytes(_survey(LocalPath(draft))))

    def list_contents(self) -> None:
        """For a folder of format 1, which had no list."""
        (self.location / CONTENTS).write_json(_survey(self.location))

    def remove(self) -> None:
        if not isinstance(self.location, LocalPath):  # where removal is not one step, unpublish first
            (self.location / CONTENTS).remove()
        self.location.remove()

    def damage(self) -> str | None:
        """What is wrong with it, if anything. This reads every file."""
        try:
            listed = (self.location / CONTENTS).read_json()
        except (Damaged, FileNotFoundError):
            return f"{CONTENTS} is missing or cut off"
        return _difference(listed, _survey(self.location))

    def fetch(self, target: Path) -> None:
        """Copy its files, without the list, into an empty folder."""
        for name in self.location.names():
            if name != CONTENTS:
                (self.location / name).fetch(target / name)
        if (self.location / CONTENTS).exists() and (
            difference := _difference((self.location / CONTENTS).read_json(), _survey(LocalPath(target)))
        ):
            raise Damaged(self.location, difference)

    @cached_property
    def source(self) -> StoragePath:
        """Where its files are read from."""
        if self._cache is None or not (self.location / CONTENTS).exists():
            return self.location
        with self._reading(CONTENTS):
            copy = self._cache / hashlib.sha256((self.location / CONTENTS).read()).hexdigest()[:20]
        with FileLock(f"{copy}.lock"):
            if not copy.exists():
                with published(copy) as draft:
                    self.fetch(draft)
        return LocalPath(copy)

    def read(self, name: str) -> bytes:
        with self._reading(name):
            return (self.source / name).read()

    def read_json(self, name: str) -> Any:
        with self._reading(name):
            return (self.source / name).read_json()

    def read_table(self, name: str, columns: list[str] | None = None) -> Any:
        with self._reading(name), (self.source / name).open() as file:
            return read_table(file, columns)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except Damaged:
            raise
        except FileNotFoundError as error:
            raise Damaged(self.location / name, "it is missing") from error
        except ValueError as error:
            raise Damaged(self.location / name, "it is cut off") from error


def _survey(folder: StoragePath) -> dict[str, dict[str, int]]:
    survey = {}
    for name in folder.names():
        if name != CONTENTS:
            with (folder / name).open() as file:
                survey[name] = _measure(file)
    return survey


def _measure(file: IO[bytes]) -> dict[str, int]:
    size = checksum = 0
    while chunk := file.read(2**23):
        size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return {"bytes": size, "crc32": checksum}


def _difference(listed: dict[str, dict[str, int]], found: dict[str, dict[str, int]]) -> str | None:
    for name, expected in listed.items():
        if name not in found:
            return f"{name} is missing"
        if found[name] != expected:
            return f"{name} is {'cut off' if found[name]['bytes'] < expected['bytes'] else 'not as it was written'}"
    return None

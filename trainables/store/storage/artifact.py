"""A folder that is written once, with a list of its files' sizes and checksums to detect damage."""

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

Listing = dict[str, dict[str, int]]  # {file name: {"bytes": size, "crc32": checksum}}


class Artifact:
    """A flat folder of files at `location` that is published all at once and never modified.

    Its contents.json lists each file's size and CRC-32. With a `cache` folder, the artifact is copied there on the
    first read, and read from the copy. The read methods raise Damaged if a file is missing or cannot be parsed.
    """

    def __init__(self, location: StoragePath, cache: Path | None = None) -> None:
        self.location = location
        self._cache = cache

    @property
    def name(self) -> str:
        return self.location.name

    def exists(self) -> bool:
        return self.location.is_published(CONTENTS)

    @contextmanager
    def drafted(self) -> Iterator[Path]:
        """Yield an empty local folder to write to, and publish it as this artifact on success.

        If two processes write the same artifact, the one that finishes first is kept.
        """
        with self.location.drafted(CONTENTS) as draft:
            yield draft
            (draft / CONTENTS).write_bytes(json_bytes(_list_files(LocalPath(draft))))

    def list_contents(self) -> None:
        """Write contents.json for an existing folder. Study folders of format 1 did not have it."""
        (self.location / CONTENTS).write_json(_list_files(self.location))

    def remove(self) -> None:
        if not isinstance(self.location, LocalPath):
            # Removal on S3 is not atomic. Without contents.json, a half-removed artifact does not count as existing.
            (self.location / CONTENTS).remove()
        self.location.remove()

    def damage(self) -> str | None:
        """Return a description of the first damaged file, or None if all are intact. This reads every file."""
        try:
            listed = (self.location / CONTENTS).read_json()
        except (Damaged, FileNotFoundError):
            return f"{CONTENTS} is missing or cut off"
        return _describe_difference(listed, _list_files(self.location))

    def needs_writing(self) -> bool:
        """Return whether the artifact is missing or damaged, and remove a damaged one."""
        if self.damage() is None:
            return False
        self.remove()
        return True

    def fetch(self, target: Path) -> None:
        """Copy all files except contents.json into the empty folder `target`. Raise Damaged if a copy is not intact."""
        for name in self.location.names():
            if name != CONTENTS:
                (self.location / name).fetch(target / name)
        contents = self.location / CONTENTS
        if not contents.exists():
            return
        difference = _describe_difference(contents.read_json(), _list_files(LocalPath(target)))
        if difference:
            raise Damaged(self.location, difference)

    @cached_property
    def source(self) -> StoragePath:
        """The folder to read from: `location`, or a copy in the cache, which is named after its contents."""
        contents = self.location / CONTENTS
        if self._cache is None or not contents.exists():
            return self.location
        with self._reading(CONTENTS):
            copy = self._cache / hashlib.sha256(contents.read()).hexdigest()[:20]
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
        """Raise Damaged in place of the errors that a missing or unparsable file `name` causes."""
        try:
            yield
        except Damaged:
            raise
        except FileNotFoundError as error:
            raise Damaged(self.location / name, "it is missing") from error
        except ValueError as error:
            raise Damaged(self.location / name, "it is cut off") from error


def _list_files(folder: StoragePath) -> Listing:
    """Return the size and checksum of every file in `folder` except contents.json."""
    listing = {}
    for name in folder.names():
        if name != CONTENTS:
            with (folder / name).open() as file:
                listing[name] = _measure_file(file)
    return listing


def _measure_file(file: IO[bytes]) -> dict[str, int]:
    size = checksum = 0
    while chunk := file.read(2**23):
        size += len(chunk)
        checksum = zlib.crc32(chunk, checksum)
    return {"bytes": size, "crc32": checksum}


def _describe_difference(listed: Listing, found: Listing) -> str | None:
    """Describe the first file of `listed` that is missing or different in `found`, or return None."""
    for name, expected in listed.items():
        if name not in found:
            return f"{name} is missing"
        if found[name]["bytes"] < expected["bytes"]:
            return f"{name} is cut off"
        if found[name] != expected:
            return f"{name} does not match its checksum"
    return None

"""Helpers for local files: atomic writes, removal, user paths and JSON."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jttm.trainables.errors import InputError

DRAFT_PREFIX = ".draft-"


@contextmanager
def published(target: Path, first_wins: bool = False) -> Iterator[Path]:
    """Write a file or folder atomically: yield a hidden draft path to create, and rename it to `target` on success.

    With `first_wins`, if another writer has created the folder `target` meanwhile, the draft is dropped without error.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = new_draft_path(target)
    try:
        yield draft
        written = list(draft.iterdir()) if draft.is_dir() else [draft]
        for path in written:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            target_exists = error.errno in (errno.ENOTEMPTY, errno.EEXIST)
            if not (first_wins and target_exists):
                raise
    finally:
        remove(draft)


def new_draft_path(path: Path) -> Path:
    """Return an unused hidden path in the same folder as `path`."""
    return path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}")


def cache_home() -> Path:
    """Return the user's cache folder: $XDG_CACHE_HOME, or ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()


def user_path(written: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded. A name such as `~old` is kept, where Path.expanduser would raise."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def remove(path: Path) -> None:
    """Remove a file, or a folder with its contents, if it exists."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def json_bytes(value: object) -> bytes:
    """Return `value` as the contents of a JSON file. Raise ValueError if it contains NaN or infinity."""
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


def digest(value: object) -> str:
    """Return a hash of JSON data. Run keys are made with it, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def read_json(path: Path) -> Any:
    """Return the parsed file. Raise InputError if it is not valid JSON."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error

"""Files and folders that appear whole or not at all."""

import errno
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
    """Yield a hidden path beside `target` for a file or a folder, and rename it to `target` on success.

    With `first_wins`, it is no error that another writer has made the folder meanwhile.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(target)
    try:
        yield draft
        for path in list(draft.iterdir()) if draft.is_dir() else [draft]:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            if not first_wins or error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
    finally:
        remove(draft)


def draft_beside(path: Path) -> Path:
    return path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}")


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()


def user_path(written: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike Path.expanduser, it leaves a name such as `~old` alone."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error

"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jttm.trainables.errors import InputError


@contextmanager
def published(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target` for a file or a folder, and rename it to `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(target)
    try:
        yield draft
        for path in list(draft.iterdir()) if draft.is_dir() else [draft]:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        remove(draft)


def draft_beside(path: Path) -> Path:
    return path.with_name(f".draft-{uuid.uuid4().hex}")


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in `folder`."""
    for draft in list(folder.glob(".draft-*")):
        remove(draft)


def user_path(written: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike Path.expanduser, it leaves a name such as `~old` alone."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with published(path) as draft:
        draft.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error

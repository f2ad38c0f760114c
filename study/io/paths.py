"""Resolve a path to files. It may be one file, a glob, or a part of a file, as in `book.xlsx#sheet`."""

import os
import re
from pathlib import Path

FilePart = tuple[Path, str | None]  # a file, and the name of a sheet or a zip archive's member


def named_files(path: Path) -> list[FilePart]:
    """Return the files that a path names, or []. A path that exists is taken literally, even with `#`, `*` or `[`."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return [(path, None)]
    text = str(path)
    for mark in re.finditer("#", text):
        file = text[: mark.start()]
        if os.path.isfile(file):  # noqa: PTH113
            return [(Path(file), text[mark.end() :])]
    if not is_glob(path):
        return []
    root = next(folder for folder in path.parents if os.path.isdir(folder))  # noqa: PTH112
    try:
        matches = [match for match in root.glob(str(path.relative_to(root))) if match.is_file()]
    except (ValueError, OSError):
        return []
    matches.sort(key=natural_sort_key)
    return [(match, None) for match in matches if not is_hidden(match.name)]


def is_hidden(name: str) -> bool:
    """Return whether a file is hidden, or is one that Excel, Windows or macOS leaves beside a user's files."""
    return name.startswith((".", "~$")) or name in ("Thumbs.db", "desktop.ini", "__MACOSX")


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[")


def natural_sort_key(path: Path) -> tuple[list[str], str]:
    """Return a key that sorts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [piece.zfill(30) if piece.isdigit() else piece for piece in pieces], str(path)

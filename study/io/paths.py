"""The files that a path names: itself, a glob's matches, or a part of one as in `book.xlsx#sheet`."""

import os
import re
from pathlib import Path

Named = tuple[Path, str | None]  # a file, and a sheet or a zip archive's member


def named_files(path: Path) -> list[Named]:
    """Empty if there are none. A file whose own name holds `#`, `*` or `[` comes first."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return [(path, None)]
    written = str(path)
    for mark in re.finditer("#", written):
        if os.path.isfile(file := written[: mark.start()]):  # noqa: PTH113
            return [(Path(file), written[mark.end() :])]
    if not is_glob(path):
        return []
    root = next(folder for folder in path.parents if os.path.isdir(folder))  # noqa: PTH112
    try:
        matches = [match for match in root.glob(str(path.relative_to(root))) if match.is_file()]
    except (ValueError, OSError):
        return []
    # Hidden files, and the lock that Excel keeps beside an open workbook, are no data.
    return [(match, None) for match in sorted(matches, key=_natural) if not match.name.startswith((".", "~$"))]


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[")


def _natural(path: Path) -> tuple[list[str], str]:
    """part-2 before part-10."""
    return [piece.zfill(30) if piece.isdigit() else piece for piece in re.split(r"([0-9]+)", str(path))], str(path)

"""Create the SQLite databases of MLflow and Optuna, and replace damaged ones."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from jttm.trainables.store.files import published


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def ensure_database(path: Path, create_tables: Callable[[str], object]) -> str:
    """Create the database if it is missing or damaged, and return its URL.

    It is created under a temporary name, because a database whose creation is interrupted stays broken.
    """
    if path.exists() and _is_damaged(path):
        path.replace(path.with_name(f"{path.name}.damaged"))  # keep it: it may hold a user's notes
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    if not path.exists():
        with published(path) as draft:
            create_tables(sqlite_url(draft))
    return sqlite_url(path)


def _is_damaged(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as database:
            return not path.stat().st_size or database.execute("PRAGMA quick_check").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return True
        raise

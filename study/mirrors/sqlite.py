"""SQLite files as stores."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from jttm.trainables.files import published


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def ensure_database(path: Path, create_tables: Callable[[str], object]) -> str:
    """The database's URL. It is made under another name, since one whose creation is cut short stays broken."""
    if not path.exists():
        with published(path) as draft:
            create_tables(sqlite_url(draft))
    return sqlite_url(path)

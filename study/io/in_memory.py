"""A data source is a path or a table in memory."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A table passed from Python in place of a path, with the name that messages use for it."""

    table: Any
    name: str

    def __repr__(self) -> str:
        return self.name


Source = str | InMemory

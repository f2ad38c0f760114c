"""A table that the caller holds, where a path could stand."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    table: Any
    name: str

    def __repr__(self) -> str:
        return self.name


Source = str | InMemory

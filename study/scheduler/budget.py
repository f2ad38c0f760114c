"""`max_hours`: the time that a study may take, over all its starts."""

import math
import time
from contextlib import suppress
from typing import Any

from jttm.trainables.errors import Damaged
from jttm.trainables.store.store import Store


class OutOfTime(Exception):
    """`max_hours` have passed."""


class Budget:
    def __init__(self, store: Store, hours: float | None) -> None:
        self.hours, self._file = hours, store.root / "budget.json"
        stored: dict[str, Any] = {"seconds": 0.0, "search_ended_for": None}
        with suppress(FileNotFoundError, Damaged):
            stored = self._file.read_json()
        self._origin = time.monotonic() - stored["seconds"]
        # Kept, so that a restart does not reopen a search whose winners have met the test split. More hours do.
        self.has_ended_search = hours is not None and hours <= (stored["search_ended_for"] or 0)

    @property
    def seconds_left(self) -> float:
        return math.inf if self.hours is None else 3600 * self.hours - (time.monotonic() - self._origin)

    def require_time(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime

    def end_search(self) -> None:
        self.has_ended_search = True
        self.save()

    def save(self) -> None:
        ended_for = self.hours if self.has_ended_search else None
        self._file.write_json({"seconds": time.monotonic() - self._origin, "search_ended_for": ended_for})

"""`max_hours`: the time that a study may take, summed over every time that it is resumed; and its GPU time."""

import math
import time
from contextlib import suppress
from typing import Any

from jttm.trainables.errors import Damaged
from jttm.trainables.store.store import BUDGET, Store


class OutOfTime(Exception):
    """`max_hours` have passed."""


class Budget:
    def __init__(self, store: Store, hours: float | None) -> None:
        self.hours = hours
        self._file = store.root / BUDGET
        stored: dict[str, Any] = {"seconds": 0.0, "search_ended_for": None, "gpu_seconds": 0.0}
        with suppress(FileNotFoundError, Damaged):
            stored |= self._file.read_json()
        self._origin = time.monotonic() - stored["seconds"]
        self.gpu_seconds: float = stored["gpu_seconds"]
        # It is stored, so that resuming does not reopen a search that has test scores. Raising max_hours does.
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
        seconds = time.monotonic() - self._origin
        self._file.write_json({"seconds": seconds, "search_ended_for": ended_for, "gpu_seconds": self.gpu_seconds})

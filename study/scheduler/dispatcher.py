"""Between the planner and the workers: hands out trainings as slots allow, and hears how they go."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jttm.study.scheduler.planner import Planner
from jttm.study.scheduler.slots import Resources, Slots
from jttm.trainables.store.records import activity

SECONDS_BETWEEN_WRITES = 1.0
SECONDS_BETWEEN_COUNTS = 5.0  # of the nodes, and of the time spent
# Each report costs the driver time, so the workers of a large cluster report less often.
SECONDS_BETWEEN_REPORTS = 2.0
MOST_REPORTS_A_SECOND = 4.0


class Dispatcher:
    def __init__(
        self,
        planner: Planner,
        slots: Slots,
        nodes: Callable[[], Sequence[Resources]],
        warnings: Callable[[], list[str]],
    ) -> None:
        self._planner, self._slots, self._nodes, self._other_warnings = planner, slots, nodes, warnings
        self._count = slots.count(nodes())
        self._is_pruning = planner.manifest["settings"]["search"]["pruner"] != "none"
        self._keys: dict[str, str | None] = {}  # of each attempt that holds a slot; None once its training has ended
        self._written = self._counted = -math.inf
        self.warnings: dict[str, None] = {}
        self.error: Exception | None = None

    def order_for(self, attempt: str) -> dict[str, Any] | None:
        """The next training, if there is one and a slot for it. This is where an error of any method is raised."""
        job = None
        with self._keeping_errors():
            self._keep_time()
            if len(self._keys) < self._slots.asked(self._count):
                # Pruning depends on which trial ends first, so there is no exact repetition to wait for.
                window = None if self._is_pruning else self._slots.window(self._count, len(self._planner.seeds))
                job = self._planner.next_job(window, self._count)
        if self.error:
            raise self.error
        if job is None:
            return None
        self._keys[attempt] = job.key
        return job.order() | {"pace": max(SECONDS_BETWEEN_REPORTS, self._count / MOST_REPORTS_A_SECOND)}

    def is_done(self) -> bool:
        return self._planner.is_done()

    def hear(self, attempt: str, kind: str, content: Any, fraction: float, seconds: float) -> bool:
        """Take a worker's report, and say whether the worker goes on."""
        if (key := self._keys.get(attempt)) is None:
            return False
        planner, manager = self._planner, self._planner.manager
        with self._keeping_errors():
            if fraction:
                manager.jobs.open[key].fraction, manager.jobs.open[key].seconds = fraction, seconds
            if kind == "ended":
                self._keys[attempt] = None
                planner.ended(key, content)
                return bool(content and not content["repeatable"])  # to its end, so that Ray replaces its process
            if kind == "evaluation":
                manager.evaluated(key, content)
            elif kind == "check":
                manager.checked(key, content)
            elif kind == "warning":
                self.warnings[content] = None
            if manager.is_wanted(key):
                return True
            self._keys[attempt] = None
            planner.dropped(key)
        return False

    def release(self, attempt: str, cause: str) -> None:
        """The attempt's slot is free. `cause` counts if its training has not ended."""
        key = self._keys.pop(attempt, None)
        if key is not None and self.error is None:
            with self._keeping_errors():
                print(f"{self._planner.manager.jobs.open[key].title} lost its worker: {cause}")
                self._planner.lost(key, cause)

    def _keep_time(self) -> None:
        now, planner = time.monotonic(), self._planner
        if not planner.is_done():
            planner.budget.require_time()
        if now - self._counted >= SECONDS_BETWEEN_COUNTS:
            self._counted, self._count = now, self._slots.count(self._nodes())
            planner.budget.save()
        if now - self._written >= SECONDS_BETWEEN_WRITES:
            self._written = now
            current = activity("running")
            jobs = sorted(planner.manager.jobs.handed_out(), key=lambda job: -job.fraction)[: self._count]
            current["training"] = [f"{job.title} {job.fraction:.0%}" for job in jobs]
            seconds = planner.seconds_left(self._count)
            current["seconds_left"] = seconds and min(seconds, planner.budget.seconds_left)
            current["warnings"] = [*self._other_warnings(), *self.warnings]
            planner.store.write_activity(current)

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Tune would blame the trial for an error in its scheduler."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

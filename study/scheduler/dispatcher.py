"""Give the planner's jobs to workers as slots become free, and pass the workers' reports back."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jttm.study.scheduler.planner import Planner
from jttm.study.scheduler.slots import Resources, Slots
from jttm.trainables.store.records import activity

SECONDS_BETWEEN_WRITES = 1.0
SECONDS_BETWEEN_COUNTS = 5.0  # how often the nodes are counted and the time spent is saved
# Each report costs the driver time, so the workers of a large cluster report less often.
SECONDS_BETWEEN_REPORTS = 2.0
MAX_REPORTS_PER_SECOND = 4.0


class Dispatcher:
    """An attempt is one try at a job on one worker. It is named by its Tune trial's id."""

    def __init__(
        self,
        planner: Planner,
        slots: Slots,
        nodes: Callable[[], Sequence[Resources]],
        warnings: Callable[[], list[str]],
        dashboard: str | None = None,
    ) -> None:
        self._planner = planner
        self._slots = slots
        self._nodes = nodes
        self._other_warnings = warnings
        self._dashboard = dashboard
        self._slot_count = slots.count(nodes())
        self._is_pruning = planner.manifest["settings"]["search"]["pruner"] != "none"
        self._keys: dict[str, str | None] = {}  # each attempt's job, or None once that job has ended
        self._last_write = -math.inf
        self._last_count = -math.inf
        self.warnings: dict[str, None] = {}
        self.error: Exception | None = None

    def next_config(self, attempt: str) -> dict[str, Any] | None:
        """Return the next job's config, if there is a job and a slot. Errors saved by any method are raised here."""
        job = None
        with self._saving_errors():
            self._tick()
            if len(self._keys) < self._slots.asked(self._slot_count):
                # Pruning depends on which trial ends first, so such a search is not reproducible anyway.
                window = None if self._is_pruning else self._slots.window(self._slot_count, len(self._planner.seeds))
                job = self._planner.next_job(window, self._slot_count)
        if self.error:
            raise self.error
        if job is None:
            return None
        self._keys[attempt] = job.key
        report_seconds = max(SECONDS_BETWEEN_REPORTS, self._slot_count / MAX_REPORTS_PER_SECOND)
        return job.config() | {"report_seconds": report_seconds}

    def is_done(self) -> bool:
        return self._planner.is_done()

    def on_report(self, attempt: str, kind: str, content: Any, fraction: float, seconds: float) -> bool:
        """Handle a worker's report, and return whether the worker should go on."""
        if (key := self._keys.get(attempt)) is None:
            return False
        planner = self._planner
        manager = planner.manager
        with self._saving_errors():
            if fraction:
                manager.jobs.open[key].fraction = fraction
                manager.jobs.open[key].seconds = seconds
            if kind == "ended":
                self._keys[attempt] = None
                planner.ended(key, content)
                # After an unexpected failure the worker goes on and raises, so that Ray replaces its process.
                return bool(content and not content["repeatable"])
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
        """Free the attempt's slot. If its job has not ended, the worker crashed, and `cause` says why."""
        key = self._keys.pop(attempt, None)
        if key is not None and self.error is None:
            with self._saving_errors():
                print(f"{self._planner.manager.jobs.open[key].title} lost its worker: {cause}")
                self._planner.lost(key, cause)

    def _tick(self) -> None:
        """Enforce max_hours, and now and then count the slots and write the study's activity."""
        now = time.monotonic()
        planner = self._planner
        if not planner.is_done():
            planner.budget.require_time()
        if now - self._last_count >= SECONDS_BETWEEN_COUNTS:
            self._last_count = now
            self._slot_count = self._slots.count(self._nodes())
            planner.budget.save()
        if now - self._last_write >= SECONDS_BETWEEN_WRITES:
            self._last_write = now
            current = activity("running")
            jobs = sorted(planner.manager.jobs.handed_out(), key=lambda job: -job.fraction)[: self._slot_count]
            current["training"] = [f"{job.title} {job.fraction:.0%}" for job in jobs]
            seconds = planner.seconds_left(self._slot_count)
            current["seconds_left"] = seconds and min(seconds, planner.budget.seconds_left)
            current["warnings"] = [*self._other_warnings(), *self.warnings]
            if self._dashboard:
                current["dashboard"] = self._dashboard
            planner.store.write_activity(current)

    @contextmanager
    def _saving_errors(self) -> Iterator[None]:
        """Save an error for `next_config` to raise. Tune would treat one in its scheduler as the trial's failure."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

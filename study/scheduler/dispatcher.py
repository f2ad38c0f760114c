"""Give the planner's jobs to workers as slots become free, and pass the workers' reports back."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from jttm.study.scheduler.gpu_sharing import runs_per_gpu, speed_up
from jttm.study.scheduler.jobs import Job
from jttm.study.scheduler.planner import Planner
from jttm.study.scheduler.slots import Node, Slots
from jttm.trainables.errors import StudyFailed
from jttm.trainables.store.records import Failure, GpuUsage, activity

SECONDS_BETWEEN_WRITES = 1.0
SECONDS_BETWEEN_COUNTS = 5.0  # The nodes are counted, and the time spent is saved, this often.
# Each report costs the driver time, so the workers of a large cluster report less often.
SECONDS_BETWEEN_REPORTS = 2.0
MAX_REPORTS_PER_SECOND = 4.0
MAX_MINUTES_TO_START_A_WORKER = 10


class Dispatcher:
    """An attempt is one try at a job on one worker. It is named by its Tune trial's id."""

    def __init__(
        self,
        planner: Planner,
        slots: Slots,
        nodes: Callable[[], Sequence[Node]],
        warnings: Callable[[], list[str]],
        dashboard: str | None = None,
    ) -> None:
        self._planner = planner
        self._slots = slots
        self._nodes = nodes
        self._other_warnings = warnings
        self._dashboard = dashboard
        self._slot_count = slots.count(nodes())
        self._is_pruning = planner.spec.search.pruner != "none"
        self._keys: dict[str, str | None] = {}  # An attempt has its job's key, or None once that job has ended.
        self._gpus: dict[str, float] = {}  # Each attempt has this share of a GPU.
        self._last_reports: dict[str, float] = {}  # Each attempt last reported at this time.
        self._gpu_usages: list[GpuUsage] = []
        self._last_sign_of_life: float | None = time.monotonic()  # None while a worker is known to run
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
                window = (
                    None if self._is_pruning else self._slots.window(self._slot_count, self._planner.spec.search.seeds)
                )
                job = self._planner.next_job(window, self._slot_count)
        if self.error:
            raise self.error
        if job is None:
            return None
        self._keys[attempt] = job.key
        report_seconds = max(SECONDS_BETWEEN_REPORTS, self._slot_count / MAX_REPORTS_PER_SECOND)
        slots = replace(self._slots, gpus=1) if job.needs_whole_gpu else self._slots
        self._gpus[attempt] = slots.gpus
        # The spec goes as plain data, because a node that lacks jttm must be able to read it and say so.
        run = asdict(job.spec)
        return {"run": run, "title": job.title, "report_seconds": report_seconds, "resources": slots.request}

    def is_done(self) -> bool:
        return self._planner.is_done()

    def on_report(self, attempt: str, kind: str, content: Any, fraction: float, seconds: float) -> bool:
        """Handle a worker's report, and return whether the worker should go on."""
        self._last_sign_of_life = None
        if (key := self._keys.get(attempt)) is None:
            return False
        planner = self._planner
        manager = planner.manager
        with self._saving_errors():
            self._count_gpu_time(attempt)
            if fraction:
                manager.progressed(key, fraction, seconds)
            if kind == "ended":
                self._keys[attempt] = None
                self._end(manager.jobs.open[key], content, self._gpus[attempt])
                # After an unexpected failure the worker goes on and raises, so that Ray replaces its process.
                return bool(content and not content["repeatable"])
            if kind == "evaluation":
                manager.evaluated(key, content)
            elif kind == "check":
                manager.checked(key, content)
            elif kind == "warning":
                self.warnings[content] = None
            elif kind == "gpu" and manager.jobs.open[key].rows:  # A refit of a last layer is no typical run.
                self._share_gpus_if_it_pays(content)
            if manager.is_wanted(key):
                return True
            self._keys[attempt] = None
            planner.dropped(key)
        return False

    def release(self, attempt: str, cause: str) -> None:
        """Free the attempt's slot. If its job has not ended, the worker crashed, and `cause` says why."""
        key = self._keys.pop(attempt, None)
        self._gpus.pop(attempt, None)
        self._last_reports.pop(attempt, None)
        if key is not None and self.error is None:
            self._last_sign_of_life = time.monotonic()
            with self._saving_errors():
                print(f"{self._planner.manager.jobs.open[key].title} lost its worker: {cause}")
                self._planner.lost(key, cause)

    def _count_gpu_time(self, attempt: str) -> None:
        now = time.monotonic()
        self._planner.budget.gpu_seconds += self._gpus[attempt] * (now - self._last_reports.get(attempt, now))
        self._last_reports[attempt] = now

    def _end(self, job: Job, failure: Failure | None, gpus: float) -> None:
        """End the job, unless it ran out of memory on a shared GPU. Then it gets a whole one."""
        if not (failure and failure.get("lacked_gpu_memory") and gpus < 1):
            self._planner.ended(job.key, failure)
            return
        self.warnings["a run was out of memory on a shared GPU, and was given a whole one"] = None
        job.needs_whole_gpu = True
        self._planner.manager.jobs.add(job, first=True)
        if self._gpu_usages:  # Sharing was not the user's choice.
            self._set_gpus(1)

    def _share_gpus_if_it_pays(self, usage: GpuUsage) -> None:
        if not self._slots.may_share_gpus:
            return
        planner = self._planner
        self._gpu_usages.append(usage)
        seconds_left = min(planner.seconds_left(self._slot_count) or 0.0, planner.budget.seconds_left)
        runs = runs_per_gpu(self._gpu_usages, self._slots, self._nodes(), planner.runs_left(), seconds_left)
        if runs > 1:
            print(f"From now on, {runs} runs share each GPU")
            self._set_gpus(1 / runs)
            planner.manager.jobs.slow_down(runs / speed_up(self._gpu_usages, runs))

    def _set_gpus(self, gpus: float) -> None:
        """Give each later job this share of a GPU."""
        self._slots = replace(self._slots, gpus=gpus, may_share_gpus=False)
        self._slot_count = self._slots.count(self._nodes())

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
            self._require_a_worker(now)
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

    def _require_a_worker(self, now: float) -> None:
        """Raise StudyFailed if no worker starts, since Ray would keep trying for ever.

        A cluster may only be busy with other work, and its nodes have run a probe already, so there it is a warning.
        """
        if self._last_sign_of_life is None or now - self._last_sign_of_life <= 60 * MAX_MINUTES_TO_START_A_WORKER:
            return
        waited = f"Ray has started no worker in {MAX_MINUTES_TO_START_A_WORKER} minutes"
        if not self._slots.is_cluster:
            raise StudyFailed(f"{waited}; see logs/ray in the study folder, and check that Python can import torch")
        self.warnings[f"{waited}; the cluster may be busy, or unable to start one: see `ray status`"] = None

    @contextmanager
    def _saving_errors(self) -> Iterator[None]:
        """Save an error for `next_config` to raise. Tune would treat one in its scheduler as the trial's failure."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

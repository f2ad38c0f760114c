"""Keep a local Ray's workers between jobs, and start them before they are needed.

A new worker imports torch for many seconds, and Tune ends a worker as soon as no trial is waiting for it. So a worker
is started by a trial that only imports, and a trial that has ended is not stopped until a job can take over its worker.
"""

from collections import deque
from collections.abc import Callable
from enum import Enum
from typing import Any

from jttm.study.scheduler.dispatcher import Dispatcher

Config = dict[str, Any]


class Decision(Enum):
    """What a trial does after a report. The values are those of Tune's schedulers."""

    CONTINUE = "CONTINUE"
    STOP = "STOP"
    WAIT = "NOOP"


class WithoutPool:
    """Gives each job to Tune at once. A cluster's idle workers must go back to its other users, or its autoscaler."""

    def __init__(self) -> None:
        self.dispatcher: Dispatcher | None = None

    def is_starting(self) -> bool:
        return False

    def next_config(self, trial: str, stop_trial: Callable[[str], None]) -> Config | None:
        return self.dispatcher.next_config(trial) if self.dispatcher else None

    def on_report(self, trial: str, event: tuple[Any, ...]) -> Decision:
        assert self.dispatcher
        return Decision.CONTINUE if self.dispatcher.on_report(trial, *event) else Decision.STOP

    def release(self, trial: str, cause: str) -> None:
        assert self.dispatcher
        self.dispatcher.release(trial, cause)


class WorkerPool:
    """Gives a job only to a worker that is ready. Until it has a dispatcher, it starts one worker with `request`."""

    def __init__(self, request: dict[str, float], needs_transformers: bool) -> None:
        self.dispatcher: Dispatcher | None = None
        self.needs_transformers = needs_transformers
        self.size = 1  # This many workers are kept once a job runs. Starting them sooner would delay that job.
        self._request = request
        self._kept = 1
        self._jobs: deque[tuple[str, Config]] = deque()  # These attempts wait for a worker.
        self._starting: dict[str, dict[str, float]] = {}  # These map a Tune trial's id to its worker's resources.
        self._idle: dict[str, dict[str, float]] = {}
        self._busy: dict[str, tuple[str, dict[str, float]]] = {}  # A busy trial also has the name of its attempt.
        self._has_handed_over = False
        self._may_add_spares = True

    def is_starting(self) -> bool:
        """Return whether the first worker is still on its way."""
        return self._may_add_spares and not self._idle and not self._busy

    def next_config(self, trial: str, stop_trial: Callable[[str], None]) -> Config | None:
        """Return the config of a job or of a new worker, or None until the next turn of Tune's loop."""
        if self._has_handed_over:  # Tune holds only one worker at a time between two trials.
            self._has_handed_over = False
            return None
        if self.dispatcher and (config := self.dispatcher.next_config(trial)):
            self._jobs.append((trial, config))
        if not self._jobs:
            workers = len(self._starting) + len(self._idle) + len(self._busy)
            return self._new_worker(trial) if self._may_add_spares and workers < self._kept else None

        self._request = self._jobs[0][1]["resources"]
        for other in [idle for idle, request in self._idle.items() if request != self._request]:
            stop_trial(other)
        if self._idle:
            stop_trial(next(iter(self._idle)))
            self._has_handed_over = True
            attempt, job = self._jobs.popleft()
            self._busy[trial] = attempt, self._request
            return job
        waiting = sum(job["resources"] == self._request for _, job in self._jobs)
        return self._new_worker(trial) if list(self._starting.values()).count(self._request) < waiting else None

    def on_report(self, trial: str, event: tuple[Any, ...]) -> Decision:
        if trial in self._starting:
            self._idle[trial] = self._starting.pop(trial)
            return Decision.WAIT
        assert self.dispatcher
        self._kept = self.size
        attempt, request = self._busy[trial]
        if self.dispatcher.on_report(attempt, *event):
            return Decision.CONTINUE
        if event[0] != "ended":
            return Decision.STOP
        self.release(trial, "")
        self._idle[trial] = request
        return Decision.WAIT

    def release(self, trial: str, cause: str) -> None:
        """Forget a trial that has ended. A worker that failed to start counts as a crash of the next job."""
        self._idle.pop(trial, None)
        if self.dispatcher and trial in self._busy:
            self.dispatcher.release(self._busy.pop(trial)[0], cause)
        elif self._starting.pop(trial, None):
            self._may_add_spares = False
            if self.dispatcher and self._jobs:
                self.dispatcher.release(self._jobs.popleft()[0], cause)

    def _new_worker(self, trial: str) -> Config:
        self._starting[trial] = self._request
        return {"title": "new worker", "resources": self._request, "needs_transformers": self.needs_transformers}

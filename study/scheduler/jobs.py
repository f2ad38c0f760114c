"""The queue of jobs, and the estimate of their time."""

from collections import deque
from dataclasses import dataclass, field

from jttm.trainables.pipeline.planning import RunSpec
from jttm.trainables.store.records import Evaluation, IntermediateValue


@dataclass(eq=False)
class Job:
    """A run for a worker to do, and how far it has got."""

    spec: RunSpec
    title: str
    rows: float  # The rows to train on are counted over all epochs.
    for_weights: bool = False  # Its trial has ended, and only the weights are missing.
    encoder: str | None = None  # A refit waits for the run with this key.
    needs_whole_gpu: bool = False  # It ran out of memory on a shared GPU.
    fraction: float = 0.0
    seconds: float = 0.0
    evaluations: list[Evaluation] = field(default_factory=list)
    checks: list[IntermediateValue] = field(default_factory=list)
    crashes: int = 0  # Only the crashes since it last got further than `furthest` count.
    furthest: float = 0.0

    @property
    def key(self) -> str:
        return self.spec.key


class Jobs:
    """The jobs that are waiting or running. `open` holds both, by key."""

    def __init__(self) -> None:
        self.open: dict[str, Job] = {}
        self._waiting: deque[Job] = deque()
        self._ended_rows = 0.0
        self._ended_seconds = 0.0

    def add(self, job: Job, first: bool = False) -> None:
        self.open[job.key] = job
        (self._waiting.appendleft if first else self._waiting.append)(job)

    def take(self) -> Job | None:
        if job := next((job for job in self._waiting if job.encoder not in self.open), None):
            self._waiting.remove(job)
        return job

    def refits_of(self, key: str) -> list[Job]:
        return [job for job in self.open.values() if job.encoder == key]

    def waiting(self) -> list[Job]:
        return list(self._waiting)

    def end(self, key: str) -> Job:
        job = self.open.pop(key)
        self._waiting = deque(other for other in self._waiting if other is not job)
        self._ended_rows += job.rows * job.fraction
        self._ended_seconds += job.seconds
        return job

    def handed_out(self) -> list[Job]:
        waiting = {job.key for job in self._waiting}
        return [job for job in self.open.values() if job.key not in waiting]

    def slow_down(self, factor: float) -> None:
        """Expect each job from now on to take `factor` times as long as those that have ended."""
        self._ended_seconds *= factor

    def seconds_per_row(self) -> float | None:
        """Return the training time for one row so far, or None before any job has reported."""
        rows = self._ended_rows + sum(job.rows * job.fraction for job in self.open.values())
        seconds = self._ended_seconds + sum(job.seconds for job in self.open.values())
        return seconds / rows if rows and seconds else None

    def seconds_left(self, unplanned_rows: float, slots: int) -> float | None:
        if (seconds_per_row := self.seconds_per_row()) is None:
            return None
        rows_left = [job.rows * (1 - job.fraction) for job in self.open.values()]
        return max([(sum(rows_left) + unplanned_rows) / slots, *rows_left]) * seconds_per_row

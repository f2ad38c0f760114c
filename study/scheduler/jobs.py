"""The queue of jobs, and the estimate of their time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jttm.trainables.parameters import Params
from jttm.trainables.store.records import Evaluation, IntermediateValue


@dataclass(eq=False)
class Job:
    """One run for a worker to do: stage 1, stage 2, or a refit of a last layer."""

    key: str
    title: str
    method: str | None  # None for stage 1
    params: Params
    seed: int
    rows: float  # the number of rows to train on, over all epochs
    confirm: bool = False
    check_at: Sequence[float] = ()
    for_weights: bool = False  # its trial has ended, and only the weights are missing
    encoder_only: bool = False  # it trains the encoder of its method, and leaves the last layer to others
    encoder: str | None = None  # the key of the run that it refits, and so waits for
    keep_weights_from: float = 0.0  # the worst-group validation accuracy from which its weights are stored
    needs_whole_gpu: bool = False  # it ran out of memory on a shared one
    fraction: float = 0.0
    seconds: float = 0.0
    evaluations: list[Evaluation] = field(default_factory=list)
    checks: list[IntermediateValue] = field(default_factory=list)
    crashes: int = 0  # worker crashes since it last got further than `furthest`
    furthest: float = 0.0

    def config(self) -> dict[str, Any]:
        """Return the config of the job's Tune trial."""
        names = ("key", "title", "method", "params", "seed", "confirm", "check_at", "encoder_only", "keep_weights_from")
        return {name: getattr(self, name) for name in names}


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

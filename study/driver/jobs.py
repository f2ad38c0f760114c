"""The trainings that are waiting or under way, and how long they will take."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from jttm.trainables.parameters import Params
from jttm.trainables.records import Evaluation


@dataclass
class Job:
    key: str
    title: str
    method: str | None  # None for stage 1
    params: Params
    seed: int
    rows: float  # that it will train on, over all epochs
    confirm: bool = False
    fraction: float = 0.0
    seconds: float = 0.0
    evaluations: list[Evaluation] = field(default_factory=list)

    def order(self) -> dict[str, Any]:
        """What a worker is told."""
        return {"method": self.method, "params": self.params, "seed": self.seed, "confirm": self.confirm}


class Jobs:
    def __init__(self) -> None:
        self.open: dict[str, Job] = {}
        self._waiting: deque[Job] = deque()
        self._ended_rows = self._ended_seconds = 0.0

    def add(self, job: Job) -> None:
        self.open[job.key] = job
        self._waiting.append(job)

    def take(self) -> Job | None:
        return self._waiting.popleft() if self._waiting else None

    def end(self, key: str) -> Job:
        job = self.open.pop(key)
        self._ended_rows += job.rows * job.fraction
        self._ended_seconds += job.seconds
        return job

    def under_way(self) -> list[str]:
        waiting = {job.key for job in self._waiting}
        return [f"{job.title} {job.fraction:.0%}" for job in self.open.values() if job.key not in waiting]

    def seconds_left(self, unplanned_rows: float, slots: int) -> float | None:
        """At the rate measured so far."""
        jobs = self.open.values()
        rows_done = self._ended_rows + sum(job.rows * job.fraction for job in jobs)
        seconds = self._ended_seconds + sum(job.seconds for job in jobs)
        if not rows_done or not seconds:
            return None
        rows_left = [job.rows * (1 - job.fraction) for job in jobs]
        return max([(sum(rows_left) + unplanned_rows) / slots, *rows_left]) * seconds / rows_done

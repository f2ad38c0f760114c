"""Decide when to give up on a job that crashes, and when failures stop a study."""

from jttm.study.scheduler.jobs import Job
from jttm.trainables.store.records import Failure

MAX_FAILURES_IN_A_ROW = 5
# Ray reports a pre-empted node and a killed process in the same words, so both count.
MAX_CRASHES = 5


def failure_after_crash(job: Job, cause: str) -> Failure | None:
    """Return a Failure after five crashes without progress, or None to retry."""
    job.crashes = 1 if job.fraction > job.furthest else job.crashes + 1
    job.furthest = max(job.furthest, job.fraction)
    if job.crashes < MAX_CRASHES:
        return None
    return Failure(
        message=f"its worker died {job.crashes} times in a row, perhaps for lack of memory: {cause}", repeatable=False
    )


class FailureStreak:
    """Counts failures in a row. A divergence is caused by its parameters, so it neither counts nor resets the count."""

    def __init__(self) -> None:
        self._length = 0

    def reason_to_stop(self, failure: Failure | None) -> str | None:
        if failure is None:
            self._length = 0
        elif not failure["repeatable"]:
            self._length += 1
            if self._length >= MAX_FAILURES_IN_A_ROW:
                return f"{self._length} runs in a row failed; the last: {failure['message']}"
        return None

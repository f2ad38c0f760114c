"""When a lost training is given up, and when failures stop a study."""

import re

from jttm.study.driver.jobs import Job
from jttm.trainables.records import Failure

MOST_FAILURES_IN_A_ROW = 5
MOST_DEATHS = 3
MOST_DEATHS_WITH_THE_NODE = 10  # pre-emption is not the training's fault, but it could be what kills the nodes
NODE_DIED = re.compile(r"its node|node (has )?died|node was terminated|preempt", re.IGNORECASE)


def failure_after_death(job: Job, cause: str) -> Failure | None:
    """None while the job deserves another worker. Getting further than before clears its record."""
    job.deaths = 1 if job.fraction > job.furthest else job.deaths + 1
    job.furthest = max(job.furthest, job.fraction)
    if job.deaths < (MOST_DEATHS_WITH_THE_NODE if NODE_DIED.search(cause) else MOST_DEATHS):
        return None
    return Failure(
        message=f"its worker died {job.deaths} times in a row, perhaps for lack of memory: {cause}", repeatable=False
    )


class FailureStreak:
    """A divergence is a result of its parameters, so it neither adds to a streak nor ends one."""

    def __init__(self) -> None:
        self._length = 0

    def reason_to_stop(self, failure: Failure | None) -> str | None:
        if failure is None:
            self._length = 0
        elif not failure["repeatable"]:
            self._length += 1
            if self._length >= MOST_FAILURES_IN_A_ROW:
                return f"{self._length} trainings in a row failed; the last: {failure['message']}"
        return None

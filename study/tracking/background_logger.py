"""Brings one mirror up to date on a thread of its own, and keeps trying while the mirror is down."""

import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from jttm.trainables.errors import brief
from jttm.trainables.store.records import Evaluation, StudyState, Trial, trial_name

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2.0, 60.0

UnderWay = Mapping[str, Sequence[Evaluation]]


class Logger(Protocol):
    """Every call may be repeated, and may follow one that was cut short."""

    def survey(self, trials: Sequence[Trial]) -> None:
        """Read what the mirror holds, and remove what cannot be brought in line with these trials."""

    def update(self, trial: Trial, under_way: UnderWay) -> None: ...

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> None:
        """Leave nothing running."""


class _Ending(NamedTuple):
    state: StudyState
    report: Mapping[str, Any] | None
    in_a_hurry: bool


class BackgroundLogger:
    """It keeps each trial's latest state and no queue of events, so an outage costs no memory."""

    def __init__(self, connect: Callable[[], Logger], trials: Sequence[Trial]) -> None:
        self._connect = connect
        self._latest: dict[str, tuple[Trial, UnderWay]] = {trial_name(trial): (trial, {}) for trial in trials}
        self._behind: dict[str, None] = {}
        self._ending: _Ending | None = None
        self._news = threading.Condition()
        self._last_sign = time.monotonic()
        self.error: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def trial_changed(self, trial: Trial, under_way: UnderWay) -> None:
        with self._news:
            self._latest[trial_name(trial)] = trial, under_way
            self._behind[trial_name(trial)] = None
            self._news.notify()

    def close(self, state: StudyState, report: Mapping[str, Any] | None, in_a_hurry: bool) -> None:
        with self._news:
            self._ending = _Ending(state, report, in_a_hurry)
            self._news.notify()

    def wait(self, patience: float) -> None:
        """Until it has closed or given up, or has made no progress for `patience` seconds."""
        since = time.monotonic()
        while self._thread.is_alive():
            self._thread.join(0.1)
            if self._thread.is_alive() and time.monotonic() - max(since, self._last_sign) > patience:
                self.error = self.error or f"no answer within {patience:g} seconds"
                return

    def _run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            is_last_try = self._ending is not None
            try:
                self._follow(self._connect())
                return
            except Exception as error:
                if brief(error) != self.error:
                    traceback.print_exc()
                pause = FIRST_PAUSE_SECONDS if self.error is None else min(2 * pause, LONGEST_PAUSE_SECONDS)
                self.error = brief(error)
            if is_last_try:
                return
            with self._news:
                self._news.wait_for(lambda: self._ending, pause)

    def _follow(self, logger: Logger) -> None:
        ending = self._ending
        self._catch_up(logger)
        self.error = None
        if ending is None:
            while (ending := self._ending) is None:
                with self._news:
                    self._news.wait_for(lambda: self._behind or self._ending)
                self._drain(logger)
            if not ending.in_a_hurry:  # a request that timed out may have been carried out since
                self._catch_up(logger)
        self._drain(logger)
        logger.close(ending.state, ending.report)

    def _catch_up(self, logger: Logger) -> None:
        with self._news:
            trials = sorted((trial for trial, _ in self._latest.values()), key=lambda trial: trial["number"])
            self._behind = dict.fromkeys(map(trial_name, trials))
        logger.survey(trials)
        self._drain(logger)

    def _drain(self, logger: Logger) -> None:
        while self._behind:
            self._last_sign = time.monotonic()
            with self._news:
                name = next(iter(self._behind))
                del self._behind[name]
            logger.update(*self._latest[name])
        self._last_sign = time.monotonic()

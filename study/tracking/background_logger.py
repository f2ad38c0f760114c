"""Run a logger on a background thread, and retry while its server or database is unavailable."""

import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from jttm.analysis.results import Report
from jttm.trainables.errors import summarise_error
from jttm.trainables.store.records import Evaluation, StudyState, Trial, trial_name

# The pause between retries doubles from the first to the longest.
FIRST_PAUSE_SECONDS = 2.0
MAX_PAUSE_SECONDS = 60.0

LiveEvaluations = Mapping[str, Sequence[Evaluation]]  # It maps each unfinished run's key to its epochs so far.


class Logger(Protocol):
    """Writes trials to MLflow or Optuna. Any call may be repeated, also after a call that failed halfway."""

    def reconcile(self, trials: Sequence[Trial]) -> None:
        """Read what is already logged, and delete whatever contradicts these trials."""

    def update(self, trial: Trial, live_evaluations: LiveEvaluations) -> None:
        """Log whatever is new about the trial."""

    def close(self, state: StudyState, report: Report | None) -> None:
        """Log how the study ended, and leave no trial marked as running."""


class _CloseRequest(NamedTuple):
    state: StudyState
    report: Report | None
    in_a_hurry: bool


class BackgroundLogger:
    """Passes trials to the logger that `connect` returns, and connects again after any error.

    It keeps only the latest state of each trial, not a queue of events, so memory does not grow during an outage.
    `error` describes the current failure, if there is one.
    """

    def __init__(self, connect: Callable[[], Logger], trials: Sequence[Trial]) -> None:
        self._connect = connect
        self._latest: dict[str, tuple[Trial, LiveEvaluations]] = {trial_name(trial): (trial, {}) for trial in trials}
        self._pending: dict[str, None] = {}  # The trials with these names are logged next, in order.
        self._close_request: _CloseRequest | None = None
        self._condition = threading.Condition()
        self._last_progress = time.monotonic()
        self.error: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def trial_changed(self, trial: Trial, live_evaluations: LiveEvaluations) -> None:
        with self._condition:
            self._latest[trial_name(trial)] = (trial, live_evaluations)
            self._pending[trial_name(trial)] = None
            self._condition.notify()

    def close(self, state: StudyState, report: Report | None, in_a_hurry: bool) -> None:
        """Ask the thread to finish, without waiting for it. With `in_a_hurry`, it skips the last full check."""
        with self._condition:
            self._close_request = _CloseRequest(state, report, in_a_hurry)
            self._condition.notify()

    def wait(self, timeout: float) -> None:
        """Wait until the thread has ended, or has made no progress for `timeout` seconds."""
        started = time.monotonic()
        while self._thread.is_alive():
            self._thread.join(0.1)
            if self._thread.is_alive() and time.monotonic() - max(started, self._last_progress) > timeout:
                self.error = self.error or f"no answer within {timeout:g} seconds"
                return

    def _run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            is_last_try = self._close_request is not None
            try:
                self._log_until_closed(self._connect())
                return
            except Exception as error:
                if summarise_error(error) != self.error:
                    traceback.print_exc()
                pause = FIRST_PAUSE_SECONDS if self.error is None else min(2 * pause, MAX_PAUSE_SECONDS)
                self.error = summarise_error(error)
            if is_last_try:
                return
            with self._condition:
                self._condition.wait_for(lambda: self._close_request, pause)

    def _log_until_closed(self, logger: Logger) -> None:
        request = self._close_request
        self._log_all(logger)
        self.error = None
        if request is None:
            while (request := self._close_request) is None:
                with self._condition:
                    self._condition.wait_for(lambda: self._pending or self._close_request)
                self._log_pending(logger)
            if not request.in_a_hurry:  # The server may have carried out a call after it timed out.
                self._log_all(logger)
        self._log_pending(logger)
        logger.close(request.state, request.report)

    def _log_all(self, logger: Logger) -> None:
        with self._condition:
            trials = sorted((trial for trial, _ in self._latest.values()), key=lambda trial: trial["number"])
            self._pending = dict.fromkeys(map(trial_name, trials))
        logger.reconcile(trials)
        self._log_pending(logger)

    def _log_pending(self, logger: Logger) -> None:
        while self._pending:
            self._last_progress = time.monotonic()
            with self._condition:
                name = next(iter(self._pending))
                del self._pending[name]
            logger.update(*self._latest[name])
        self._last_progress = time.monotonic()

"""Log to MLflow and Optuna in the background, so that a slow or broken server does not delay training."""

from collections.abc import Sequence

from jttm.analysis.results import Report
from jttm.study.tracking.background_logger import BackgroundLogger, LiveEvaluations, Logger
from jttm.study.tracking.mlflow_database import ARTIFACTS, DATABASE
from jttm.study.tracking.optuna_logger import OPTUNA_DATABASE, OptunaLogger
from jttm.trainables.errors import summarise_error
from jttm.trainables.secrets import public_address, redacted, secrets_in
from jttm.trainables.spec import Tracking
from jttm.trainables.store.records import StudyState, Trial
from jttm.trainables.store.storage.path import LocalPath
from jttm.trainables.store.store import Store

# How long the end of a study waits for a logger that makes no progress.
CLOSE_TIMEOUT_SECONDS = 60.0
HURRIED_CLOSE_TIMEOUT_SECONDS = 6.0


class Loggers:
    """A study's two loggers. `tracking` holds the URI of each server, or None for a database in the study folder."""

    def __init__(self, store: Store, tracking: Tracking) -> None:
        self._store = store
        self._mlflow = tracking.mlflow
        self._optuna = tracking.optuna
        self._secrets = secrets_in(tracking.mlflow, tracking.optuna)
        self._loggers: dict[str, BackgroundLogger] = {}

    def open(self, trials: Sequence[Trial]) -> None:
        """Start both loggers with the study's trials so far."""
        snapshot = [trial.copy() for trial in trials]
        optuna = f"Optuna at {public_address(self._optuna)}" if self._optuna else OPTUNA_DATABASE
        mlflow = f"MLflow at {public_address(self._mlflow)}" if self._mlflow else DATABASE
        self._loggers[optuna] = BackgroundLogger(lambda: OptunaLogger(self._store, self._optuna), snapshot)
        self._loggers[mlflow] = BackgroundLogger(self._connect_to_mlflow, snapshot)

    def trial_changed(self, trial: Trial, live_evaluations: LiveEvaluations) -> None:
        snapshot = trial.copy()  # A shallow copy is enough: TrialManager never changes a trial's values in place.
        for logger in self._loggers.values():
            logger.trial_changed(snapshot, live_evaluations)

    def warnings(self) -> list[str]:
        """Return a warning for each logger that is failing now."""
        return [f"{name} is behind ({error}); the study continues and keeps retrying" for name, error in self._errors()]

    def close(self, state: StudyState, report: Report | None, in_a_hurry: bool = False) -> list[str]:
        """Wait for the loggers to finish, and return a warning for each that could not."""
        for logger in self._loggers.values():
            logger.close(state, report, in_a_hurry)
        for logger in self._loggers.values():
            logger.wait(HURRIED_CLOSE_TIMEOUT_SECONDS if in_a_hurry else CLOSE_TIMEOUT_SECONDS)
        errors = self._errors()
        try:
            self._upload()
        except OSError as error:
            errors.append((f"the copy of the MLflow and Optuna databases in {self._store}", summarise_error(error)))
        return [f"{name} is incomplete ({error}); run the study again to fill it in" for name, error in errors]

    def _connect_to_mlflow(self) -> Logger:
        from jttm.study.tracking.mlflow_logger import MlflowLogger  # The logger's thread does this slow import.

        return MlflowLogger(self._store, self._mlflow)

    def _errors(self) -> list[tuple[str, str]]:
        return [
            (name, redacted(error, self._secrets)) for name, logger in self._loggers.items() if (error := logger.error)
        ]

    def _upload(self) -> None:
        """Copy the databases to a study folder on S3. SQLite cannot open a file there, so they are written locally."""
        if self._store.is_local:
            return
        names = [
            name for name in (OPTUNA_DATABASE, DATABASE) if name in self._loggers and not self._loggers[name].error
        ]
        if DATABASE in names:
            names += [f"{ARTIFACTS}/{name}" for name in LocalPath(self._store.folder / ARTIFACTS).stamps()]
        for name in names:
            (self._store.root / name).put(self._store.folder / name)

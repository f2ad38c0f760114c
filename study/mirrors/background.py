"""Keeps the mirrors off the driver's path: a slow or broken one costs no training."""

import copy
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from jttm.study.mirrors.mlflow_mirror import MlflowMirror
from jttm.study.mirrors.optuna_mirror import OptunaMirror
from jttm.trainables.errors import brief
from jttm.trainables.records import Evaluation, StudyState, Trial
from jttm.trainables.store import Store


class Mirror(Protocol):
    def open(self, trials: Sequence[Trial]) -> None:
        """Catch up with the trials that the store holds."""

    def trial_changed(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> None: ...

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> None: ...


class Mirrors:
    def __init__(self, store: Store) -> None:
        self._mirrors: dict[str, Mirror] = {"optuna.db": OptunaMirror(store), "mlflow.db": MlflowMirror(store)}
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._errors: dict[str, str] = {}

    def open(self, trials: Sequence[Trial]) -> None:
        snapshot = copy.deepcopy(trials)
        self._for_each(lambda mirror: mirror.open(snapshot))

    def trial_changed(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> None:
        snapshot = copy.deepcopy((trial, under_way))
        self._for_each(lambda mirror: mirror.trial_changed(*snapshot))

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> list[str]:
        """Wait for the mirrors, and return a warning for each that fell behind."""
        self._for_each(lambda mirror: mirror.close(state, report))
        self._thread.shutdown()
        return [
            f"{name} is incomplete ({error}); run the study again to fill it in, after deleting it if it is damaged"
            for name, error in self._errors.items()
        ]

    def _for_each(self, action: Callable[[Mirror], None]) -> None:
        for name in self._mirrors:
            self._thread.submit(self._attempt, name, action)

    def _attempt(self, name: str, action: Callable[[Mirror], None]) -> None:
        try:
            action(self._mirrors[name])
        except Exception as error:
            traceback.print_exc()
            self._errors.setdefault(name, brief(error))

"""DIR/optuna.db: one Optuna study for each method, named after it."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from jttm.analysis.selection import average_floor
from jttm.search_spaces.optuna_trials import frozen, tell
from jttm.study.mirrors.sqlite import ensure_database
from jttm.trainables.records import Evaluation, StudyState, Trial
from jttm.trainables.store import Store


class OptunaMirror:
    def __init__(self, store: Store) -> None:
        self._store, manifest = store, store.manifest()
        self._searches, self._max_drop = manifest["searches"], manifest["settings"]["search"]["max_average_drop"]
        self._studies: dict[str, optuna.Study] = {}
        self._trials: dict[str, list[Trial]] = {}

    def open(self, trials: Sequence[Trial]) -> None:
        url = ensure_database(self._store.folder / "optuna.db", optuna.storages.RDBStorage)
        self._storage = optuna.storages.RDBStorage(url)
        for method in self._searches:
            self._trials[method] = [
                trial for trial in trials if (trial["method"], trial["phase"]) == (method, "search")
            ]
        self._catch_up()

    def trial_changed(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> None:
        if trial["phase"] != "search":
            return
        study, known = self._studies[trial["method"]], self._trials[trial["method"]]
        if trial["number"] == len(known):
            known.append(trial)
            study.add_trial(self._frozen(trial))
        elif trial["state"] != "running":
            known[trial["number"]] = trial
            tell(study, self._storage, trial, self._floor(trial))

    def close(self, state: StudyState, report: Mapping[str, Any] | None) -> None:
        """Trials left running stay so: the next start takes them up."""
        if self._max_drop is not None:  # more ERM trials may have moved the floor
            self._catch_up()

    def _catch_up(self) -> None:
        for method, trials in self._trials.items():
            own, study = list(map(self._frozen, trials)), self._study(method)
            mirrored = study.get_trials(deepcopy=False)
            # Optuna cannot change a trial that has ended, so a study that disagrees is written anew.
            if list(map(_essence, mirrored)) != list(map(_essence, own[: len(mirrored)])):
                optuna.delete_study(study_name=method, storage=self._storage)
                study, mirrored = self._study(method), []
            study.add_trials(own[len(mirrored) :])
            self._studies[method] = study

    def _study(self, method: str) -> optuna.Study:
        return optuna.create_study(
            storage=self._storage,
            study_name=method,
            direction="maximize",
            sampler=optuna.samplers.RandomSampler(),  # it proposes nothing; the default one would fit a model
            load_if_exists=True,
        )

    def _floor(self, trial: Trial) -> float | None:
        return None if trial["method"] == "erm" else average_floor(self._trials.get("erm", []), self._max_drop)

    def _frozen(self, trial: Trial) -> FrozenTrial:
        return frozen(trial, self._searches[trial["method"]]["space"], self._floor(trial))


def _essence(trial: FrozenTrial) -> object:
    return trial.state, trial.params, trial.values, trial.constraints

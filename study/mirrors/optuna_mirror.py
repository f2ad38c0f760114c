"""DIR/optuna.db: one Optuna study for each method, named after it."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import optuna
from optuna.trial import FrozenTrial, TrialState

from jttm.search_spaces.dimensions import distribution
from jttm.study.mirrors.sqlite import ensure_database
from jttm.trainables.records import Evaluation, StudyState, Trial
from jttm.trainables.store import Store

STATES = {"running": TrialState.RUNNING, "complete": TrialState.COMPLETE, "failed": TrialState.FAIL}


class OptunaMirror:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._searches = store.manifest()["searches"]
        self._studies: dict[str, optuna.Study] = {}
        self._counts: dict[str, int] = {}

    def open(self, trials: Sequence[Trial]) -> None:
        url = ensure_database(self._store.folder / "optuna.db", optuna.storages.RDBStorage)
        self._storage = optuna.storages.RDBStorage(url)
        for method in self._searches:
            own = [self._frozen(trial) for trial in trials if trial["method"] == method]
            study = self._study(method)
            mirrored = study.get_trials(deepcopy=False)
            # Optuna cannot change a trial that has ended, so a study that disagrees is written anew.
            if list(map(_essence, mirrored)) != list(map(_essence, own[: len(mirrored)])):
                optuna.delete_study(study_name=method, storage=self._storage)
                study, mirrored = self._study(method), []
            study.add_trials(own[len(mirrored) :])
            self._studies[method], self._counts[method] = study, len(own)

    def trial_changed(self, trial: Trial, under_way: Mapping[str, Sequence[Evaluation]]) -> None:
        method, frozen = trial["method"], self._frozen(trial)
        study = self._studies[method]
        if trial["number"] == self._counts[method]:
            study.add_trial(frozen)
            self._counts[method] += 1
        elif trial["state"] != "running":
            study_id = self._storage.get_study_id_from_name(method)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, trial["number"])
            for name, value in frozen.user_attrs.items():
                self._storage.set_trial_user_attr(trial_id, name, value)
            self._storage.set_trial_state_values(trial_id, frozen.state, frozen.values)

    def close(self, state: StudyState) -> None:
        """Trials left running stay so: the next start takes them up."""

    def _study(self, method: str) -> optuna.Study:
        return optuna.create_study(storage=self._storage, study_name=method, direction="maximize", load_if_exists=True)

    def _frozen(self, trial: Trial) -> FrozenTrial:
        scores, failure = trial["validation"], trial["failure"]
        space = self._searches[trial["method"]]["space"]
        frozen = optuna.create_trial(
            state=STATES[trial["state"]],
            value=scores["worst_group"] if scores else None,
            params=trial["params"],
            distributions={name: distribution(dimension) for name, dimension in space.items()},
            user_attrs={"average": scores["average"]} if scores else {"failure": failure["message"]} if failure else {},
        )
        frozen.datetime_start = datetime.fromtimestamp(trial["started"])
        frozen.datetime_complete = datetime.fromtimestamp(trial["ended"]) if trial["ended"] else None
        return frozen


def _essence(trial: FrozenTrial) -> object:
    return trial.state, trial.params, trial.values

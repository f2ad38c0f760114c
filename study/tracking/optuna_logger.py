"""Log a study's search to Optuna, with one Optuna study for each method."""

from collections.abc import Sequence
from contextlib import suppress

import optuna
from optuna.trial import FrozenTrial, TrialState

from jttm.analysis.results import Report
from jttm.analysis.selection import race_winner, study_limits
from jttm.search_spaces.dimensions import space_of
from jttm.search_spaces.optuna_trials import frozen, tell
from jttm.study.tracking.background_logger import LiveEvaluations
from jttm.study.tracking.sqlite import ensure_database
from jttm.trainables.keys import first_name
from jttm.trainables.metrics.limits import Limits
from jttm.trainables.metrics.pooling import RunsByTrial, complete_runs_by_trial, pooled
from jttm.trainables.store.records import Manifest, StudyState, Trial
from jttm.trainables.store.store import Store

OPTUNA_DATABASE = "optuna.db"
# Without these, a call to a server that has gone offline waits for hours.
POSTGRES_TIMEOUTS = {"connect_timeout": 15, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}


def shared_study_name(manifest: Manifest, method: str) -> str:
    """Return the name of a method's Optuna study on a server, which other studies may use too."""
    return f"{manifest.spec.name}-{manifest.id[:8]}/{method}"


class OptunaLogger:
    """A Logger for the Optuna storage at `uri`, or for the study folder's optuna.db if `uri` is None."""

    def __init__(self, store: Store, uri: str | None) -> None:
        self._store = store
        self._manifest = store.manifest()
        self._spaces = {method: space_of(plan) for method, plan in self._manifest.searches.items()}
        self._is_shared = bool(uri)
        url = uri or ensure_database(store.folder / OPTUNA_DATABASE, optuna.storages.RDBStorage)
        options = {"connect_args": POSTGRES_TIMEOUTS, "pool_pre_ping": True} if url.startswith("postgresql") else {}
        self._storage = optuna.storages.RDBStorage(url, engine_kwargs=options)
        self._studies: dict[str, optuna.Study] = {}
        self._has_ended: dict[str, list[bool]] = {}  # Each method has a flag for each trial that Optuna has.
        self._erm: dict[int, Trial] = {}
        # Optuna cannot change a finished trial, so a race shows only once the study is reconciled at its end.
        self._race_runs: RunsByTrial = {}
        self._winners: dict[str, int | None] = {}

    def reconcile(self, trials: Sequence[Trial]) -> None:
        searched = [trial for trial in trials if trial["phase"] == "search"]
        self._erm = {trial["number"]: trial for trial in searched if trial["method"] == "erm"}
        self._race_runs = complete_runs_by_trial(trial for trial in trials if trial["phase"] == "race")
        self._winners = {method: race_winner(result) for method, result in self._store.race_results().items()}
        for method in self._spaces:
            wanted = {trial["number"]: trial for trial in searched if trial["method"] == method}
            study = self._open_study(method)
            study_id = self._storage.get_study_id_from_name(study.study_name)
            logged = self._storage.get_all_trials(study_id, deepcopy=False)
            # Optuna cannot change a finished trial, so a study that disagrees with the study folder is recreated.
            if not all(
                old.number in wanted and _can_update_to(old, self._frozen(wanted[old.number])) for old in logged
            ):
                optuna.delete_study(study_name=study.study_name, storage=self._storage)
                study = self._open_study(method)
                logged = []
            self._studies[method] = study
            self._has_ended[method] = [old.state.is_finished() for old in logged]

    def update(self, trial: Trial, live_evaluations: LiveEvaluations) -> None:
        if trial["phase"] != "search":
            return
        method = trial["method"]
        number = trial["number"]
        if method == "erm":
            self._erm[number] = trial
        has_ended = self._has_ended[method]
        if number == len(has_ended):
            self._studies[method].add_trial(self._frozen(trial))
            has_ended.append(trial["state"] != "running")
        elif not has_ended[number]:
            tell(self._studies[method], self._storage, trial, self._limits(trial))
            has_ended[number] = trial["state"] != "running"

    def close(self, state: StudyState, report: Report | None) -> None:
        """Mark unfinished trials as waiting, until the study is resumed."""
        for method in self._spaces:
            if first_name(method) != method:  # Optuna cannot rename a study, and the new one now has all its trials.
                with suppress(KeyError):
                    optuna.delete_study(study_name=self._study_name(first_name(method)), storage=self._storage)
            study_id = self._storage.get_study_id_from_name(self._study_name(method))
            for running in self._storage.get_all_trials(study_id, deepcopy=False, states=[TrialState.RUNNING]):
                trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, running.number)
                self._storage.set_trial_state_values(trial_id, TrialState.WAITING)

    def _study_name(self, method: str) -> str:
        return shared_study_name(self._manifest, method) if self._is_shared else method

    def _open_study(self, method: str) -> optuna.Study:
        return optuna.create_study(
            storage=self._storage,
            study_name=self._study_name(method),
            direction="maximize",
            sampler=optuna.samplers.RandomSampler(),  # It never suggests, but the default would fit a model.
            load_if_exists=True,
        )

    def _limits(self, trial: Trial) -> Limits:
        return () if trial["method"] == "erm" else study_limits(self._manifest, self._erm.values())

    def _frozen(self, trial: Trial) -> FrozenTrial:
        method = trial["method"]
        with_runs = pooled(trial, self._race_runs.get((method, trial["number"]), []))
        return frozen(with_runs, self._spaces[method], self._limits(trial), self._winners.get(method))


def _can_update_to(logged: FrozenTrial, wanted: FrozenTrial) -> bool:
    """Return whether the parameters agree, and the logged trial is unfinished or already has the same result."""
    is_same = (logged.state, logged.values, logged.constraints) == (wanted.state, wanted.values, wanted.constraints)
    return logged.params == wanted.params and (is_same or not logged.state.is_finished())

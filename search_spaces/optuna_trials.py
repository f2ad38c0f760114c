"""Convert the trials of a study folder to Optuna trials. Each limit becomes an Optuna constraint."""

from collections.abc import Sequence
from datetime import datetime

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from jttm.search_spaces.dimensions import Space
from jttm.trainables.metrics.limits import Limits, excesses
from jttm.trainables.metrics.scores import objective
from jttm.trainables.store.records import IntermediateValue, Trial

STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def frozen(trial: Trial, space: Space, limits: Limits, winner: int | None = None) -> FrozenTrial:
    """Return `trial` as a FrozenTrial, for `Study.add_trial`.

    `winner` is the trial that won the method's race. The others violate a constraint, so that Optuna picks it too.
    """
    constraints = _constraints(trial, limits)
    if winner is not None and trial["validation"]:
        constraints["lost_race"] = float(trial["number"] != winner)
    result = optuna.create_trial(
        state=STATES[trial["state"]],
        value=_objective_value(trial),
        params=trial["params"],
        distributions=dict(space),
        user_attrs=_user_attrs(trial),
        intermediate_values=intermediate_values(trial["checks"]),
        constraints=constraints,
    )
    result.datetime_start = datetime.fromtimestamp(trial["started"])
    result.datetime_complete = datetime.fromtimestamp(trial["ended"]) if trial["ended"] else None
    return result


def intermediate_values(checks: Sequence[IntermediateValue]) -> dict[int, float]:
    """Return the objective by Optuna step.

    The step is the percentage of the run that is done, because the length of an epoch differs between trials.
    """
    return {round(100 * check["fraction"]): objective(check["validation"]) for check in checks}


def _objective_value(trial: Trial) -> float | None:
    """Return the objective. As in Optuna, a pruned trial gets its last intermediate value."""
    scores = trial["checks"][-1]["validation"] if trial["state"] == "pruned" else trial["validation"]
    return objective(scores) if scores else None


def _constraints(trial: Trial, limits: Limits) -> dict[str, float]:
    return excesses(trial, limits) if trial["validation"] else {}


def _user_attrs(trial: Trial) -> dict[str, float | str]:
    if trial["validation"]:
        return {"average": trial["validation"]["average"]}
    if trial["failure"]:
        return {"failure": trial["failure"]["message"]}
    return {}


def tell(study: optuna.Study, storage: BaseStorage, trial: Trial, limits: Limits) -> None:
    """Copy the state and results of `trial` to the unfinished Optuna trial with the same number in `study`."""
    study_id = storage.get_study_id_from_name(study.study_name)
    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial["number"])
    storage.set_trial_state_values(trial_id, TrialState.RUNNING)  # It may still be WAITING.
    for step, score in intermediate_values(trial["checks"]).items():
        storage.set_trial_intermediate_value(trial_id, step, score)
    if trial["state"] == "running":
        return
    running = optuna.Trial(study, trial_id)
    for name, excess in _constraints(trial, limits).items():
        running.set_constraint(name, excess)
    for name, attribute in _user_attrs(trial).items():
        running.set_user_attr(name, attribute)
    value = _objective_value(trial)
    storage.set_trial_state_values(trial_id, STATES[trial["state"]], None if value is None else [value])

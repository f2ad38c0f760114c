"""Stored trials as Optuna's trials."""

from collections.abc import Sequence
from datetime import datetime

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from jttm.search_spaces.dimensions import Space, distribution
from jttm.trainables.metrics.scores import shortfall
from jttm.trainables.store.records import IntermediateValue, Trial

STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def frozen(trial: Trial, space: Space, floor: float | None) -> FrozenTrial:
    result = optuna.create_trial(
        state=STATES[trial["state"]],
        value=_value(trial),
        params=trial["params"],
        distributions={name: distribution(dimension) for name, dimension in space.items()},
        user_attrs=_notes(trial),
        intermediate_values=intermediate_values(trial["checks"]),
        constraints=_constraints(trial, floor),
    )
    result.datetime_start = datetime.fromtimestamp(trial["started"])
    result.datetime_complete = datetime.fromtimestamp(trial["ended"]) if trial["ended"] else None
    return result


def intermediate_values(checks: Sequence[IntermediateValue]) -> dict[int, float]:
    """A step is a percentage of the training, since trials' epochs differ in length."""
    return {round(100 * check["fraction"]): check["validation"]["worst_group"] for check in checks}


def _value(trial: Trial) -> float | None:
    """By Optuna's custom, a pruned trial has its last check's."""
    scores = trial["checks"][-1]["validation"] if trial["state"] == "pruned" else trial["validation"]
    return scores["worst_group"] if scores else None


def _constraints(trial: Trial, floor: float | None) -> dict[str, float]:
    scores = trial["validation"]
    return {"max_average_drop": shortfall(scores, floor)} if scores and floor is not None else {}


def _notes(trial: Trial) -> dict[str, float | str]:
    if trial["validation"]:
        return {"average": trial["validation"]["average"]}
    return {"failure": trial["failure"]["message"]} if trial["failure"] else {}


def tell(study: optuna.Study, storage: BaseStorage, trial: Trial, floor: float | None) -> None:
    """Bring the study's unfinished trial of the same number to this one's state."""
    study_id = storage.get_study_id_from_name(study.study_name)
    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial["number"])
    storage.set_trial_state_values(trial_id, TrialState.RUNNING)  # if it was waiting
    for step, score in intermediate_values(trial["checks"]).items():
        storage.set_trial_intermediate_value(trial_id, step, score)
    if trial["state"] == "running":
        return
    running = optuna.Trial(study, trial_id)
    for name, excess in _constraints(trial, floor).items():
        running.set_constraint(name, excess)
    for name, note in _notes(trial).items():
        running.set_user_attr(name, note)
    value = _value(trial)
    storage.set_trial_state_values(trial_id, STATES[trial["state"]], None if value is None else [value])

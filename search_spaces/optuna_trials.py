"""Stored trials as Optuna's trials."""

from datetime import datetime

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from jttm.search_spaces.dimensions import Space, distribution
from jttm.trainables.records import Trial
from jttm.trainables.scores import shortfall

STATES = {"running": TrialState.RUNNING, "complete": TrialState.COMPLETE, "failed": TrialState.FAIL}


def frozen(trial: Trial, space: Space, floor: float | None) -> FrozenTrial:
    result = optuna.create_trial(
        state=STATES[trial["state"]],
        value=trial["validation"]["worst_group"] if trial["validation"] else None,
        params=trial["params"],
        distributions={name: distribution(dimension) for name, dimension in space.items()},
        user_attrs=_notes(trial),
        constraints=_constraints(trial, floor),
    )
    result.datetime_start = datetime.fromtimestamp(trial["started"])
    result.datetime_complete = datetime.fromtimestamp(trial["ended"]) if trial["ended"] else None
    return result


def _constraints(trial: Trial, floor: float | None) -> dict[str, float]:
    scores = trial["validation"]
    return {"max_average_drop": shortfall(scores, floor)} if scores and floor is not None else {}


def _notes(trial: Trial) -> dict[str, float | str]:
    if trial["validation"]:
        return {"average": trial["validation"]["average"]}
    return {"failure": trial["failure"]["message"]} if trial["failure"] else {}


def tell(study: optuna.Study, storage: BaseStorage, trial: Trial, floor: float | None) -> None:
    """End the study's running trial of the same number."""
    study_id = storage.get_study_id_from_name(study.study_name)
    running = optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, trial["number"]))
    for name, excess in _constraints(trial, floor).items():
        running.set_constraint(name, excess)
    for name, note in _notes(trial).items():
        running.set_user_attr(name, note)
    if trial["validation"] is None:
        study.tell(running, state=TrialState.FAIL)
    else:
        study.tell(running, trial["validation"]["worst_group"])

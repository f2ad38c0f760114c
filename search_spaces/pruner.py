"""Which of one method's trials are hopeless, by Optuna's median rule."""

from collections.abc import Sequence

import optuna
from optuna.trial import TrialState

from jttm.search_spaces.optuna_trials import intermediate_values
from jttm.trainables.store.records import IntermediateValue, Trial

COMPLETE_TRIALS_BEFORE_PRUNING = 5


class Pruner:
    """A trial is hopeless if its best check so far is below the median that complete trials had at that fraction."""

    def __init__(self) -> None:
        self._study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        self._rule = optuna.pruners.MedianPruner(
            n_startup_trials=COMPLETE_TRIALS_BEFORE_PRUNING, n_min_trials=COMPLETE_TRIALS_BEFORE_PRUNING
        )

    def learn_from(self, trial: Trial) -> None:
        if trial["validation"] and trial["checks"]:
            values = intermediate_values(trial["checks"])
            self._study.add_trial(
                optuna.create_trial(value=trial["validation"]["worst_group"], intermediate_values=values)
            )

    def should_prune(self, checks: Sequence[IntermediateValue]) -> bool:
        running = optuna.create_trial(state=TrialState.RUNNING, intermediate_values=intermediate_values(checks))
        return self._rule.prune(self._study, running)

"""Decide which of one method's trials to prune, with Optuna's MedianPruner."""

from collections.abc import Sequence

import optuna
from optuna.trial import TrialState

from jttm.search_spaces.optuna_trials import intermediate_values
from jttm.trainables.metrics.scores import objective
from jttm.trainables.store.records import IntermediateValue, Trial

COMPLETE_TRIALS_BEFORE_PRUNING = 5


class Pruner:
    """Prunes a trial whose best intermediate value so far is below the median of complete trials at the same step.

    A step is a fraction of the run. Nothing is pruned at a step until COMPLETE_TRIALS_BEFORE_PRUNING complete trials
    have a value there.
    """

    def __init__(self) -> None:
        self._study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        self._median_pruner = optuna.pruners.MedianPruner(
            n_startup_trials=COMPLETE_TRIALS_BEFORE_PRUNING, n_min_trials=COMPLETE_TRIALS_BEFORE_PRUNING
        )

    def learn_from(self, trial: Trial) -> None:
        """Include `trial` in the medians, if it is complete and has intermediate values."""
        if trial["validation"] and trial["checks"]:
            values = intermediate_values(trial["checks"])
            self._study.add_trial(optuna.create_trial(value=objective(trial["validation"]), intermediate_values=values))

    def should_prune(self, checks: Sequence[IntermediateValue]) -> bool:
        """Return whether to stop a running trial that has reported the intermediate values `checks`."""
        running = optuna.create_trial(state=TrialState.RUNNING, intermediate_values=intermediate_values(checks))
        return self._median_pruner.prune(self._study, running)

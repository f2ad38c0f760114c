"""Which weights are kept for last layers that are yet to be fitted on them."""

from collections.abc import Sequence

from jttm.study.scheduler.trial_manager import TrialManager
from jttm.trainables.config.study_config import digest
from jttm.trainables.methods import METHODS
from jttm.trainables.pipeline.planning import plan_stage2
from jttm.trainables.store.records import Trial

# A search over training settings makes an encoder for each trial, and must not fill the disk.
MOST_KINDS_OF_ENCODER = 3


class EncoderReserve:
    """Holds the first few kinds of encoder that a method's trials ask for, on every seed."""

    def __init__(self, manager: TrialManager) -> None:
        self._manager, self._manifest = manager, manager.store.manifest()
        self._keys: dict[str, dict[str, set[str]]] = {method: {} for method in self._manifest["searches"]}

    def keys(self, method: str, trials: Sequence[Trial]) -> set[str]:
        refit, kinds = METHODS[method].refit, self._keys[method]
        if refit is None:
            return set()
        manager, fresh = self._manager, self._manifest["confirm_seeds"]
        for params in [self._manifest["searches"][method]["first"], *(trial["params"] for trial in trials)]:
            kind = digest({name: value for name, value in params.items() if name not in refit.rules})
            if kind not in kinds and len(kinds) < MOST_KINDS_OF_ENCODER:
                plans = (
                    plan_stage2(manager.store, manager.study_config, manager.train, method, params, seed, seed in fresh)
                    for seed in [*self._manifest["seeds"], *fresh]
                )
                kinds[kind] = {plan.encoder.key for plan in plans if plan.encoder}
        return set().union(*kinds.values())

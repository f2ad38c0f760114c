"""Decide which weights to keep for last layers that are still to be fitted on them."""

from collections.abc import Sequence

from jttm.study.scheduler.trial_manager import TrialManager
from jttm.trainables.parameters import Params
from jttm.trainables.store.files import digest
from jttm.trainables.store.records import Trial

# A search over training settings makes an encoder for each trial, and must not fill the disk.
MAX_ENCODER_SETTINGS = 3


class EncoderReserve:
    """Keeps the encoders of the first few settings that a method's trials use, on every seed."""

    def __init__(self, manager: TrialManager) -> None:
        self._manager = manager
        self._manifest = manager.manifest
        self._settings: dict[str, dict[str, Params]] = {method: {} for method in self._manifest.searches}
        self._keys: dict[tuple[str, str, int], str] = {}  # It is indexed by method, settings' digest and seed.

    def keys(self, method: str, trials: Sequence[Trial]) -> set[str]:
        """Return the keys of the runs to keep for the method."""
        traits = self._manifest.methods[method]
        if not traits["has_refit"]:
            return set()
        reserved = self._settings[method]
        for params in [self._manifest.searches[method]["first"], *(trial["params"] for trial in trials)]:
            if len(reserved) < MAX_ENCODER_SETTINGS:
                encoder_params = {name: params[name] for name in params if name not in traits["refit_parameters"]}
                reserved.setdefault(digest(encoder_params), params)

        confirm_seeds = self._manifest.spec.confirm_seeds
        for seed in [*self._manifest.spec.seeds, *confirm_seeds]:
            if traits["needs_stage1"] and not self._manager.has_stage1(seed):
                continue  # Its key depends on stage 1, and no such encoder exists yet.
            for name, params in reserved.items():
                if (method, name, seed) not in self._keys:
                    encoder = self._manager.plan_run(method, params, seed, seed in confirm_seeds).encoder
                    assert encoder
                    self._keys[method, name, seed] = encoder.key
        return {key for (owner, _, _), key in self._keys.items() if owner == method}

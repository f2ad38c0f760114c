"""From a method's parameters to the training that they amount to. It needs no torch, so the driver can plan too."""

from dataclasses import dataclass

from jttm.trainables.corpus import Split
from jttm.trainables.methods import METHODS
from jttm.trainables.methods.base import Evidence, Weighting
from jttm.trainables.parameters import Params
from jttm.trainables.recipe import Recipe, Training
from jttm.trainables.store import Store


@dataclass(frozen=True)
class Stage2Plan:
    key: str
    seed: int
    training: Training
    weighting: Weighting
    meets_test: bool

    @property
    def rows(self) -> float:
        """That it trains on, over all epochs."""
        return self.training.epochs * float(self.weighting.weights.sum())


def plan_stage2(
    store: Store, recipe: Recipe, train: Split, method: str, params: Params, seed: int, confirm: bool = False
) -> Stage2Plan:
    """The seed's stage 1 must be in the store, if the method needs it."""
    stage1_key = recipe.stage1_key(seed)
    evidence = Evidence(
        train.labels, lambda epoch: store.stage1(stage1_key, epoch).stage1_rows(epoch), recipe.threshold_scale
    )
    weighting = METHODS[method].weigh(params, evidence)
    training = recipe.training.updated(params)
    meets_test = confirm and "test" in recipe.fingerprints
    key = recipe.stage2_key(seed, training, weighting.weights.tobytes(), meets_test)
    return Stage2Plan(key, seed, training, weighting, meets_test)
